#include "coll/engine.h"
#include "coll/shared_algorithms.h"
#include "core/status.h"
#include "p2p/explain.h"
#include "p2p/receive.h"
#include "p2p/send.h"

static void record_error(struct vb_execution *exec, int error)
{
    if (vb_unlikely(error) && !exec->error) {
        exec->error = error;
        exec->failure = vb_format("%s", vb_failure());
    }
}

struct address {
    struct vb_comm *comm;
    int rank;
};

static struct address address_of(const struct vb_execution *exec, const struct vb_action *step)
{
    struct vb_comm *comm = exec->active.comm;
    if (step->peer >= comm->size)
        return (struct address){comm, step->peer - comm->size};
    return (struct address){comm->is_inter ? comm->local : comm, step->peer};
}

static inline struct vb_peer *peer_of(const struct vb_execution *exec, const struct vb_action *step)
{
    struct address address = address_of(exec, step);
    return vb_comm_peer(address.comm, address.rank);
}

static bool is_message(const struct vb_action *step)
{
    return step->kind == VB_DO_SEND || step->kind == VB_DO_RECEIVE;
}

static struct vb_items data_of_message(const struct vb_action *step)
{
    return step->kind == VB_DO_SEND ? step->from : step->to;
}

static bool is_large_message(const struct vb_action *step)
{
    return is_message(step) &&
           vb_items_bytes(data_of_message(step)) > vb_transports.rdma->eager_limit;
}

static void add_to_batch(struct vb_execution *exec, struct vb_items data, bool is_source,
                         struct vb_peer *peer)
{
    if (vb_type_is_run(data.type, data.count))
        vb_rdma_batch_add(&exec->buffers, vb_displace(data.buffer, data.type->true_lb),
                          vb_items_bytes(data), is_source, peer);
}

static void pin_buffers(struct vb_execution *exec)
{
    int large_messages = 0;
    for (int at = 0; at < exec->schedule.count; at++)
        large_messages += is_large_message(&exec->schedule.steps[at]);
    for (int at = 0; large_messages > 1 && at < exec->schedule.count; at++) {
        const struct vb_action *step = &exec->schedule.steps[at];
        if (is_message(step)) {
            struct vb_peer *peer = is_large_message(step) ? peer_of(exec, step) : NULL;
            add_to_batch(exec, data_of_message(step), step->kind == VB_DO_SEND,
                         peer && vb_peer_has_rdma(peer) ? peer : NULL);
        } else if (step->kind == VB_DO_COPY) {
            add_to_batch(exec, step->from, true, NULL);
            add_to_batch(exec, step->to, false, NULL);
        }
    }
    if (exec->buffers.parts)
        vb_rdma_batch_pin(&exec->buffers);
}

// Once all steps are known.
static inline void ready_buffers(struct vb_execution *exec)
{
    if (vb_unlikely(exec->schedule.out_of_memory))
        record_error(exec, vb_fail(MPI_ERR_NO_MEM,
                                   "no memory is left for the collective's scratch space. "
                                   "Pass the data in several smaller calls."));
    else if (vb_transports.rdma && exec->schedule.largest_message > vb_transports.rdma->eager_limit)
        pin_buffers(exec);
}

void vb_exec_rewind(struct vb_execution *exec)
{
    struct vb_comm *comm = exec->active.comm;
    exec->next = exec->completed = 0;
    exec->error = MPI_SUCCESS;
    if (vb_unlikely(comm->revoked || exec->is_abandoned)) {
        record_error(exec, vb_coll_failed_upstream(comm, comm->rank));
        exec->next = exec->completed = exec->schedule.count;
        return;
    }
    vb_active_begin(&exec->active);
    if (vb_likely(!exec->schedule.is_incomplete))
        ready_buffers(exec);
}

int vb_exec_outcome(struct vb_execution *exec)
{
    vb_active_end(&exec->active);
    if (exec->buffers.parts)
        vb_rdma_batch_unpin(&exec->buffers);
    if (vb_unlikely(exec->error)) {
        vb_failure_set("%s", exec->failure);
        free(exec->failure);
    }
    return exec->error;
}

