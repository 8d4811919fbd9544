#include "io/access.h"
#include "core/endpoint.h"
#include "core/status.h"
#include "p2p/p2p.h"
#include "util/memory.h"
#include "util/pool.h"
#include <inttypes.h>

static struct vb_pool pool;

static uint64_t bytes_read, bytes_written;
VB_COUNTER(bytes_read, "io_bytes_read", VB_BYTES, "Bytes of files that this rank's reads gave it.");
VB_COUNTER(bytes_written, "io_bytes_written", VB_BYTES,
           "Bytes that this rank's writes put in files.");

static void transfer(struct vb_access *access)
{
    access->disk_error = vb_disk_transfer(access->file, &access->portion, &access->memory,
                                          access->mode & VB_IO_WRITE);
}

void vb_access_alone(struct vb_access *access)
{
    access->next = NULL;
    if (vb_cursor_remaining(&access->portion.cursor))
        vb_access_use_disk(access, transfer);
}

static void record(struct vb_access *access, int error)
{
    if (error)
        vb_request_set_error(&access->request, error);
}

static bool must_load(const struct vb_access *access)
{
    return access->converted && !(access->mode & VB_IO_WRITE);
}

static void finish(struct vb_access *access)
{
    struct vb_file *file = access->file;
    struct vb_representation *representation = file->view.representation;
    bool writing = access->mode & VB_IO_WRITE;
    *(writing ? &bytes_written : &bytes_read) += access->memory.position;
    int64_t bytes = vb_data_loaded_size(representation, &access->data, access->memory.position);
    record(access, vb_file_error((int)access->disk_error, writing ? "write" : "read", file->name));
    if (must_load(access))
        record(access, vb_data_load(representation, &access->data, access->converted, bytes));
    vb_status_set_bytes(&access->request.status, bytes);
    free(access->converted);
    vb_type_release(access->data.type);
    if (access->request.status.MPI_ERROR && !access->is_reported) {
        access->failure = vb_format("%s", access->request.failure);
        vb_list_append(&file->unreported, &access->link);
    } else {
        access->is_reported = true;
    }
    file->accesses--;
    vb_request_complete(&access->request);
}

static void run_deferred(struct vb_deferred_call *deferred)
{
    finish(VB_CONTAINER(deferred, struct vb_access, deferred));
}

void vb_access_finish(struct vb_access *access)
{
    if (!access->blocking && must_load(access) &&
        access->file->view.representation->kind == VB_USERS) {
        access->deferred.run = run_deferred;
        vb_defer(&vb_main_endpoint, &access->deferred);
    } else {
        finish(access);
    }
}

void vb_file_settle(struct vb_file *file)
{
    VB_WAIT_UNTIL(&vb_main_endpoint, file->accesses == 0);
}

static int check_mode(const struct vb_file *file, int mode)
{
    int error = mode & (VB_IO_SHARED | VB_IO_ORDERED) ? MPI_SUCCESS : vb_file_check_seekable(file);
    if (error || (mode & VB_IO_WRITE))
        return error ? error : vb_file_check_writable(file);
    if (file->amode & MPI_MODE_WRONLY)
        return vb_fail(MPI_ERR_ACCESS, "%s was opened with MPI_MODE_WRONLY, so cannot be read.",
                       file->name);
    return MPI_SUCCESS;
}

// Points the memory cursor at the data as the file holds it.
static int prepare_data(struct vb_access *access)
{
    const struct vb_view *view = &access->file->view;
    struct vb_data *data = &access->data;
    int error = vb_data_measure(view->representation, data);
    if (error)
        return error;
    int64_t bytes = data->count * data->stored_size;
    if (bytes % view->etype_size)
        return vb_fail(MPI_ERR_TYPE,
                       "the data has %" PRId64 " bytes, which is no whole number of the view's "
                       "etypes of %" PRId64 ".",
                       bytes, view->etype_size);
    if (bytes && !view->tile->size && (access->mode & VB_IO_WRITE))
        return vb_fail(MPI_ERR_TYPE, "the view's filetype is empty, so has no place for the data.");
    if (view->representation->kind == VB_NATIVE) {
        vb_cursor_init(&access->memory, data->buffer, data->count, data->type);
        return MPI_SUCCESS;
    }
    if (!(access->converted = malloc(vb_max(bytes, 1))))
        return vb_fail(MPI_ERR_NO_MEM, "no memory to convert %s. Access the file in smaller parts.",
                       vb_size_text(bytes).text);
    vb_cursor_init_bytes(&access->memory, access->converted, bytes);
    return access->mode & VB_IO_WRITE ? vb_data_store(view->representation, data, access->converted)
                                      : MPI_SUCCESS;
}

static bool uses_own_pointer(int mode)
{
    return !(mode & (VB_IO_AT | VB_IO_SHARED | VB_IO_ORDERED));
}

