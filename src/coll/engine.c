#include "coll/engine.h"
#include "coll/direct.h"
#include "coll/state.h"
#include "coll/trouble.h"
#include "core/status.h"
#include "p2p/eager.h"
#include "p2p/p2p.h"
#include "p2p/receive.h"
#include "p2p/send.h"
#include "p2p/wait.h"
#include "util/memory.h"

static void note(struct vb_run *run, int error)
{
    if (vb_unlikely(error) && !run->error) {
        run->error = error;
        run->failure = vb_format("%s", vb_failure());
    }
}

struct address {
    struct vb_comm *comm;
    int rank;
};

static struct address address_of(const struct vb_run *run, const struct vb_action *step)
{
    struct vb_comm *comm = run->attendance.comm;
    if (step->peer >= comm->size)
        return (struct address){comm, step->peer - comm->size};
    return (struct address){comm->is_inter ? comm->local : comm, step->peer};
}

static struct vb_peer *peer_of(const struct vb_run *run, const struct vb_action *step)
{
    struct address address = address_of(run, step);
    return vb_comm_peer(address.comm, address.rank);
}

static bool is_message(const struct vb_action *step)
{
    return step->kind == VB_DO_SEND || step->kind == VB_DO_RECEIVE;
}

static struct vb_data data_of_message(const struct vb_action *step)
{
    return step->kind == VB_DO_SEND ? step->from : step->to;
}

static bool is_large_message(const struct vb_action *step)
{
    return is_message(step) &&
           vb_data_bytes(data_of_message(step)) > vb_transports.rdma->eager_limit;
}

static int count_large_messages(const struct vb_run *run)
{
    int count = 0;
    for (int at = 0; at < run->schedule.count; at++)
        count += is_large_message(&run->schedule.steps[at]);
    return count;
}

static void add_to_batch(struct vb_run *run, struct vb_data data, bool is_source,
                         struct vb_peer *peer)
{
    if (vb_type_is_run(data.type, data.count))
        vb_rdma_batch_add(&run->buffers, vb_displace(data.buffer, data.type->true_lb),
                          vb_data_bytes(data), is_source, peer);
}

static VB_NOINLINE void pin_buffers(struct vb_run *run)
{
    for (int at = 0; at < run->schedule.count; at++) {
        const struct vb_action *step = &run->schedule.steps[at];
        if (is_message(step)) {
            struct vb_peer *peer = is_large_message(step) ? peer_of(run, step) : NULL;
            add_to_batch(run, data_of_message(step), step->kind == VB_DO_SEND,
                         peer && vb_peer_has_rdma(peer) ? peer : NULL);
        } else if (step->kind == VB_DO_COPY) {
            add_to_batch(run, step->from, true, NULL);
            add_to_batch(run, step->to, false, NULL);
        }
    }
    vb_rdma_batch_pin(&run->buffers);
}

void vb_run_rewind(struct vb_run *run)
{
    struct vb_comm *comm = run->attendance.comm;
    run->next = run->settled = 0;
    run->error = MPI_SUCCESS;
    if (vb_unlikely(comm->revoked || run->is_abandoned)) {
        note(run, vb_comm_error(comm));
        run->next = run->settled = run->schedule.count;
        return;
    }
    vb_attendance_begin(&run->attendance);
    if (vb_unlikely(run->schedule.out_of_memory))
        note(run, vb_fail(MPI_ERR_NO_MEM, "no memory is left for the collective's scratch space. "
                                          "Pass the data in several smaller calls."));
    else if (vb_transports.rdma && count_large_messages(run) > 1)
        pin_buffers(run);
}

int vb_run_outcome(struct vb_run *run)
{
    vb_attendance_end(&run->attendance);
    if (run->buffers.parts)
        vb_rdma_batch_unpin(&run->buffers);
    if (vb_unlikely(run->error)) {
        vb_failure_set("%s", run->failure);
        free(run->failure);
    }
    return run->error;
}

// A request may outlive more turns than there are tags, so the name's high bits go into what the
// ranks leave of the source. An envelope comes round again after 2^59 / ranks turns. Bit 0 keeps an
// intercommunicator's messages apart from its local communicator's own.
static struct vb_envelope envelope_of(const struct vb_run *run, const struct vb_comm *on,
                                      int sender)
{
    uint64_t name = run->attendance.name | run->attendance.comm->is_inter;
    uint64_t source = sender + (name >> 31) * vb_max(on->size, on->remote_size);
    return vb_envelope_from(on, VB_CHANNEL_COLLECTIVE, (int)(source & INT32_MAX),
                            (int)(name & INT32_MAX));
}

static struct vb_request *start_message(const struct vb_run *run, const struct vb_action *step)
{
    struct address address = address_of(run, step);
    struct vb_comm *comm = address.comm;
    if (vb_unlikely(comm->revoked))
        return vb_transfer_failed(comm, vb_revoked_error(run->attendance.comm));
    struct vb_peer *peer = vb_comm_peer(comm, address.rank);
    struct vb_data data = data_of_message(step);
    int64_t count = run->error ? 0 : data.count;
    if (step->kind == VB_DO_SEND)
        return vb_send_to_peer(comm, peer, envelope_of(run, comm, comm->rank), data.buffer, count,
                               data.type, false);
    struct vb_transfer *receive = vb_receive_new(comm, peer, envelope_of(run, comm, address.rank),
                                                 data.buffer, count, data.type);
    vb_receive_post(receive);
    return &receive->request;
}