// A request may outlive more calls than there are tags, so the id's high bits go into what the
// ranks leave of the source. An envelope comes round again after 2^59 / ranks calls. Bit 0 keeps an
// intercommunicator's messages apart from its local communicator's own.
static struct vb_envelope envelope_of(const struct vb_execution *exec, const struct vb_comm *on,
                                      int sender)
{
    uint64_t id = exec->active.id | exec->active.comm->is_inter;
    uint64_t source = sender + (id >> 31) * vb_max(on->size, on->remote_size);
    return vb_envelope_from(on, VB_CHANNEL_COLLECTIVE, (int)(source & INT32_MAX),
                            (int)(id & INT32_MAX));
}

static struct vb_request *start_message(const struct vb_execution *exec,
                                        const struct vb_action *step)
{
    struct address address = address_of(exec, step);
    struct vb_comm *comm = address.comm;
    if (vb_unlikely(comm->revoked))
        return vb_transfer_failed(comm, vb_revoked_error(exec->active.comm));
    struct vb_peer *peer = vb_comm_peer(comm, address.rank);
    struct vb_items data = data_of_message(step);
    int64_t count = exec->error ? 0 : data.count;
    if (step->kind == VB_DO_SEND)
        return vb_send_to_peer(comm, peer, envelope_of(exec, comm, comm->rank), data.buffer, count,
                               data.type, false);
    struct vb_transfer *receive = vb_receive_new(comm, peer, envelope_of(exec, comm, address.rank),
                                                 data.buffer, count, data.type);
    vb_receive_post(receive);
    return &receive->request;
}

static int outcome_of_message(const struct vb_execution *exec, const struct vb_action *step)
{
    int error = vb_request_outcome(step->request);
    if (step->kind == VB_DO_SEND || (error && error != MPI_ERR_TRUNCATE))
        return error;
    int64_t ours = vb_items_bytes(step->to);
    int64_t theirs = error ? INT64_MAX : vb_status_bytes(&step->request->status);
    if (vb_likely(theirs == ours))
        return MPI_SUCCESS;
    int rank = address_of(exec, step).rank;
    struct vb_comm *comm = exec->active.comm;
    return theirs && !vb_comm_failed(comm)->size ? vb_coll_size_differs(rank, theirs, ours)
                                                 : vb_coll_failed_upstream(comm, rank);
}

// A message that has matched goes on, and the execution waits for it: the peer may be using its
// buffer.
static VB_COLD void cancel_if_peer_absent(struct vb_execution *exec, const struct vb_action *step)
{
    if (exec->is_cancelling ||
        !(exec->is_abandoned || vb_is_absent(&exec->active, peer_of(exec, step))))
        return;
    exec->is_cancelling = true;
    vb_transfer_withdraw((struct vb_transfer *)step->request, MPI_SUCCESS);
}

// Our partners may not know of the failure, and would then wait for ever.
static VB_COLD void abandon(struct vb_execution *exec)
{
    exec->is_abandoned = true;
    vb_active_end(&exec->active);
    for (int at = 0, last = -1; at < exec->schedule.count && !exec->active.comm->revoked; at++) {
        const struct vb_action *step = &exec->schedule.steps[at];
        if (is_message(step) && step->peer != last) {
            last = step->peer;
            vb_active_warn(&exec->active, peer_of(exec, step));
        }
    }
}

static VB_COLD void abandon_if_cancelled(struct vb_execution *exec, const struct vb_action *step)
{
    exec->is_cancelling = false;
    if (exec->is_abandoned || !vb_status_cancelled(&step->request->status))
        return;
    abandon(exec);
    record_error(exec, vb_coll_failed_upstream(exec->active.comm, address_of(exec, step).rank));
}

static bool end_messages(struct vb_execution *exec)
{
    for (; exec->completed < exec->next; exec->completed++) {
        struct vb_action *step = &exec->schedule.steps[exec->completed];
        if (!is_message(step) || step->request == &vb_request_finished)
            continue;
        if (vb_unlikely(vb_knows_of_failures()) && !vb_request_is_done(step->request))
            cancel_if_peer_absent(exec, step);
        if (!vb_request_is_done(step->request))
            return false;
        if (vb_unlikely(exec->is_cancelling))
            abandon_if_cancelled(exec, step);
        if (!exec->error)
            record_error(exec, outcome_of_message(exec, step));
        vb_request_free(step->request);
    }
    return true;
}

