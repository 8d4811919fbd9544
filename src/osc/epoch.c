// Which epochs may open, and the active-target ones: fence, and post-start-complete-wait.
#include "osc/epoch.h"
#include "coll/coll.h"
#include "comm/repair.h"
#include "dt/op.h"
#include "osc/explain.h"
#include "p2p/p2p.h"
#include "p2p/wait.h"
#include "util/memory.h"

#define EXPOSURE_ASSERTIONS (MPI_MODE_NOSTORE | MPI_MODE_NOPUT)
#define NO_EPOCH_EITHER_SIDE (MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED)

VB_ENDPOINT_COUNTER(signals, "osc_epoch_signals", VB_EVENTS,
                    "Barriers entered by fences, and messages sent by posts and completes.");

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
    vb_win_revoke(win, outcome); // Whatever the cause, the others must not wait for us.
    return vb_win_propagate(win, outcome);
}

int vb_win_fence(struct vb_win *win, int assertions)
{
    int error = vb_win_check_assertions(assertions, EXPOSURE_ASSERTIONS | NO_EPOCH_EITHER_SIDE |
                                                        MPI_MODE_NOCHECK);
    if (error)
        return error;
    if (win->epoch == VB_EPOCH_FENCE && win->accessed && (assertions & MPI_MODE_NOPRECEDE))
        return vb_fail(MPI_ERR_RMA_SYNC, "MPI_MODE_NOPRECEDE is asserted, but there were accesses "
                                         "since the last fence. Leave it out.");
    atomic_store_explicit(&win->accessed, false, memory_order_relaxed);
    if ((error = vb_win_check_idle(win)))
        return error;
    vb_win_tell_memcheck(win);
    win->epoch = assertions & MPI_MODE_NOSUCCEED ? 0 : VB_EPOCH_FENCE;
    if ((assertions & NO_EPOCH_EITHER_SIDE) == NO_EPOCH_EITHER_SIDE)
        return MPI_SUCCESS;
    // Between two, the barrier's message follows the writes. A third rank could overtake them.
    if (!(assertions & MPI_MODE_NOPRECEDE))
        error = vb_win_await_all(win, win->size == 2 ? VB_COMPLETE_FENCED : VB_COMPLETE_REMOTE);
    signals[win->endpoint->index].value++;
    return vb_win_barrier(win, error);
}

static void close_group(struct vb_pscw_group *side)
{
    free(side->partners);
    *side = (struct vb_pscw_group){0};
}

static int open_group(const struct vb_win *win, struct vb_pscw_group *side,
                      const struct vb_group *group)
{
    *side =
        (struct vb_pscw_group){.open = true,
                               .count = group->size,
                               .partners = vb_alloc_zeroed(group->size, sizeof *side->partners)};
    for (int index = 0; index < group->size; index++) {
        int rank = vb_group_rank_of(win->comm->group, vb_group_peer_id(group, index));
        if ((side->partners[index].rank = rank) == MPI_UNDEFINED) {
            close_group(side);
            return vb_fail(MPI_ERR_GROUP,
                           "rank %d of the group is no member of the window. Take the group from "
                           "MPI_Win_get_group.",
                           index);
        }
    }
    return MPI_SUCCESS;
}

// A partner that has failed is found by the receives, or by the wait for the accesses.
static void signal_all(const struct vb_win *win, const struct vb_pscw_group *side, int tag)
{
    for (int index = 0; index < side->count; index++)
        vb_request_free(vb_isend(NULL, 0, vb_type_byte, side->partners[index].rank, tag, win->comm,
                                 VB_CHANNEL_USER));
    signals[win->endpoint->index].value += side->count;
}

static void expect_all(const struct vb_win *win, struct vb_pscw_group *side, int tag)
{
    for (int index = 0; index < side->count; index++)
        side->partners[index].signal = vb_irecv(NULL, 0, vb_type_byte, side->partners[index].rank,
                                                tag, win->comm, VB_CHANNEL_USER);
}

static bool have_all_come(const struct vb_pscw_group *side)
{
    for (int index = 0; index < side->count; index++)
        if (!vb_request_is_done(side->partners[index].signal))
            return false;
    return true;
}

