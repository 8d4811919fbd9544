#include "osc/operation.h"
#include "boot/report.h"
#include "p2p/p2p.h"
#include "p2p/wait.h"
#include <stdlib.h>

VB_COLD static int outcome_of_trouble(const struct vb_target *target, bool refused)
{
    vb_peer_fail_siblings(target->peer->main); // Another thread may have seen the link break.
    if (target->peer->failure)
        return vb_peer_error(target->peer);
    if (!refused)
        return MPI_SUCCESS;
    return vb_fail(MPI_ERR_RMA_RANGE,
                   "rank %d detached or freed memory while it was being accessed. Finish all "
                   "access to it first.",
                   target->rank);
}

int vb_target_outcome(const struct vb_target *target, bool refused)
{
    return vb_unlikely(vb_peers.failures || refused) ? outcome_of_trouble(target, refused)
                                                     : MPI_SUCCESS;
}

static uint64_t parts_left(const struct vb_operation *operation)
{
    bool replies_can_come = !operation->target->peer->failure;
    return operation->completion.pending + operation->queued +
           (replies_can_come ? operation->replies : 0);
}

void vb_operation_retire_if_done(struct vb_operation *operation)
{
    if (operation->held || parts_left(operation))
        return;
    struct vb_target *target = operation->target;
    vb_list_remove(&operation->link);
    if (operation->id)
        vb_id_remove(&target->win->operation_ids, operation->id);
    if (operation->staging) {
        if (!operation->completion.failed)
            vb_cursor_unpack(&operation->result, operation->staging, operation->result.size);
        free(operation->staging);
        target->staged -= operation->staged;
    }
    if (operation->pins.count)
        vb_rdma_unpin(&operation->pins);
    if (operation->retained)
        vb_type_release(operation->retained);
    struct vb_pool *pool = &target->win->endpoint->pools.window_operations;
    if (operation->request) {
        int error = vb_target_outcome(target, operation->refused);
        if (error)
            vb_request_set_error(operation->request, error);
        vb_request_complete(operation->request);
    }
    vb_pool_put(pool, operation);
}

static void rdma_done(struct vb_rdma_completion *completion)
{
    vb_operation_retire_if_done(VB_CONTAINER(completion, struct vb_operation, completion));
}

struct vb_operation *vb_operation_new(struct vb_target *target)
{
    struct vb_operation *operation =
        vb_pool_get(&target->win->endpoint->pools.window_operations, sizeof *operation);
    *operation = (struct vb_operation){
        .target = target,
        .serial = ++target->serials,
        .held = true,
        .completion = {.endpoint = target->win->endpoint->index, .done = rdma_done}};
    vb_list_append(&target->operations, &operation->link);
    return operation;
}

void vb_operation_release(struct vb_operation *operation)
{
    operation->held = false;
    vb_operation_retire_if_done(operation);
}

void vb_operation_await(struct vb_operation *operation, uint64_t left)
{
    const struct vb_target *target = operation->target;
    VB_WAIT_UNTIL(target->win->endpoint, parts_left(operation) <= left, .peer = target->peer,
                  .awaits_data = true);
}

int vb_operation_finish(struct vb_operation *operation)
{
    vb_operation_await(operation, 0);
    int error = vb_target_outcome(operation->target, operation->refused);
    vb_operation_release(operation);
    return error;
}

static void destroy_request(struct vb_request *request)
{
    vb_win_release((struct vb_win *)request->owner);
    vb_pool_put(&request->endpoint->pools.window_requests, request);
}

static void explain_request(const struct vb_request *request, struct vb_report *report)
{
    const struct vb_win *win = (const struct vb_win *)request->owner;
    report->is_moving = true;
    for (const struct vb_target *target = win->newest_target; target; target = target->older)
        if (vb_target_backlog(target))
            vb_report_peer(report, target->peer->id);
}

struct vb_request *vb_operation_request(struct vb_operation *operation)
{
    static const struct vb_request_kind kind = {.destroy = destroy_request,
                                                .explain = explain_request};
    struct vb_win *win = operation->target->win;
    vb_object_retain(&win->object);
    operation->request =
        vb_pool_get(&win->endpoint->pools.window_requests, sizeof(struct vb_request));
    vb_request_init(operation->request, &kind, win->endpoint, &win->object);
    return operation->request;
}

void vb_target_await(struct vb_target *target, uint64_t left)
{
    uint64_t so_far = target->serials; // Other threads may go on adding.
    VB_WAIT_UNTIL(target->win->endpoint,
                  vb_target_backlog(target) <= left + (target->serials - so_far),
                  .peer = target->peer, .awaits_data = true);
}

void vb_operations_handle_failure(struct vb_peer *peer)
{
    size_t position = 0;
    for (struct vb_win *win; (win = vb_map_next(&vb_windows, &position));) {
        int rank = vb_group_rank_of(win->comm->group, peer->id);
        if (rank == MPI_UNDEFINED)
            continue;
        win->has_failed = true;
        win->until_poll = win->poll_period = 1; // So that every flush looks for the failure.
        const struct vb_target *target = vb_rank_table_get(&win->targets, rank);
        if (target)
            VB_LIST_EACH (link, &target->operations)
                vb_operation_retire_if_done(VB_CONTAINER(link, struct vb_operation, link));
    }
}
