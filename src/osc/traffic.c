#include "osc/traffic.h"
#include "osc/requests.h"
#include "p2p/p2p.h"
#include "p2p/wait.h"
#include "util/memory.h"
#include "util/pool.h"

#define MOST_UNFINISHED 1024

static struct vb_pool operation_pool;
static struct vb_pool request_pool;

struct vb_traffic *vb_traffic_to(struct vb_win *win, int rank)
{
    struct vb_traffic *traffic = win->targets[rank].traffic;
    if (vb_likely(traffic))
        return traffic;
    traffic = VB_NEW(struct vb_traffic);
    *traffic = (struct vb_traffic){.win = win, .rank = rank, .peer = vb_win_peer(win, rank)};
    vb_list_init(&traffic->operations);
    win->traffics = vb_realloc(win->traffics, win->traffic_count + 1, sizeof(void *));
    return win->traffics[win->traffic_count++] = win->targets[rank].traffic = traffic;
}

void vb_traffic_free(struct vb_traffic *traffic)
{
    vb_assert(vb_list_is_empty(&traffic->operations));
    vb_attachments_clear(&traffic->attached);
    free(traffic);
}

static int refusal(const struct vb_traffic *traffic)
{
    return vb_fail(MPI_ERR_RMA_RANGE,
                   "rank %d detached or freed memory while it was being accessed. Finish all "
                   "access to it first.",
                   traffic->rank);
}

static int outcome(const struct vb_traffic *traffic, bool refused)
{
    if (vb_unlikely(traffic->peer->failure))
        return vb_peer_error(traffic->peer);
    return vb_unlikely(refused) ? refusal(traffic) : MPI_SUCCESS;
}

static void complete_request(const struct vb_operation *operation)
{
    int error = outcome(operation->traffic, operation->refused);
    if (error)
        vb_request_set_error(operation->request, error);
    vb_request_complete(operation->request);
}

static uint64_t parts_left(const struct vb_operation *operation)
{
    bool replies_can_come = !operation->traffic->peer->failure;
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
        operation->traffic->staged -= operation->staged;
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

struct vb_operation *vb_operation_new(struct vb_traffic *traffic)
{
    if (vb_list_is_empty(&traffic->operations))
        traffic->atomics_read = traffic->atomics_write = false;
    struct vb_operation *operation = vb_pool_get(&operation_pool, sizeof(struct vb_operation));
    *operation = (struct vb_operation){.traffic = traffic,
                                       .serial = ++traffic->serials,
                                       .held = true,
                                       .completion.done = rdma_done};
    vb_list_append(&traffic->operations, &operation->link);
    return operation;
}

void vb_operation_let_go(struct vb_operation *operation)
{
    operation->held = false;
    retire_if_done(operation);
}

void vb_operation_await(struct vb_operation *operation, uint64_t left)
{
    VB_WAIT_UNTIL(&vb_main_endpoint, parts_left(operation) <= left,
                  .peer = operation->traffic->peer);
}

int vb_operation_finish(struct vb_operation *operation)
{
    vb_operation_await(operation, 0);
    int error = outcome(operation->traffic, operation->refused);
    vb_operation_let_go(operation);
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
    struct vb_object *win = &operation->traffic->win->object;
    vb_object_retain(win);
    operation->request = vb_pool_get(&request_pool, sizeof(struct vb_request));
    vb_request_init(operation->request, &kind, &vb_main_endpoint, win);
    return operation->request;
}

struct vb_operation *vb_operation_find(const struct vb_traffic *traffic, uint64_t serial)
{
    VB_LIST_EACH (link, &traffic->operations) {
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

void vb_traffic_abandon(struct vb_traffic *traffic)
{
    VB_LIST_EACH (link, &traffic->operations)
        retire_if_done(VB_CONTAINER(link, struct vb_operation, link));
}

void vb_traffic_flush_writes(struct vb_traffic *traffic)
{
    if (!traffic->written)
        return;
    traffic->written = false;
    struct vb_operation *operation = vb_operation_new(traffic);
    vb_rdma_flush(traffic->peer, &operation->completion);
    vb_operation_let_go(operation);
}

void vb_traffic_confirm_requests(struct vb_traffic *traffic)
{
    if (traffic->unanswered)
        vb_operation_let_go(vb_ask_to_confirm(traffic));
}

static bool has_finished_up_to(const struct vb_traffic *traffic, uint64_t serial)
{
    return vb_list_is_empty(&traffic->operations) ||
           VB_CONTAINER(traffic->operations.next, struct vb_operation, link)->serial > serial;
}

void vb_traffic_pace(struct vb_traffic *traffic)
{
    if (traffic->serials <= MOST_UNFINISHED ||
        has_finished_up_to(traffic, traffic->serials - MOST_UNFINISHED))
        return;
    uint64_t serial = traffic->serials - MOST_UNFINISHED / 2;
    VB_WAIT_UNTIL(&vb_main_endpoint, has_finished_up_to(traffic, serial), .peer = traffic->peer);
}

int vb_traffic_await(struct vb_traffic *traffic)
{
    uint64_t serial = traffic->serials; // Other threads may go on adding.
    VB_WAIT_UNTIL(&vb_main_endpoint, has_finished_up_to(traffic, serial), .peer = traffic->peer);
    bool refused = traffic->refused;
    traffic->refused = false;
    return outcome(traffic, refused);
}
