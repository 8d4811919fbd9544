// The general way of the collectives that finish within their call: straight through shared memory
// where that serves, and otherwise by a schedule, which the calling thread runs.
#include "coll/aliases.h"
#include "coll/recent.h"
#include "coll/shared_algorithms.h"
#include "coll/short.h"

static bool wants_segment(const struct vb_comm_layout *layout, const struct vb_coll_call *call,
                          enum vb_algorithm wanted)
{
    if (!layout->on_one_host)
        return !layout->remote_size && vb_takes_two_levels(layout, call, wanted);
    if (wanted != VB_AUTO && wanted != VB_SHARED)
        return false;
    if (call->kind == VB_ALLGATHER || call->kind == VB_ALLTOALL)
        return vb_blocks_bytes(&call->receive, call->kind == VB_ALLTOALL ? layout->size - 1 : 1) <=
               VB_SLOT_BYTES;
    if (call->kind == VB_REDUCE || call->kind == VB_ALLREDUCE)
        return !vb_op_is_user(call->op);
    return call->kind == VB_BARRIER || call->kind == VB_BCAST;
}

// The segment for a call that wants it, or NULL. All ranks of a host give the same answer.
static struct vb_shared_coll *segment_for(struct vb_comm *comm, enum vb_algorithm wanted)
{
    struct vb_coll_state *state = comm->coll;
    if (vb_unlikely(state->may_open_segment) &&
        (++state->calls_without_segment > VB_CALLS_BEFORE_SEGMENT || wanted == VB_SHARED)) {
        state->may_open_segment = false;
        vb_shared_open(&state->shared, comm, vb_host_team(NULL, &state->layout.hosts));
        state->is_ready = state->shared.size == comm->size && !state->checks;
    }
    return state->shared.size ? &state->shared : NULL;
}

static int run_on_segment(struct vb_shared_coll *shared, const struct vb_coll_call *call)
{
    if (!vb_shared_is_usable(shared))
        return vb_shared_error(shared);
    shared->uses->of[call->kind][VB_SHARED]++;
    if (call->kind == VB_ALLGATHER || call->kind == VB_ALLTOALL)
        return vb_shared_exchange(shared, call);
    if (call->kind == VB_BCAST)
        return vb_shared_bcast(shared, vb_block(&call->receive, 0), call->root, false);
    if (call->kind == VB_BARRIER) {
        char token = 0;
        struct vb_items own = {&token, 1, vb_type_byte};
        return vb_shared_reduce(shared, vb_op_with_id(VB_OP_BOR), own, &token, -1);
    }
    return vb_shared_reduce(shared, call->op, vb_operand(call), call->receive.buffer,
                            call->kind == VB_REDUCE ? call->root : -1);
}

static int run_schedule(const struct vb_plan_key *key, uint64_t id)
{
    struct vb_execution exec = vb_execution(key->comm, id);
    enum vb_algorithm algorithm = vb_recent_take(key, &exec.schedule);
    if (!algorithm) {
        exec.schedule.shared = key->shared;
        algorithm =
            vb_plan(&exec.schedule, &vb_coll_state_of(key->comm)->layout, &key->call, key->wanted);
    }
    vb_algorithm_uses[key->comm->endpoint->index].of[key->call.kind][algorithm]++;
    // A leader's neighbours wait on the segment while it waits for messages.
    if (key->shared)
        vb_active_begin(&key->shared->active);
    int error = vb_exec_run(&exec);
    if (key->shared)
        vb_active_end(&key->shared->active);
    vb_recent_keep(key, algorithm, &exec.schedule);
    return error;
}

int vb_coll_run(struct vb_comm *comm, struct vb_coll_call *call)
{
    int error = vb_coll_resolve_aliases(comm, call, false);
    if (vb_unlikely(error))
        return error;
    struct vb_coll_state *state = vb_coll_state_of(comm);
    const struct vb_comm_layout *layout = &state->layout;
    enum vb_algorithm wanted = vb_is_auto(call->kind) ? VB_AUTO : vb_wanted_algorithm(layout, call);
    bool shareable = wants_segment(layout, call, wanted);
    uint64_t id = vb_next_coll_id(state, shareable ? VB_SEQUENCE_SHAREABLE : VB_SEQUENCE_BLOCKING);
    if (vb_unlikely(state->checks)) {
        struct vb_execution check = vb_execution(comm, id);
        vb_plan_check(&check.schedule, layout, call, VB_BLOCKING);
        if ((error = vb_exec_to_end(&check)))
            return error;
    }
    struct vb_shared_coll *shared = shareable ? segment_for(comm, wanted) : NULL;
    if (shared && layout->on_one_host)
        return run_on_segment(shared, call);
    struct vb_plan_key key = {comm, shared, *call, wanted, (int)vb_coll_radix, vb_coll_flat_ranks};
    return run_schedule(&key, id);
}

int vb_barrier(struct vb_comm *comm)
{
    return vb_barrier_short((MPI_Comm)comm) ? MPI_SUCCESS : vb_coll_run(comm, &vb_barrier_call());
}

int vb_allreduce(const void *send, void *receive, int64_t count, struct vb_type *type,
                 struct vb_op *op, struct vb_comm *comm)
{
    return vb_coll_run(comm, &vb_reduction_call(VB_ALLREDUCE, send, receive, count, type, op, 0));
}

int vb_bcast(void *buffer, int64_t count, struct vb_type *type, int root, struct vb_comm *comm)
{
    return vb_coll_run(comm, &vb_bcast_call(buffer, count, type, root));
}

int vb_allgather_bytes(const void *send, void *receive, int64_t bytes_each, struct vb_comm *comm)
{
    return vb_coll_run(comm, &vb_move_call(VB_ALLGATHER, vb_blocks(send, bytes_each, vb_type_byte),
                                           vb_blocks(receive, bytes_each, vb_type_byte), 0));
}
