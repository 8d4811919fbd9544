#include "osc/epoch.h"
#include "coll/coll.h"
#include "comm/repair.h"
#include "dt/op.h"
#include "osc/operation.h"
#include "p2p/p2p.h"
#include "p2p/wait.h"

void vb_win_poll(struct vb_win *win)
{
    if (--win->until_poll > 0)
        return;
    win->until_poll = win->poll_period;
    vb_progress_or_yield(&vb_main_endpoint, NULL);
}

static void start_flush(struct vb_pending *pending, enum vb_completion_level level)
{
    if (level != VB_COMPLETE_LOCAL)
        vb_pending_flush_writes(pending);
    if (level == VB_COMPLETE_REMOTE) // Requests and messages keep their order.
        vb_pending_confirm_requests(pending);
}

int vb_win_await_target(struct vb_win *win, int rank, enum vb_completion_level level)
{
    struct vb_pending *pending = win->targets[rank].pending;
    if (!pending && vb_likely(!vb_peers.failures))
        return MPI_SUCCESS;
    pending = vb_pending_to(win, rank);
    start_flush(pending, level);
    return vb_pending_await(pending);
}

int vb_win_await_all(struct vb_win *win, enum vb_completion_level level)
{
    atomic_thread_fence(memory_order_seq_cst);
    for (int index = 0; index < win->pending_count; index++)
        start_flush(win->pendings[index], level);
    int error = MPI_SUCCESS;
    for (int index = 0; index < win->pending_count; index++) {
        int outcome = vb_pending_await(win->pendings[index]);
        error = outcome ? outcome : error;
    }
    struct vb_peer *failed = vb_win_failed_member(win);
    return failed ? vb_peer_error(failed) : error;
}

// A rank that has heard of a failure elsewhere may skip a fence, and go on to free the window.
static int barrier(struct vb_win *win)
{
    if (!win->fault_tolerant)
        return vb_barrier(win->comm);
    int own = 1 << win->freeing, all;
    int error =
        vb_allreduce(&own, &all, 1, vb_type_of(MPI_INT), vb_op_with_id(VB_OP_BOR), win->comm);
    return error || all == own ? error : MPIX_ERR_REVOKED;
}

int vb_win_barrier(struct vb_win *win, int error)
{
    int outcome = error == MPIX_ERR_PROC_FAILED ? error : barrier(win);
    if (!outcome)
        return error;
    vb_comm_revoke_for(win->comm, outcome); // Whatever the cause, the others must not wait for us.
    return vb_win_propagate(win, outcome);
}

static int refuse_flush(void)
{
    return vb_fail(MPI_ERR_RMA_SYNC, "a flush needs a lock on its target. Call MPI_Win_lock or "
                                     "MPI_Win_lock_all first.");
}

int vb_win_flush_general(struct vb_win *win, int rank, enum vb_completion_level level)
{
    if (rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    const struct vb_target *target = &win->targets[rank];
    if (!((win->epoch | target->epoch) & VB_EPOCH_PASSIVE))
        return refuse_flush();
    if (!target->pending || vb_pending_is_idle(target->pending))
        vb_win_poll(win);
    atomic_thread_fence(memory_order_seq_cst);
    return vb_win_await_target(win, rank, level);
}

int vb_win_flush_all(struct vb_win *win, enum vb_completion_level level)
{
    if (!win->locks && !win->null_locks && !(win->epoch & VB_EPOCH_LOCK_ALL))
        return refuse_flush();
    vb_win_poll(win);
    return vb_win_await_all(win, level);
}

static int refuse_within(const char *opener, const char *closer)
{
    return vb_fail(MPI_ERR_RMA_SYNC, "the window is within an epoch of %s. End it with %s first.",
                   opener, closer);
}

int vb_win_check_no_access(struct vb_win *win)
{
    if (vb_unlikely(win->started.failed))
        vb_win_complete(win);
    if (win->epoch == VB_EPOCH_FENCE && win->accessed)
        return refuse_within("MPI_Win_fence", "another fence");
    if (win->epoch == VB_EPOCH_LOCK_ALL || win->locking_all)
        return refuse_within("MPI_Win_lock_all", "MPI_Win_unlock_all");
    if (win->started.open)
        return refuse_within("MPI_Win_start", "MPI_Win_complete");
    return win->locks ? refuse_within("MPI_Win_lock", "MPI_Win_unlock") : MPI_SUCCESS;
}

int vb_win_check_idle(struct vb_win *win)
{
    return win->posted.open ? refuse_within("MPI_Win_post", "MPI_Win_wait")
                            : vb_win_check_no_access(win);
}

int vb_win_check_assertions(int assertions, int allowed)
{
    if (!(assertions & ~allowed))
        return MPI_SUCCESS;
    return vb_fail(MPI_ERR_ASSERT,
                   "the assertions %#x have no meaning for this call. Leave them out, or pass 0.",
                   assertions & ~allowed);
}
