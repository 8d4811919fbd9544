// Active-target epochs: fence, and post-start-complete-wait.
#include "osc/epoch.h"
#include "p2p/p2p.h"
#include "p2p/wait.h"
#include "util/memory.h"

#define EXPOSURE_ASSERTIONS (MPI_MODE_NOSTORE | MPI_MODE_NOPUT)
#define NO_EPOCH_EITHER_SIDE (MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED)

enum { TAG_POST, TAG_COMPLETE };

static uint64_t signals;
VB_COUNTER(signals, "osc_epoch_signals", VB_EVENTS,
           "Barriers entered by fences, and messages sent by posts and completes.");

int vb_win_fence(struct vb_win *win, int assertions)
{
    int error = vb_win_check_assertions(assertions, EXPOSURE_ASSERTIONS | NO_EPOCH_EITHER_SIDE |
                                                        MPI_MODE_NOCHECK);
    if (error)
        return error;
    if (win->epoch == VB_EPOCH_FENCE && win->accessed && (assertions & MPI_MODE_NOPRECEDE))
        return vb_fail(MPI_ERR_RMA_SYNC, "MPI_MODE_NOPRECEDE is asserted, but there were accesses "
                                         "since the last fence. Leave it out.");
    win->accessed = false;
    if ((error = vb_win_check_idle(win)))
        return error;
    win->epoch = assertions & MPI_MODE_NOSUCCEED ? 0 : VB_EPOCH_FENCE;
    if ((assertions & NO_EPOCH_EITHER_SIDE) == NO_EPOCH_EITHER_SIDE)
        return MPI_SUCCESS;
    if (!(assertions & MPI_MODE_NOPRECEDE))
        error = vb_win_await_all(win, VB_COMPLETE_REMOTE);
    signals++;
    return vb_win_barrier(win, error);
}

static int open_partners(const struct vb_win *win, struct vb_pscw_group *partners,
                         const struct vb_group *group)
{
    int *ranks = vb_alloc_zeroed(group->size, sizeof *ranks);
    for (int index = 0; index < group->size; index++) {
        ranks[index] = vb_group_rank_of(win->comm->group, vb_group_peer_id(group, index));
        if (ranks[index] == MPI_UNDEFINED) {
            free(ranks);
            return vb_fail(MPI_ERR_GROUP,
                           "rank %d of the group is no member of the window. Take the group from "
                           "MPI_Win_get_group.",
                           index);
        }
    }
    *partners = (struct vb_pscw_group){.open = true,
                                       .count = group->size,
                                       .ranks = ranks,
                                       .signals = vb_alloc_zeroed(group->size, sizeof(void *))};
    return MPI_SUCCESS;
}

static void close_partners(struct vb_pscw_group *partners)
{
    free(partners->ranks);
    free(partners->signals);
    *partners = (struct vb_pscw_group){0};
}

// A partner that has failed is found by the receives, or by the wait for the accesses.
static void signal_all(const struct vb_win *win, const struct vb_pscw_group *partners, int tag)
{
    for (int index = 0; index < partners->count; index++)
        vb_request_free(vb_isend(NULL, 0, vb_type_byte, partners->ranks[index], tag, win->comm,
                                 VB_CHANNEL_USER));
    signals += partners->count;
}

static void expect_all(const struct vb_win *win, struct vb_pscw_group *partners, int tag)
{
    for (int index = 0; index < partners->count; index++)
        partners->signals[index] = vb_irecv(NULL, 0, vb_type_byte, partners->ranks[index], tag,
                                            win->comm, VB_CHANNEL_USER);
}

static bool have_all_come(const struct vb_pscw_group *partners)
{
    for (int index = 0; index < partners->count; index++)
        if (!vb_request_is_done(partners->signals[index]))
            return false;
    return true;
}

// Any member's failure ends the wait, since a live partner that met it may have given up.
static int await_all(struct vb_win *win, const struct vb_pscw_group *partners)
{
    int error = MPI_SUCCESS;
    for (int index = 0; index < partners->count; index++) {
        struct vb_request *signal = partners->signals[index];
        VB_WAIT_UNTIL(&vb_main_endpoint, vb_request_is_done(signal) || vb_win_failed_member(win),
                      .peer = vb_win_peer(win, partners->ranks[index]));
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
    if (error || (error = open_partners(win, &win->posted, origins)))
        return error;
    expect_all(win, &win->posted, TAG_COMPLETE);
    if (!(assertions & MPI_MODE_NOCHECK))
        signal_all(win, &win->posted, TAG_POST);
    return MPI_SUCCESS;
}

// After a failure the epoch is open all the same. The program may complete it, or leave that to
// the next call that needs it closed.
int vb_win_start(struct vb_win *win, const struct vb_group *targets, int assertions)
{
    int error = vb_win_check_assertions(assertions, MPI_MODE_NOCHECK);
    if (error || (error = vb_win_check_no_access(win)) ||
        (error = open_partners(win, &win->started, targets)))
        return error;
    win->epoch = 0;
    if (!(assertions & MPI_MODE_NOCHECK)) {
        expect_all(win, &win->started, TAG_POST);
        error = await_all(win, &win->started);
    }
    for (int index = 0; index < win->started.count; index++)
        win->targets[win->started.ranks[index]].epoch = VB_EPOCH_START;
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
        win->targets[targets->ranks[index]].epoch = 0;
    int error = vb_win_propagate(win, vb_win_await_all(win, VB_COMPLETE_ORDERED));
    signal_all(win, targets, TAG_COMPLETE);
    close_partners(targets);
    return error;
}

static int refuse_wait(void)
{
    return vb_fail(MPI_ERR_RMA_SYNC, "there is no epoch to wait for. Call MPI_Win_post first.");
}

int vb_win_wait(struct vb_win *win)
{
    if (!win->posted.open)
        return refuse_wait();
    int error = await_all(win, &win->posted);
    close_partners(&win->posted);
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
    vb_progress_or_yield(&vb_main_endpoint, NULL);
    if (!win->posted.open)
        return refuse_wait();
    *flag = have_all_come(&win->posted) || vb_win_failed_member(win);
    return *flag ? vb_win_wait(win) : MPI_SUCCESS;
}