// Any member's failure ends the wait, since a live partner that met it may have given up.
static int await_signals(struct vb_win *win, const struct vb_pscw_group *side)
{
    int error = MPI_SUCCESS;
    for (int index = 0; index < side->count; index++) {
        struct vb_request *signal = side->partners[index].signal;
        VB_WAIT_UNTIL(win->endpoint, vb_request_is_done(signal) || vb_win_failed_member(win),
                      .peer = vb_win_peer(win, side->partners[index].rank),
                      .explain = vb_win_explain_epoch, .subject = win);
        if (!vb_request_is_done(signal))
            vb_p2p_interrupt(win->comm, VB_CHANNEL_USER, vb_peer_error(vb_win_failed_member(win)));
        int outcome = vb_wait(signal, MPI_STATUS_IGNORE);
        error = outcome ? outcome : error;
    }
    int failure = vb_win_failure(win); // Signals may be out of step from then on.
    return vb_win_propagate(win, failure ? failure : error);
}

int vb_win_post(struct vb_win *win, const struct vb_group *origins, int assertions)
{
    int error = vb_win_check_assertions(assertions, EXPOSURE_ASSERTIONS | MPI_MODE_NOCHECK);
    if (!error && (win->posted.open || (win->epoch == VB_EPOCH_FENCE && win->accessed)))
        error = vb_win_check_idle(win);
    if (error || (error = open_group(win, &win->posted, origins)))
        return error;
    vb_win_tell_memcheck(win);
    expect_all(win, &win->posted, VB_TAG_WIN_COMPLETE);
    if (!(assertions & MPI_MODE_NOCHECK))
        signal_all(win, &win->posted, VB_TAG_WIN_POST);
    return MPI_SUCCESS;
}

// After a failure the epoch is open all the same. The program may complete it, or leave that to
// the next call that needs it closed.
int vb_win_start(struct vb_win *win, const struct vb_group *targets, int assertions)
{
    int error = vb_win_check_assertions(assertions, MPI_MODE_NOCHECK);
    if (error || (error = vb_win_check_no_access(win)) ||
        (error = open_group(win, &win->started, targets)))
        return error;
    win->epoch = 0;
    if (!(assertions & MPI_MODE_NOCHECK)) {
        expect_all(win, &win->started, VB_TAG_WIN_POST);
        error = await_signals(win, &win->started);
    }
    for (int index = 0; index < win->started.count; index++)
        vb_target_of(win, win->started.partners[index].rank)->epoch = VB_EPOCH_START;
    win->started.failed = error;
    return error;
}

int vb_win_complete(struct vb_win *win)
{
    struct vb_pscw_group *targets = &win->started;
    if (!targets->open)
        return vb_fail(MPI_ERR_RMA_SYNC,
                       "there is no epoch to complete. Call MPI_Win_start first.");
    for (int index = 0; index < targets->count; index++)
        vb_target_of(win, targets->partners[index].rank)->epoch = 0;
    vb_win_tell_memcheck(win);
    int error = vb_win_propagate(win, vb_win_await_all(win, VB_COMPLETE_ORDERED));
    signal_all(win, targets, VB_TAG_WIN_COMPLETE);
    close_group(targets);
    int outcome = win->all_mapped ? MPI_SUCCESS : vb_win_await_all(win, VB_COMPLETE_LOCAL);
    return error ? error : vb_win_propagate(win, outcome);
}

static int refuse_wait(void)
{
    return vb_fail(MPI_ERR_RMA_SYNC, "there is no epoch to wait for. Call MPI_Win_post first.");
}

int vb_win_wait(struct vb_win *win)
{
    if (!win->posted.open)
        return refuse_wait();
    int error = await_signals(win, &win->posted);
    VB_WAIT_UNTIL(win->endpoint, error || !win->handover); // It holds the epoch's requests back.
    close_group(&win->posted);
    return error;
}

void vb_win_end_pscw(struct vb_win *win)
{
    if (win->started.open)
        vb_win_complete(win);
    if (win->posted.open)
        vb_win_wait(win);
}

int vb_win_test(struct vb_win *win, int *flag)
{
    vb_progress_or_yield(win->endpoint, NULL);
    if (!win->posted.open)
        return refuse_wait();
    *flag = (have_all_come(&win->posted) && !win->handover) || vb_win_failed_member(win);
    return *flag ? vb_win_wait(win) : MPI_SUCCESS;
}
