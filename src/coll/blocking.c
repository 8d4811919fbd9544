// Collectives that finish within their call: straight through shared memory where that serves, and
// otherwise by a schedule, which the calling thread runs.
#include "coll/direct.h"
#include "coll/state.h"
#include "coll/trouble.h"

static bool wants_board(const struct vb_coll_state *state, struct vb_comm *comm,
                        const struct vb_coll_call *call)
{
    enum vb_algorithm forced = vb_wanted_algorithm(comm, call);
    if (state->on_one_host)
        return (forced == VB_AUTO || forced == VB_SHARED) && vb_direct_serves(comm->size, call);
    struct vb_shape shape = vb_shape_of(comm);
    return (forced == VB_AUTO || forced == VB_TWO_LEVEL || forced == VB_SHARED) &&
           vb_two_levels_serve(&shape, call);
}

// The board for a call that wants it, or NULL. All ranks of a host give the same answer.
static struct vb_board *board_for(struct vb_coll_state *state, struct vb_comm *comm,
                                  const struct vb_coll_call *call)
{
    if (state->may_open_board && (++state->calls_without_board > VB_CALLS_BEFORE_BOARD ||
                                  vb_wanted_algorithm(comm, call) == VB_SHARED)) {
        state->may_open_board = false;
        vb_board_open(&state->board, comm, state->hosts);
        state->is_direct = state->board.size && state->on_one_host && !state->checks;
    }
    return state->board.size ? &state->board : NULL;
}

static VB_COLD int check(struct vb_run run, const struct vb_coll_call *call)
{
    struct vb_shape shape = vb_shape_of(run.attendance.comm);
    vb_plan_check(&run.schedule, &shape, call, VB_BLOCKING);
    return vb_run_to_end(&run);
}

static VB_NOINLINE int run_in_turn(struct vb_comm *comm, const struct vb_coll_call *call)
{
    struct vb_coll_state *state = vb_coll_state_of(comm);
    bool shareable = wants_board(state, comm, call);
    uint64_t name = vb_take_turn(state, shareable ? VB_SEQUENCE_SHAREABLE : VB_SEQUENCE_BLOCKING);
    struct vb_run run = {.attendance = {.comm = comm, .name = name}};
    int error = state->checks ? check(run, call) : MPI_SUCCESS;
    if (error)
        return error;
    run.board = shareable ? board_for(state, comm, call) : NULL;
    if (run.board && run.board->size == comm->size)
        return vb_direct_run(run.board, call);
    run.schedule.shared = run.board != NULL;
    vb_algorithm_uses[call->kind][vb_run_plan(&run, call)]++;
    if (!run.board)
        return vb_run_to_end(&run);
    // A leader's neighbours wait on the board while it waits for messages.
    vb_attendance_begin(&run.board->attendance);
    error = vb_run_to_end(&run);
    vb_attendance_end(&run.board->attendance);
    return error;
}

// The board, if a call can go to it without further thought. It then takes no turn, on any rank.
static VB_ALWAYS_INLINE struct vb_board *ready_board(struct vb_comm *comm, enum vb_coll_kind kind)
{
    struct vb_coll_state *state = comm->coll;
    return state && state->is_direct && vb_is_left_to_us(kind) ? &state->board : NULL;
}

int vb_coll_run(struct vb_comm *comm, struct vb_coll_call call)
{
    int error = vb_coll_check_aliases(comm, &call);
    if (vb_unlikely(error))
        return error;
    struct vb_board *board = ready_board(comm, call.kind);
    if (board && vb_direct_serves(comm->size, &call))
        return vb_direct_run(board, &call);
    return run_in_turn(comm, &call);
}

static VB_NOINLINE int general_barrier(struct vb_comm *comm)
{
    return vb_coll_run(comm, vb_barrier_call());
}

int vb_barrier(struct vb_comm *comm)
{
    struct vb_board *board = ready_board(comm, VB_BARRIER);
    if (vb_unlikely(!board || !vb_cells_serve(board, 0)))
        return general_barrier(comm);
    vb_algorithm_uses[VB_BARRIER][VB_SHARED]++;
    return vb_cells_barrier(board);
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
    struct vb_board *board = ready_board(comm, VB_ALLREDUCE);
    if (vb_unlikely(!board || send == receive || vb_op_is_user(op)))
        return general_allreduce(send, receive, count, type, op, comm);
    vb_algorithm_uses[VB_ALLREDUCE][VB_SHARED]++;
    const void *own = send == MPI_IN_PLACE ? receive : send;
    int64_t bytes = count * type->size;
    if (vb_likely(bytes > 0 && vb_cells_serve(board, bytes) && vb_type_is_element(type) &&
                  type->dense))
        return vb_cells_allreduce(board, op, type->element, count, bytes, own, receive);
    return vb_direct_allreduce(board, op, (struct vb_data){(char *)own, count, type}, receive);
}

int vb_bcast(void *buffer, int64_t count, struct vb_type *type, int root, struct vb_comm *comm)
{
    struct vb_board *board = ready_board(comm, VB_BCAST);
    if (!board)
        return vb_coll_run(comm, vb_bcast_call(buffer, count, type, root));
    vb_algorithm_uses[VB_BCAST][VB_SHARED]++;
    return vb_direct_bcast(board, (struct vb_data){buffer, count, type}, root);
}

int vb_allgather_bytes(const void *send, void *receive, int64_t bytes_each, struct vb_comm *comm)
{
    return vb_coll_run(comm, vb_move_call(VB_ALLGATHER, vb_blocks(send, bytes_each, vb_type_byte),
                                          vb_blocks(receive, bytes_each, vb_type_byte), 0));
}
