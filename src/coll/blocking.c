// Collectives that finish within their call: straight through shared memory where that serves, and
// otherwise by a schedule, which the calling thread runs.
#include "coll/errors.h"
#include "coll/shared_algorithms.h"
#include "coll/state.h"

static bool wants_segment(const struct vb_coll_state *state, struct vb_comm *comm,
                          const struct vb_coll_call *call)
{
    enum vb_algorithm forced = vb_wanted_algorithm(comm, call);
    if (state->on_one_host)
        return (forced == VB_AUTO || forced == VB_SHARED) && vb_shared_serves(comm->size, call);
    struct vb_comm_layout layout = vb_comm_layout_of(comm);
    return (forced == VB_AUTO || forced == VB_TWO_LEVEL || forced == VB_SHARED) &&
           vb_two_levels_serve(&layout, call);
}

// The segment for a call that wants it, or NULL. All ranks of a host give the same answer.
static struct vb_shared_coll *segment_for(struct vb_coll_state *state, struct vb_comm *comm,
                                          const struct vb_coll_call *call)
{
    if (state->may_open_segment && (++state->calls_without_segment > VB_CALLS_BEFORE_BOARD ||
                                    vb_wanted_algorithm(comm, call) == VB_SHARED)) {
        state->may_open_segment = false;
        vb_shared_open(&state->shared, comm, state->hosts);
        state->is_ready = state->shared.size && state->on_one_host && !state->checks;
    }
    return state->shared.size ? &state->shared : NULL;
}

static VB_COLD int check(struct vb_execution exec, const struct vb_coll_call *call)
{
    struct vb_comm_layout layout = vb_comm_layout_of(exec.active.comm);
    vb_plan_check(&exec.schedule, &layout, call, VB_BLOCKING);
    return vb_exec_to_end(&exec);
}

static VB_NOINLINE int run_in_turn(struct vb_comm *comm, const struct vb_coll_call *call)
{
    struct vb_coll_state *state = vb_coll_state_of(comm);
    bool shareable = wants_segment(state, comm, call);
    uint64_t id = vb_next_coll_id(state, shareable ? VB_SEQUENCE_SHAREABLE : VB_SEQUENCE_BLOCKING);
    struct vb_execution exec = {.active = {.comm = comm, .id = id}};
    int error = state->checks ? check(exec, call) : MPI_SUCCESS;
    if (error)
        return error;
    exec.shared = shareable ? segment_for(state, comm, call) : NULL;
    if (exec.shared && exec.shared->size == comm->size)
        return vb_shared_run(exec.shared, call);
    exec.schedule.shared = exec.shared != NULL;
    vb_algorithm_uses[call->kind][vb_exec_plan(&exec, call)]++;
    if (!exec.shared)
        return vb_exec_to_end(&exec);
    // A leader's neighbours wait on the segment while it waits for messages.
    vb_active_begin(&exec.shared->active);
    error = vb_exec_to_end(&exec);
    vb_active_end(&exec.shared->active);
    return error;
}

// The segment, if a call can go to it without further thought. It then takes no number, on any
// rank.
static VB_ALWAYS_INLINE struct vb_shared_coll *ready_segment(struct vb_comm *comm,
                                                             enum vb_coll_kind kind)
{
    struct vb_coll_state *state = comm->coll;
    return state && state->is_ready && vb_is_auto(kind) ? &state->shared : NULL;
}

int vb_coll_run(struct vb_comm *comm, struct vb_coll_call call)
{
    int error = vb_coll_check_aliases(comm, &call);
    if (vb_unlikely(error))
        return error;
    struct vb_shared_coll *shared = ready_segment(comm, call.kind);
    if (shared && vb_shared_serves(comm->size, &call))
        return vb_shared_run(shared, &call);
    return run_in_turn(comm, &call);
}

static VB_NOINLINE int general_barrier(struct vb_comm *comm)
{
    return vb_coll_run(comm, vb_barrier_call());
}

int vb_barrier(struct vb_comm *comm)
{
    struct vb_shared_coll *shared = ready_segment(comm, VB_BARRIER);
    if (vb_unlikely(!shared || !vb_arrivals_serve(shared, 0)))
        return general_barrier(comm);
    vb_algorithm_uses[VB_BARRIER][VB_SHARED]++;
    return vb_arrivals_barrier(shared);
}

static VB_NOINLINE int general_allreduce(const void *send, void *receive, int64_t count,
                                         struct vb_type *type, struct vb_op *op,
                                         struct vb_comm *comm)
{
    return vb_coll_run(comm, vb_reduction_call(VB_ALLREDUCE, send, receive, count, type, op, 0));
}

int vb_allreduce(const void *send, void *receive, int64_t count, struct vb_type *type,
                 struct vb_op *op, struct vb_comm *comm)
{
    struct vb_shared_coll *shared = ready_segment(comm, VB_ALLREDUCE);
    if (vb_unlikely(!shared || send == receive || vb_op_is_user(op)))
        return general_allreduce(send, receive, count, type, op, comm);
    vb_algorithm_uses[VB_ALLREDUCE][VB_SHARED]++;
    const void *own = send == MPI_IN_PLACE ? receive : send;
    int64_t bytes = count * type->size;
    if (vb_likely(bytes > 0 && vb_arrivals_serve(shared, bytes) && vb_type_is_element(type) &&
                  type->dense))
        return vb_arrivals_allreduce(shared, op, type->element, count, bytes, own, receive);
    return vb_shared_allreduce(shared, op, (struct vb_items){(char *)own, count, type}, receive);
}

int vb_bcast(void *buffer, int64_t count, struct vb_type *type, int root, struct vb_comm *comm)
{
    struct vb_shared_coll *shared = ready_segment(comm, VB_BCAST);
    if (!shared)
        return vb_coll_run(comm, vb_bcast_call(buffer, count, type, root));
    vb_algorithm_uses[VB_BCAST][VB_SHARED]++;
    return vb_shared_bcast(shared, (struct vb_items){buffer, count, type}, root);
}

int vb_allgather_bytes(const void *send, void *receive, int64_t bytes_each, struct vb_comm *comm)
{
    return vb_coll_run(comm, vb_move_call(VB_ALLGATHER, vb_blocks(send, bytes_each, vb_type_byte),
                                          vb_blocks(receive, bytes_each, vb_type_byte), 0));
}
