#include "io/access.h"
#include "p2p/p2p.h"
#include "util/memory.h"
#include <inttypes.h>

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
static int prepare_data(struct vb_io_access *access)
{
    const struct vb_view *view = &access->file->view;
    struct vb_io_data *data = &access->data;
    int error = vb_io_data_measure(view->representation, data);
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
    if (!(access->mode & VB_IO_WRITE))
        return MPI_SUCCESS;
    return vb_io_data_convert(view->representation, data, access->converted,
                              data->count * data->type->size, true);
}

static bool uses_own_pointer(int mode)
{
    return !(mode & (VB_IO_AT | VB_IO_SHARED | VB_IO_ORDERED));
}

// Takes the offset from a pointer, if the access uses one, and finds its portion.
static int find_place(struct vb_io_access *access)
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
    struct vb_io_access *access = (struct vb_io_access *)request;
    if (!access->is_reported && vb_request_is_done(request))
        vb_list_remove(&access->link);
    access->is_reported = true;
}

static void leave_error_to_file(struct vb_io_access *access)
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
        leave_error_to_file(VB_CONTAINER(link, struct vb_io_access, link));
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
    struct vb_io_access *access = (struct vb_io_access *)request;
    if (!access->is_reported)
        leave_error_to_file(access);
    free(access->failure);
    vb_file_release(access->file);
    vb_pool_put(&request->endpoint->pools.file_accesses, access);
}

static void explain(const struct vb_request *request, struct vb_report *report)
{
    vb_file_explain(((const struct vb_io_access *)request)->file, report);
}

// MPI_Cancel does nothing: every access completes.
static const struct vb_request_kind access_kind = {
    .destroy = destroy, .query = mark_reported, .explain = explain};

// An access with bad arguments has its error recorded, and goes on with no data: the other ranks of
// a collective call are waiting for it.
static struct vb_io_access *prepare(struct vb_file *file, int mode, int64_t offset,
                                    const void *buffer, int64_t count, struct vb_type *type)
{
    if (mode & VB_IO_ORDERED)
        vb_file_drain(file);
    struct vb_io_access *access =
        vb_pool_get(&file->endpoint->pools.file_accesses, sizeof(struct vb_io_access));
    *access = (struct vb_io_access){.next = mode & VB_IO_ALL ? vb_io_collective : vb_io_independent,
                                    .file = file,
                                    .mode = mode,
                                    .offset = offset,
                                    .data = {(void *)buffer, count, type, 0}};
    vb_request_init(&access->request, &access_kind, file->endpoint, &file->object);
    vb_object_retain(&file->object);
    vb_type_retain(type);
    file->accesses++;
    int error = check_mode(file, mode);
    if (error || (error = prepare_data(access)))
        access->memory = (struct vb_cursor){0};
    vb_io_record(access, error);
    vb_io_record(access, find_place(access));
    return access;
}

// A read that met the end of the file leaves the pointer after what it got.
static void take_back_unread(const struct vb_io_access *access)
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
    struct vb_io_access *access = prepare(file, mode, offset, buffer, count, type);
    access->blocking = access->is_reported = true;
    vb_io_launch(access);
    take_back_unread(access);
    return vb_wait(&access->request, status);
}

int vb_file_start(struct vb_file *file, int mode, int64_t offset, const void *buffer, int64_t count,
                  struct vb_type *type, struct vb_request **request)
{
    struct vb_io_access *access = prepare(file, mode, offset, buffer, count, type);
    bool refused = access->request.status.MPI_ERROR != MPI_SUCCESS;
    access->is_reported = refused;
    vb_io_launch(access);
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
    file->split = (struct vb_io_access *)request;
    return error;
}

int vb_file_end(struct vb_file *file, int mode, VB_UNUSED const void *buffer, MPI_Status *status)
{
    struct vb_io_access *access = file->split;
    if (!access || access->mode != mode)
        return vb_fail(MPI_ERR_IO, "no split collective of this kind has begun on %s.", file->name);
    file->split = NULL;
    mark_reported(&access->request);
    return vb_wait(&access->request, status);
}
