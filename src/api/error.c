// A predefined code is its class plus VB_ERROR_CLASS_LIMIT times the index of a detail, which holds
// what went wrong until a later error takes it over. Users' classes and codes follow
// MPI_ERR_LASTCODE.
#include "api/error.h"
#include "api/bindings.h"
#include "api/error_classes.h"
#include "boot/boot.h"
#include "boot/crash.h"
#include "coll/errors.h"
#include "core/call.h"
#include "generated/errors.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define DETAILS ((MPI_ERR_LASTCODE + 1) / VB_ERROR_CLASS_LIMIT)
#define FIRST_SHARED_DETAIL 8 // Codes in lower ones would collide with the MPI_T classes.
#define TIME_FOR_MPIRUN VB_SECOND

// Programs compare codes with these directly, so each is its own code and has a detail of its own.
static const int bare_classes[] = {MPI_ERR_IN_STATUS, MPIX_ERR_PROC_FAILED,
                                   MPIX_ERR_PROC_FAILED_PENDING, MPIX_ERR_REVOKED};

static struct detail {
    int code;
    char *text;
} details[DETAILS];

static struct added {
    int error_class;   // 0 once removed.
    int codes;         // Of a class: how many it has.
    int earlier_class; // Of a class: the last one when it was added, which may be gone.
    char *text;
} * added;
static int added_count;

int vb_last_used_code = MPI_ERR_LASTCODE;

static struct added *find_added(int code)
{
    if (code <= MPI_ERR_LASTCODE || code - MPI_ERR_LASTCODE > added_count)
        return NULL;
    struct added *entry = &added[code - MPI_ERR_LASTCODE - 1];
    return entry->error_class ? entry : NULL;
}

static struct detail *bare_detail(int code)
{
    for (size_t index = 0; index < VB_LENGTH(bare_classes); index++)
        if (bare_classes[index] == code)
            return &details[index];
    return NULL;
}

int vb_error_code(int error, const char *function)
{
    static unsigned issued;
    if (error >= VB_ERROR_CLASS_LIMIT || !vb_error_class_text(error) || !*vb_failure())
        return error;
    struct detail *detail = bare_detail(error);
    if (!detail) {
        int index = FIRST_SHARED_DETAIL + (int)(issued++ % (DETAILS - FIRST_SHARED_DETAIL));
        detail = &details[index];
        error += index * VB_ERROR_CLASS_LIMIT;
    }
    free(detail->text);
    *detail =
        (struct detail){error, vb_format("%s%s%s", function, *function ? ": " : "", vb_failure())};
    return error;
}

int vb_error_class(int code)
{
    if (vb_error_class_text(code))
        return code;
    if (code > MPI_ERR_LASTCODE)
        return find_added(code) ? find_added(code)->error_class : -1;
    bool has_detail = code >= FIRST_SHARED_DETAIL * VB_ERROR_CLASS_LIMIT &&
                      code % VB_ERROR_CLASS_LIMIT != MPI_SUCCESS;
    return has_detail && vb_error_class_text(code % VB_ERROR_CLASS_LIMIT)
               ? code % VB_ERROR_CLASS_LIMIT
               : -1;
}

static const char *detail_of(int code)
{
    if (code <= MPI_SUCCESS || code > MPI_ERR_LASTCODE)
        return NULL;
    const struct detail *detail = bare_detail(code);
    if (!detail)
        detail = &details[code / VB_ERROR_CLASS_LIMIT];
    return detail->code == code ? detail->text : NULL;
}

static bool write_text(int code, char *text, size_t room)
{
    int error_class = vb_error_class(code);
    if (error_class < 0)
        return false;
    const struct added *entry = find_added(code);
    if (entry) {
        snprintf(text, room, "%s", entry->text ? entry->text : "");
        return true;
    }
    if (detail_of(code))
        snprintf(text, room, "%s (%s)", detail_of(code), vb_error_class_text(error_class));
    else
        snprintf(text, room, "%s", vb_error_class_text(error_class));
    return true;
}

// When a job ends, the ranks that go last lose their peers, and their errors would bury its cause.
// So mpirun gets a moment to end this rank first.
static void await_end_of_job(void)
{
    struct timespec left = vb_timespec(TIME_FOR_MPIRUN);
    vb_unlock();
    TEMP_FAILURE_RETRY(nanosleep(&left, &left));
    vb_lock();
}

