// Runs the states of accesses, and finishes them. One task serves all the nonblocking ones of an
// endpoint, and looks only at those whose work has ended, however many are under way.
#include "core/status.h"
#include "io/access.h"
#include "io/transfer.h"
#include "p2p/p2p.h"
#include "util/memory.h"
#include "util/watch.h"

static uint64_t bytes_read, bytes_written;
VB_COUNTER(bytes_read, "io_bytes_read", VB_BYTES, "Bytes of files that this rank's reads gave it.");
VB_COUNTER(bytes_written, "io_bytes_written", VB_BYTES,
           "Bytes that this rank's writes put in files.");

struct vb_io_queue {
    struct vb_task task;
    int64_t under_way;
    struct vb_list ready;
    struct vb_disk_results from_disk;
};

void vb_io_record(struct vb_io_access *access, int error)
{
    if (error)
        vb_request_set_error(&access->request, error);
}

void vb_io_work_done(struct vb_io_access *access)
{
    if (--access->pending == 0 && !access->blocking)
        vb_list_append(&access->file->endpoint->file_accesses->ready, &access->link);
}

void vb_io_communicated(void *argument, int error)
{
    struct vb_io_access *access = argument;
    if (error) {
        access->next = access->give_up;
        vb_request_set_error(&access->request, vb_file_communicated(access->file, error));
    }
    vb_io_work_done(access);
}

static void message_done(struct vb_request *request, void *access)
{
    vb_io_communicated(access, vb_request_outcome(request));
    vb_request_free(request);
}

void vb_io_post(struct vb_io_access *access, bool sending, const void *data, int64_t bytes,
                int rank, enum vb_io_tag tag)
{
    struct vb_comm *comm = access->file->comm;
    access->pending++;
    vb_request_then(
        sending ? vb_isend(data, bytes, vb_type_byte, rank, tag, comm, VB_CHANNEL_USER)
                : vb_irecv((void *)data, bytes, vb_type_byte, rank, tag, comm, VB_CHANNEL_USER),
        message_done, access);
}

static void run_disk_work(struct vb_disk_job *job)
{
    struct vb_io_access *access = VB_CONTAINER(job, struct vb_io_access, job);
    access->disk_work(access);
}

void vb_io_use_disk(struct vb_io_access *access, vb_io_state *work)
{
    struct vb_endpoint *endpoint = access->file->endpoint;
    access->disk_work = work;
    access->job.run = run_disk_work;
    if (access->blocking) {
        vb_unlock();
        work(access);
        vb_lock();
    } else if (vb_disk_submit(&access->job, &endpoint->file_accesses->from_disk)) {
        access->pending++;
    } else {
        vb_warn_once("%s Nonblocking file accesses will hold up other MPI calls.", vb_failure());
        work(access);
    }
}

static void transfer(struct vb_io_access *access)
{
    access->disk_error =
        vb_io_transfer(access->file, &access->portion, &access->memory, access->mode & VB_IO_WRITE);
}

void vb_io_independent(struct vb_io_access *access)
{
    access->next = NULL;
    if (vb_cursor_remaining(&access->portion.cursor))
        vb_io_use_disk(access, transfer);
}

static bool must_load(const struct vb_io_access *access)
{
    return access->converted && !(access->mode & VB_IO_WRITE);
}

static void finish(struct vb_io_access *access)
{
    struct vb_file *file = access->file;
    struct vb_representation *representation = file->view.representation;
    bool writing = access->mode & VB_IO_WRITE;
    *(writing ? &bytes_written : &bytes_read) += access->memory.position;
    int64_t bytes = vb_io_data_loaded_size(representation, &access->data, access->memory.position);
    vb_io_record(access,
                 vb_file_error((int)access->disk_error, writing ? "write" : "read", file->name));
    if (must_load(access))
        vb_io_record(access, vb_io_data_convert(representation, &access->data, access->converted,
                                                bytes, false));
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
    finish(VB_CONTAINER(deferred, struct vb_io_access, deferred));
}

// The state counts as work itself, since what it starts may end at once.
static void run_state(struct vb_io_access *access)
{
    access->pending++;
    access->next(access);
    vb_io_work_done(access);
}

static void end_access(struct vb_io_access *access)
{
    struct vb_file *file = access->file;
    struct vb_io_queue *queue = file->endpoint->file_accesses;
    if (access->mode & VB_IO_ALL) {
        vb_list_remove(&access->in_file);
        if (!vb_list_is_empty(&file->collectives))
            vb_io_work_done(VB_CONTAINER(file->collectives.next, struct vb_io_access, in_file));
    }
    if (!access->blocking && --queue->under_way == 0)
        vb_task_remove(file->endpoint, &queue->task);
    if (!access->blocking && must_load(access) && file->view.representation->kind == VB_USERS) {
        access->deferred.run = run_deferred;
        vb_defer(file->endpoint, &access->deferred);
    } else {
        finish(access);
    }
}

static bool poll_accesses(struct vb_task *task)
{
    struct vb_io_queue *queue = VB_CONTAINER(task, struct vb_io_queue, task);
    struct vb_list done, due;
    if (vb_disk_take_done(&queue->from_disk, &done))
        VB_LIST_EACH (link, &done)
            vb_io_work_done(VB_CONTAINER(link, struct vb_io_access, job.link));
    if (vb_list_is_empty(&queue->ready))
        return false;
    vb_list_move(&due, &queue->ready);
    VB_LIST_EACH (link, &due) {
        struct vb_io_access *access = VB_CONTAINER(link, struct vb_io_access, link);
        (access->next ? run_state : end_access)(access);
    }
    return true;
}

static void count_nonblocking(struct vb_endpoint *endpoint)
{
    struct vb_io_queue *queue = endpoint->file_accesses;
    if (!queue) {
        queue = endpoint->file_accesses = VB_NEW(struct vb_io_queue);
        queue->task.poll = poll_accesses;
        vb_list_init(&queue->ready);
        vb_list_init(&queue->from_disk.jobs);
    }
    if (queue->under_way++ == 0)
        vb_task_add(endpoint, &queue->task);
}

void vb_io_launch(struct vb_io_access *access)
{
    struct vb_file *file = access->file;
    if (access->mode & VB_IO_ALL) {
        access->pending = !vb_list_is_empty(&file->collectives);
        vb_list_append(&file->collectives, &access->in_file);
    }
    if (!access->blocking) {
        count_nonblocking(file->endpoint);
        if (access->pending == 0)
            run_state(access);
        vb_watch_note_work();
        return;
    }
    for (;;) {
        VB_WAIT_UNTIL(file->endpoint, access->pending == 0, .explain = vb_file_explain,
                      .subject = file);
        if (!access->next)
            break;
        run_state(access);
    }
    end_access(access);
}