// Takes the offset from a pointer, if the access uses one, and finds its portion.
static int find_place(struct vb_access *access)
{
    struct vb_file *file = access->file;
    int64_t etypes = access->memory.size / file->view.etype_size;
    int error = MPI_SUCCESS;
    if (access->mode & VB_IO_ORDERED)
        error = vb_file_take_ordered(file, etypes, &access->offset);
    else if ((access->mode & VB_IO_SHARED) && etypes)
        error = vb_file_take_shared(file, etypes, &access->offset);
    else if (uses_own_pointer(access->mode))
        access->offset = file->pointer;
    if (error || (error = vb_view_portion(&file->view, access->offset, access->memory.size,
                                          &access->portion)))
        return error;
    if (uses_own_pointer(access->mode))
        file->pointer += etypes;
    return MPI_SUCCESS;
}

static void mark_reported(struct vb_request *request)
{
    struct vb_access *access = (struct vb_access *)request;
    if (!access->is_reported && vb_request_is_done(request))
        vb_list_remove(&access->link);
    access->is_reported = true;
}

static void leave_error_to_file(struct vb_access *access)
{
    struct vb_file *file = access->file;
    if (!file->freed_error) {
        file->freed_error = access->request.status.MPI_ERROR;
        file->freed_failure = access->failure;
        access->failure = NULL;
    }
    mark_reported(&access->request);
}

int vb_file_take_unreported(struct vb_file *file)
{
    VB_LIST_EACH (link, &file->unreported)
        leave_error_to_file(VB_CONTAINER(link, struct vb_access, link));
    int error = file->freed_error;
    if (error)
        vb_failure_set("an earlier nonblocking access failed: %s", file->freed_failure);
    free(file->freed_failure);
    file->freed_failure = NULL;
    file->freed_error = MPI_SUCCESS;
    return error;
}

static void destroy(struct vb_request *request)
{
    struct vb_access *access = (struct vb_access *)request;
    if (!access->is_reported)
        leave_error_to_file(access);
    free(access->failure);
    vb_file_release(access->file);
    vb_pool_put(&pool, access);
}

// MPI_Cancel does nothing: every access completes.
static const struct vb_request_kind access_kind = {.destroy = destroy, .query = mark_reported};

// An access with bad arguments has its error recorded, and goes on with no data: the other ranks of
// a collective call are waiting for it.
static struct vb_access *prepare(struct vb_file *file, int mode, int64_t offset, const void *buffer,
                                 int64_t count, struct vb_type *type)
{
    if (mode & VB_IO_ORDERED)
        vb_file_settle(file);
    struct vb_access *access = vb_pool_get(&pool, sizeof(struct vb_access));
    *access = (struct vb_access){
        .file = file, .mode = mode, .offset = offset, .data = {(void *)buffer, count, type, 0}};
    vb_request_init(&access->request, &access_kind, &vb_main_endpoint, &file->object);
    vb_object_retain(&file->object);
    vb_type_retain(type);
    file->accesses++;
    int error = check_mode(file, mode);
    if (error || (error = prepare_data(access)))
        access->memory = (struct vb_cursor){0};
    record(access, error);
    record(access, find_place(access));
    return access;
}

// A read that met the end of the file leaves the pointer after what it got.
static void take_back_unread(const struct vb_access *access)
{
    struct vb_file *file = access->file;
    int64_t size = file->view.etype_size;
    if (uses_own_pointer(access->mode) &&
        file->pointer == access->offset + access->memory.size / size)
        file->pointer = access->offset + (access->memory.position + size - 1) / size;
}

int vb_file_access(struct vb_file *file, int mode, int64_t offset, const void *buffer,
                   int64_t count, struct vb_type *type, MPI_Status *status)
{
    struct vb_access *access = prepare(file, mode, offset, buffer, count, type);
    access->blocking = access->is_reported = true;
    vb_access_launch(access);
    take_back_unread(access);
    return vb_wait(&access->request, status);
}

int vb_file_start(struct vb_file *file, int mode, int64_t offset, const void *buffer, int64_t count,
                  struct vb_type *type, struct vb_request **request)
{
    struct vb_access *access = prepare(file, mode, offset, buffer, count, type);
    bool refused = access->request.status.MPI_ERROR != MPI_SUCCESS;
    access->is_reported = refused;
    vb_access_launch(access);
    if (!refused) {
        *request = &access->request;
        return MPI_SUCCESS;
    }
    int error = vb_request_outcome(&access->request);
    vb_request_free(&access->request);
    return error;
}

int vb_file_begin(struct vb_file *file, int mode, int64_t offset, const void *buffer, int64_t count,
                  struct vb_type *type)
{
    if (file->split)
        return vb_fail(MPI_ERR_IO, "a split collective on %s has begun already. End it first.",
                       file->name);
    struct vb_request *request = NULL;
    int error = vb_file_start(file, mode, offset, buffer, count, type, &request);
    file->split = (struct vb_access *)request;
    return error;
}

int vb_file_end(struct vb_file *file, int mode, VB_UNUSED const void *buffer, MPI_Status *status)
{
    struct vb_access *access = file->split;
    if (!access || access->mode != mode)
        return vb_fail(MPI_ERR_IO, "no split collective of this kind has begun on %s.", file->name);
    file->split = NULL;
    mark_reported(&access->request);
    return vb_wait(&access->request, status);
}