// True once no message is under way. Most calls find nothing new.
static inline bool test_messages(struct vb_execution *exec)
{
    if (exec->completed == exec->next)
        return true;
    const struct vb_action *oldest = &exec->schedule.steps[exec->completed];
    if (is_message(oldest) && !vb_request_is_done(oldest->request) && !vb_knows_of_failures())
        return false;
    return end_messages(exec);
}

// Without the sizes we cannot know which messages others expect, so we leave; see coll/active.h.
static VB_COLD void plan_or_leave(struct vb_execution *exec)
{
    vb_schedule_complete(&exec->schedule, exec->next - 1, !exec->error);
    if (exec->error) {
        abandon(exec);
        exec->completed = exec->next = exec->schedule.count;
    } else {
        ready_buffers(exec);
    }
}

static void take_local_step(struct vb_execution *exec, const struct vb_action *step)
{
    struct vb_items from = step->from, to = step->to;
    if (step->kind == VB_DO_COPY && vb_items_bytes(from) != vb_items_bytes(to)) {
        record_error(exec, vb_coll_size_differs(exec->active.comm->rank, vb_items_bytes(from),
                                                vb_items_bytes(to)));
    } else if (step->kind == VB_DO_COPY) {
        vb_copy(to.buffer, to.count, to.type, from.buffer, from.count, from.type);
    } else if (step->kind == VB_DO_COMBINE) {
        vb_op_combine(exec->schedule.op, from.buffer, step->right, to.buffer, to.count, to.type);
    } else {
        record_error(exec, step->function(step));
        if (exec->error && step->kind == VB_DO_CHECK)
            exec->completed = exec->next = exec->schedule.count;
    }
}

static void take_host_step(struct vb_execution *exec, const struct vb_action *step)
{
    struct vb_shared_coll *shared = exec->schedule.shared;
    if (!vb_shared_is_usable(shared))
        record_error(exec, vb_shared_error(shared));
    else if (step->kind == VB_DO_HOST_BCAST)
        record_error(exec, vb_shared_bcast(shared, step->to, step->peer, exec->error));
    else if (!exec->error)
        record_error(exec,
                     vb_shared_reduce(shared, exec->schedule.op, step->from, step->to.buffer, 0));
    else
        vb_shared_abort(shared, exec->error);
}

enum vb_exec_state vb_exec_advance(struct vb_execution *exec, bool may_call_user)
{
    while (exec->next < exec->schedule.count) {
        struct vb_action *step = &exec->schedule.steps[exec->next];
        if (step->kind == VB_DO_WAIT && !test_messages(exec))
            return VB_EXEC_WAITING;
        if (step->kind == VB_DO_COMBINE && !may_call_user && vb_op_is_user(exec->schedule.op))
            return VB_EXEC_NEEDS_CALLER;
        exec->next++;
        if (is_message(step))
            step->request = start_message(exec, step);
        else if (step->kind == VB_DO_HOST_BCAST || step->kind == VB_DO_HOST_REDUCE)
            take_host_step(exec, step);
        else if (step->kind == VB_DO_PLAN)
            plan_or_leave(exec);
        else if (step->kind != VB_DO_WAIT && !exec->error)
            take_local_step(exec, step);
    }
    return test_messages(exec) ? VB_EXEC_DONE : VB_EXEC_WAITING;
}

int vb_exec_run(struct vb_execution *exec)
{
    vb_exec_rewind(exec);
    while (vb_exec_advance(exec, true) != VB_EXEC_DONE) {
        int awaited = exec->completed;
        VB_WAIT_UNTIL(exec->active.comm->endpoint, test_messages(exec) || exec->completed > awaited,
                      .peer = peer_of(exec, &exec->schedule.steps[awaited]),
                      .explain = vb_explain_collective, .subject = exec->active.comm);
    }
    vb_end_burst();
    return vb_exec_outcome(exec);
}

int vb_exec_to_end(struct vb_execution *exec)
{
    int error = vb_exec_run(exec);
    vb_schedule_clear(&exec->schedule);
    return error;
}
