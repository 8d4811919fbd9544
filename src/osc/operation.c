#include "osc/operation.h"
#include "osc/am_origin.h"
#include "p2p/p2p.h"
#include "p2p/wait.h"
#include "util/memory.h"
#include "util/pool.h"

#define MOST_UNFINISHED 1024

static struct vb_pool operation_pool;
static struct vb_pool request_pool;

struct vb_pending *vb_pending_to(struct vb_win *win, int rank)
{
    struct vb_pending *pending = win->targets[rank].pending;
    if (vb_likely(pending))
        return pending;
    pending = VB_NEW(struct vb_pending);
    *pending = (struct vb_pending){.win = win, .rank = rank, .peer = vb_win_peer(win, rank)};
    vb_list_init(&pending->operations);
    win->pendings = vb_realloc(win->pendings, win->pending_count + 1, sizeof(void *));
    return win->pendings[win->pending_count++] = win->targets[rank].pending = pending;
}

void vb_pending_free(struct vb_pending *pending)
{
    vb_assert(vb_list_is_empty(&pending->operations));
    vb_attachments_clear(&pending->attached);
    free(pending);
}

static int refusal(const struct vb_pending *pending)
{
    return vb_fail(MPI_ERR_RMA_RANGE,
                   "rank %d detached or freed memory while it was being accessed. Finish all "
                   "access to it first.",
                   pending->rank);
}

static int outcome(const struct vb_pending *pending, bool refused)
{
    if (vb_unlikely(pending->peer->failure))
        return vb_peer_error(pending->peer);
    return vb_unlikely(refused) ? refusal(pending) : MPI_SUCCESS;
}

static void complete_request(const struct vb_operation *operation)
{
    int error = outcome(operation->pending, operation->refused);
    if (error)
        vb_request_set_error(operation->request, error);
    vb_request_complete(operation->request);
}

static uint64_t parts_left(const struct vb_operation *operation)
{
    bool replies_can_come = !operation->pending->peer->failure;
    return operation->completion.pending + (replies_can_come ? operation->replies : 0);
}

static void retire_if_done(struct vb_operation *operation)
{
    if (operation->held || parts_left(operation))
        return;
    vb_list_remove(&operation->link);
    if (operation->staging) {
        if (!operation->completion.failed)
            vb_cursor_unpack(&operation->result, operation->staging, operation->result.size);
        free(operation->staging);
        operation->pending->staged -= operation->staged;
    }
    vb_rdma_unpin(&operation->pins);
    if (operation->retained)
        vb_type_release(operation->retained);
    if (operation->request)
        complete_request(operation);
    vb_pool_put(&operation_pool, operation);
}

static void rdma_done(struct vb_rdma_completion *completion)
{
    retire_if_done(VB_CONTAINER(completion, struct vb_operation, completion));
}

struct vb_operation *vb_operation_new(struct vb_pending *pending)
{
    if (vb_list_is_empty(&pending->operations))
        pending->atomics_read = pending->atomics_write = false;
    struct vb_operation *operation = vb_pool_get(&operation_pool, sizeof(struct vb_operation));
    *operation = (struct vb_operation){.pending = pending,
                                       .serial = ++pending->serials,
                                       .held = true,
                                       .completion.done = rdma_done};
    vb_list_append(&pending->operations, &operation->link);
    return operation;
}

void vb_operation_release(struct vb_operation *operation)
{
    operation->held = false;
    retire_if_done(operation);
}

void vb_operation_await(struct vb_operation *operation, uint64_t left)
{
    VB_WAIT_UNTIL(&vb_main_endpoint, parts_left(operation) <= left,
                  .peer = operation->pending->peer);
}

int vb_operation_finish(struct vb_operation *operation)
{
    vb_operation_await(operation, 0);
    int error = outcome(operation->pending, operation->refused);
    vb_operation_release(operation);
    return error;
}

static void destroy_request(struct vb_request *request)
{
    vb_win_release((struct vb_win *)request->owner);
    vb_pool_put(&request_pool, request);
}

struct vb_request *vb_operation_request(struct vb_operation *operation)
{
    static const struct vb_request_kind kind = {.destroy = destroy_request};
    struct vb_object *win = &operation->pending->win->object;
    vb_object_retain(win);
    operation->request = vb_pool_get(&request_pool, sizeof(struct vb_request));
    vb_request_init(operation->request, &kind, &vb_main_endpoint, win);
    return operation->request;
}

struct vb_operation *vb_operation_find(const struct vb_pending *pending, uint64_t serial)
{
    VB_LIST_EACH (link, &pending->operations) {
        struct vb_operation *operation = VB_CONTAINER(link, struct vb_operation, link);
        if (operation->serial == serial)
            return operation;
    }
    return NULL;
}

void vb_operation_note_reply(struct vb_operation *operation)
{
    operation->replies--;
    retire_if_done(operation);
}

void vb_pending_abandon(struct vb_pending *pending)
{
    VB_LIST_EACH (link, &pending->operations)
        retire_if_done(VB_CONTAINER(link, struct vb_operation, link));
}

void vb_pending_flush_writes(struct vb_pending *pending)
{
    if (!pending->written)
        return;
    pending->written = false;
    struct vb_operation *operation = vb_operation_new(pending);
    vb_rdma_flush(pending->peer, &operation->completion);
    vb_operation_release(operation);
}

void vb_pending_confirm_requests(struct vb_pending *pending)
{
    if (pending->unanswered)
        vb_operation_release(vb_am_ask_to_confirm(pending));
}

static bool has_finished_up_to(const struct vb_pending *pending, uint64_t serial)
{
    return vb_list_is_empty(&pending->operations) ||
           VB_CONTAINER(pending->operations.next, struct vb_operation, link)->serial > serial;
}

void vb_pending_throttle(struct vb_pending *pending)
{
    if (pending->serials <= MOST_UNFINISHED ||
        has_finished_up_to(pending, pending->serials - MOST_UNFINISHED))
        return;
    uint64_t serial = pending->serials - MOST_UNFINISHED / 2;
    VB_WAIT_UNTIL(&vb_main_endpoint, has_finished_up_to(pending, serial), .peer = pending->peer);
}

int vb_pending_await(struct vb_pending *pending)
{
    uint64_t serial = pending->serials; // Other threads may go on adding.
    VB_WAIT_UNTIL(&vb_main_endpoint, has_finished_up_to(pending, serial), .peer = pending->peer);
    bool refused = pending->refused;
    pending->refused = false;
    return outcome(pending, refused);
}