static int outcome_of_message(const struct vb_run *run, const struct vb_action *step)
{
    int error = vb_request_outcome(step->request);
    if (step->kind == VB_DO_SEND || (error && error != MPI_ERR_TRUNCATE))
        return error;
    int64_t ours = vb_data_bytes(step->to);
    int64_t theirs = error ? INT64_MAX : vb_status_bytes(&step->request->status);
    if (vb_likely(theirs == ours))
        return MPI_SUCCESS;
    int rank = address_of(run, step).rank;
    struct vb_comm *comm = run->attendance.comm;
    return theirs && !vb_comm_failed(comm)->size ? vb_coll_size_differs(rank, theirs, ours)
                                                 : vb_coll_failed_upstream(comm, rank);
}

// A message that has matched goes on, and the run waits for it: the peer may be using its buffer.
static VB_COLD void cancel_if_hopeless(struct vb_run *run, const struct vb_action *step)
{
    if (run->is_cancelling ||
        !(run->is_abandoned || vb_is_absent(&run->attendance, peer_of(run, step))))
        return;
    run->is_cancelling = true;
    vb_transfer_withdraw((struct vb_transfer *)step->request, MPI_SUCCESS);
}

static VB_COLD void abandon_if_cancelled(struct vb_run *run, const struct vb_request *request)
{
    run->is_cancelling = false;
    if (!vb_status_cancelled(&request->status))
        return;
    run->is_abandoned = true;
    vb_attendance_end(&run->attendance);
    note(run, vb_comm_error(run->attendance.comm));
}

// True once no message is under way.
static bool settle(struct vb_run *run)
{
    for (; run->settled < run->next; run->settled++) {
        struct vb_action *step = &run->schedule.steps[run->settled];
        if (!is_message(step))
            continue;
        if (vb_unlikely(vb_peers.failures) && !vb_request_is_done(step->request))
            cancel_if_hopeless(run, step);
        if (!vb_request_is_done(step->request))
            return false;
        if (vb_unlikely(run->is_cancelling))
            abandon_if_cancelled(run, step->request);
        if (!run->error)
            note(run, outcome_of_message(run, step));
        vb_request_free(step->request);
    }
    return true;
}

static void take_local_step(struct vb_run *run, const struct vb_action *step)
{
    struct vb_data from = step->from, to = step->to;
    if (step->kind == VB_DO_COPY && vb_data_bytes(from) != vb_data_bytes(to)) {
        note(run, vb_coll_size_differs(run->attendance.comm->rank, vb_data_bytes(from),
                                       vb_data_bytes(to)));
    } else if (step->kind == VB_DO_COPY) {
        vb_copy(to.buffer, to.count, to.type, from.buffer, from.count, from.type);
    } else if (step->kind == VB_DO_COMBINE) {
        vb_op_combine(run->schedule.op, from.buffer, step->right, to.buffer, to.count, to.type);
    } else {
        note(run, step->check(to.buffer));
        if (run->error)
            run->settled = run->next = run->schedule.count;
    }
}

static void take_host_step(struct vb_run *run, const struct vb_action *step)
{
    struct vb_data to = step->to;
    if (step->kind == VB_DO_HOST_BCAST && !run->error)
        note(run, vb_direct_bcast(run->board, to, step->peer));
    else if (step->kind == VB_DO_HOST_BCAST)
        vb_direct_bcast_failure(run->board, step->peer);
    else if (!run->error)
        note(run, vb_direct_reduce(run->board, run->schedule.op, step->from, to.buffer, 0));
    else
        vb_board_break(run->board, run->error);
}

enum vb_run_state vb_run_advance(struct vb_run *run, bool may_call_user)
{
    while (run->next < run->schedule.count) {
        struct vb_action *step = &run->schedule.steps[run->next];
        if (step->kind == VB_DO_WAIT && !settle(run))
            return VB_RUN_WAITING;
        if (step->kind == VB_DO_COMBINE && !may_call_user && vb_op_is_user(run->schedule.op))
            return VB_RUN_NEEDS_CALLER;
        run->next++;
        if (is_message(step))
            step->request = start_message(run, step);
        else if (step->kind == VB_DO_HOST_BCAST || step->kind == VB_DO_HOST_REDUCE)
            take_host_step(run, step);
        else if (step->kind != VB_DO_WAIT && !run->error)
            take_local_step(run, step);
    }
    return settle(run) ? VB_RUN_DONE : VB_RUN_WAITING;
}

int vb_run_to_end(struct vb_run *run)
{
    vb_run_rewind(run);
    while (vb_run_advance(run, true) != VB_RUN_DONE) {
        int awaited = run->settled;
        VB_WAIT_UNTIL(&vb_main_endpoint, settle(run) || run->settled > awaited,
                      .peer = peer_of(run, &run->schedule.steps[awaited]));
    }
    vb_end_burst();
    vb_schedule_clear(&run->schedule);
    return vb_run_outcome(run);
}