int vb_error_raise(struct vb_errhandler *handler, void *handle, int code)
{
    bool is_anothers = atomic_exchange(&vb_coll_has_failed_upstream, false) ||
                       vb_error_class(code) == MPIX_ERR_PROC_FAILED;
    if (handler->function)
        return vb_errhandler_call(handler, handle, code);
    if (handler == &vb_errors_return)
        return code;
    char text[2 * VB_DIAGNOSTIC_MAX] = "";
    write_text(code, text, sizeof text);
    char *message = detail_of(code)
                        ? vb_format("%s", text)
                        : vb_format("%s: error code %d%s%s", vb_call_name(vb_current_call()),
                                    vb_abi_code(code), *text ? ": " : "", text);
    if (is_anothers && vb_boot.host_map && !vb_boot.fault_tolerant)
        await_end_of_job();
    vb_warn("%s", message);
    free(message);
    if (!is_anothers)
        vb_crash_show_stack();
    vb_boot_abort(1);
}

static int fail_unknown(int code)
{
    return vb_fail(MPI_ERR_ARG, "errorcode is %d, which is no error code.", code);
}

int vb_api_error_class(int errorcode, int *errorclass)
{
    if (vb_error_class(errorcode) < 0)
        return fail_unknown(errorcode);
    *errorclass = vb_error_class(errorcode);
    return MPI_SUCCESS;
}

int vb_api_error_string(int errorcode, char *string, int *resultlen)
{
    if (!write_text(errorcode, string, MPI_MAX_ERROR_STRING))
        return fail_unknown(errorcode);
    *resultlen = (int)strlen(string);
    return MPI_SUCCESS;
}

static int add(int error_class)
{
    added = vb_realloc(added, (size_t)added_count + 1, sizeof *added);
    added[added_count++] = (struct added){.error_class = error_class};
    return MPI_ERR_LASTCODE + added_count;
}

int vb_api_add_error_class(int *errorclass)
{
    *errorclass = add(MPI_ERR_LASTCODE + added_count + 1);
    find_added(*errorclass)->earlier_class = vb_last_used_code;
    vb_last_used_code = *errorclass;
    return MPI_SUCCESS;
}

int vb_api_add_error_code(int errorclass, int *errorcode)
{
    if (errorclass <= MPI_SUCCESS || vb_error_class(errorclass) != errorclass)
        return vb_fail(MPI_ERR_ARG, "errorclass is %d, which is no error class.", errorclass);
    *errorcode = add(errorclass);
    if (find_added(errorclass))
        find_added(errorclass)->codes++;
    return MPI_SUCCESS;
}

static int fail_not_added(int code)
{
    return vb_fail(
        MPI_ERR_ARG,
        "%d did not come from MPI_Add_error_class or MPI_Add_error_code, or was removed.", code);
}

int vb_api_add_error_string(int errorcode, const char *string)
{
    struct added *entry = find_added(errorcode);
    if (!entry)
        return fail_not_added(errorcode);
    if (strlen(string) >= MPI_MAX_ERROR_STRING)
        return vb_fail(MPI_ERR_ARG, "the string has %zu characters, but at most %d are allowed.",
                       strlen(string), MPI_MAX_ERROR_STRING - 1);
    free(entry->text);
    entry->text = vb_format("%s", string);
    return MPI_SUCCESS;
}

int vb_api_remove_error_string(int errorcode)
{
    struct added *entry = find_added(errorcode);
    if (!entry)
        return fail_not_added(errorcode);
    if (!entry->text)
        return vb_fail(MPI_ERR_ARG, "the code %d has no string.", errorcode);
    free(entry->text);
    entry->text = NULL;
    return MPI_SUCCESS;
}

static int remove_added(int code, bool as_class)
{
    struct added *entry = find_added(code);
    if (!entry)
        return fail_not_added(code);
    if ((entry->error_class == code) != as_class)
        return vb_fail(MPI_ERR_ARG, "%d is an error %s.", code,
                       as_class ? "code, not a class" : "class, not a code");
    if (entry->text)
        return vb_fail(MPI_ERR_ARG, "%d still has a string. Call MPI_Remove_error_string first.",
                       code);
    if (entry->codes)
        return vb_fail(MPI_ERR_ARG,
                       "the class %d still has %d code%s. Call MPI_Remove_error_code first.", code,
                       entry->codes, entry->codes == 1 ? "" : "s");
    if (!as_class && find_added(entry->error_class))
        find_added(entry->error_class)->codes--;
    entry->error_class = 0;
    while (vb_error_class(vb_last_used_code) < 0)
        vb_last_used_code = added[vb_last_used_code - MPI_ERR_LASTCODE - 1].earlier_class;
    while (added_count > 0 && !added[added_count - 1].error_class)
        added_count--;
    return MPI_SUCCESS;
}

int vb_api_remove_error_code(int errorcode)
{
    return remove_added(errorcode, false);
}

int vb_api_remove_error_class(int errorclass)
{
    return remove_added(errorclass, true);
}
