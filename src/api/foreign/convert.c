#include "api/foreign/convert.h"
#include "api/bindings.h"
#include "api/error.h"
#include "api/error_classes.h"

void *vb_from_foreign_handles(struct vb_arena *arena, const vb_foreign_handle *handles,
                              int64_t length, enum vb_kind kind)
{
    if (!handles)
        return NULL;
    void **standard = vb_arena_take(arena, length, sizeof *standard);
    for (int64_t at = 0; at < length; at++)
        standard[at] = vb_from_foreign_handle(handles[at], kind);
    return standard;
}

void *vb_foreign_blank_handles(struct vb_arena *arena, const vb_foreign_handle *handles,
                               int64_t length)
{
    if (!handles)
        return NULL;
    void **standard = vb_arena_take(arena, length, sizeof *standard);
    for (int64_t at = 0; at < length; at++)
        standard[at] = NULL;
    return standard;
}

void vb_to_foreign_handles(vb_foreign_handle *handles, int64_t length, void *const *standard,
                           enum vb_kind kind)
{
    for (int64_t at = 0; handles && at < length; at++)
        if (standard[at])
            handles[at] = vb_to_foreign_handle(standard[at], kind);
}

void vb_foreign_requests_end(vb_foreign_handle *handles, int64_t length,
                             const MPI_Request *standard)
{
    for (int64_t at = 0; handles && at < length; at++)
        if (standard[at] == MPI_REQUEST_NULL)
            handles[at] = VB_FOREIGN_MPI_REQUEST_NULL;
}

int *vb_from_foreign_values(struct vb_arena *arena, const int *values, int64_t length,
                            int (*translate)(int))
{
    if (!values)
        return NULL;
    int *standard = vb_arena_take(arena, length, sizeof *standard);
    for (int64_t at = 0; at < length; at++)
        standard[at] = translate(values[at]);
    return standard;
}

void vb_to_foreign_values(int *values, int64_t length, int (*translate)(int))
{
    for (int64_t at = 0; at < length; at++)
        values[at] = translate(values[at]);
}

void *vb_from_foreign_any_handle(const void *address, void **storage)
{
    if (!address)
        return NULL;
    *storage = vb_from_foreign_handle(*(const vb_foreign_handle *)address, VB_KIND_COMM);
    return storage;
}

void vb_to_foreign_text(char *theirs, size_t room, const char *text, int *length)
{
    snprintf(theirs, room, "%s", text);
    if (length)
        *length = (int)strlen(theirs);
}

// Every ABI keeps a code's class in its low bits, and puts users' codes after the last. Open MPI's
// has no other bits for the detail, and its programs compare codes with classes.
enum { CODES_ARE_CLASSES = VB_FOREIGN_MPI_ERR_LASTCODE < VB_ERROR_CLASS_LIMIT };
static _Atomic int latest_of_class[VB_ERROR_CLASS_LIMIT];

int vb_from_foreign_errorcode(int code)
{
    if (code >= VB_FOREIGN_MPI_ERR_LASTCODE)
        return code - VB_FOREIGN_MPI_ERR_LASTCODE + MPI_ERR_LASTCODE;
    int error_class = vb_from_foreign_errorcode_constant(code % VB_ERROR_CLASS_LIMIT);
    if (CODES_ARE_CLASSES && code > 0 && !vb_error_class_text(error_class))
        return MPI_ERR_UNKNOWN; // Programs list them all, up to the last.
    return code - code % VB_ERROR_CLASS_LIMIT + error_class;
}

int vb_to_foreign_failure(int code)
{
    if (code >= MPI_ERR_LASTCODE)
        return (int)((unsigned)code - MPI_ERR_LASTCODE + VB_FOREIGN_MPI_ERR_LASTCODE);
    if (code >= MPI_T_ERR_CANNOT_INIT && code <= MPI_T_ERR_PVAR_NO_ATOMIC)
        return vb_to_foreign_errorcode_constant(code);
    int error_class = code % VB_ERROR_CLASS_LIMIT;
    int theirs = vb_to_foreign_errorcode_constant(error_class);
    if (!CODES_ARE_CLASSES || code <= error_class)
        return code - error_class + theirs;
    latest_of_class[vb_from_foreign_errorcode_constant(theirs)] = code;
    return theirs;
}

int vb_foreign_detailed_code(int standard_code)
{
    int latest =
        (unsigned)standard_code < VB_ERROR_CLASS_LIMIT ? latest_of_class[standard_code] : 0;
    return latest ? latest : standard_code;
}

MPI_Status *vb_from_foreign_status(const vb_foreign_status *theirs, MPI_Status *storage)
{
    if (vb_foreign_is_ignored(theirs))
        return MPI_STATUS_IGNORE;
    *storage = (MPI_Status){.MPI_SOURCE = vb_from_foreign_rank(theirs->source),
                            .MPI_TAG = vb_from_foreign_status_tag(theirs->tag),
                            .MPI_ERROR = vb_from_foreign_errorcode(theirs->error)};
    bool cancelled;
    vb_status_set_bytes(storage, vb_foreign_status_get(theirs, &cancelled));
    vb_status_set_cancelled(storage, cancelled);
    return storage;
}

MPI_Status *vb_foreign_blank_statuses(struct vb_arena *arena, const vb_foreign_status *theirs,
                                      int length)
{
    if (vb_foreign_is_ignored(theirs))
        return MPI_STATUSES_IGNORE;
    MPI_Status *statuses = vb_arena_take(arena, length, sizeof *statuses);
    for (int at = 0; at < length; at++)
        vb_foreign_blank_status(theirs, &statuses[at]);
    return statuses;
}

// Unlike the standard, the other libraries also set the error of a request that succeeded.
void vb_to_foreign_statuses(vb_foreign_status *theirs, const MPI_Status *statuses, int length)
{
    for (int at = 0; statuses && at < length; at++) {
        if (statuses[at].MPI_SOURCE != VB_UNWRITTEN || statuses[at].MPI_ERROR != VB_UNWRITTEN) {
            theirs[at].error = MPI_SUCCESS;
            vb_to_foreign_status(&theirs[at], &statuses[at]);
        }
    }
}

int vb_foreign_status_convert(const void *from, void *to)
{
    if (vb_foreign_is_ignored(from) || vb_foreign_is_ignored(to))
        return vb_to_foreign_errorcode(PMPI_Status_c2f(NULL, NULL));
    memcpy(to, from, sizeof(vb_foreign_status));
    return MPI_SUCCESS;
}

int vb_abi_handle(void *handle, enum vb_kind kind)
{
    return vb_foreign_handle_to_int(vb_to_foreign_handle(handle, kind), kind);
}

int vb_abi_code(int standard_code)
{
    return vb_to_foreign_errorcode(standard_code);
}

int vb_standard_code(int abi_code)
{
    return vb_from_foreign_errorcode(abi_code);
}
