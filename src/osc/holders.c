#include "osc/holders.h"
#include "osc/members.h"
#include "p2p/p2p.h"

#define ASKING_INTERVAL VB_SECOND

struct wait {
    struct vb_target *target;
    uint64_t record; // Ours.
    int64_t ask_at;
    struct vb_blockers blockers; // At the last look.
    int error;
};

void vb_holders_store(struct vb_target *target, uint64_t record)
{
    struct vb_win *win = target->win;
    if (!vb_win_has_sparse_records(win))
        vb_sync_store(target, VB_SYNC_RECORDS + win->rank, record);
    else if (target->rank == win->rank)
        vb_records_set(win, win->rank, record);
    else
        vb_operation_release(vb_am_ask(target, VB_AM_RECORD, win->rank, (int64_t)record, NULL, 0));
}

static int read_records(struct wait *wait)
{
    struct vb_win *win = wait->target->win;
    uint64_t records[VB_SYNC_AT_ONCE];
    for (int member = 0, error; member < win->size; member++) {
        int at = member % VB_SYNC_AT_ONCE, count = (int)vb_min(win->size - member, VB_SYNC_AT_ONCE);
        if (at == 0 &&
            (error = vb_sync_read(wait->target, VB_SYNC_RECORDS + member, count, records)))
            return error;
        if (member != win->rank)
            vb_blockers_consider(&wait->blockers, win, wait->record, member, records[at]);
    }
    return MPI_SUCCESS;
}

static int have_records_searched(struct wait *wait)
{
    struct vb_target *target = wait->target;
    struct vb_blockers *found = &wait->blockers;
    int error = vb_operation_finish(vb_am_ask(target, VB_AM_SEARCH, target->win->rank,
                                              (int64_t)wait->record, found, sizeof *found));
    if (error || vb_max(found->first_living, found->failed_holder) < target->win->size)
        return error;
    vb_peer_reject(target->peer, "a lock's holder that is no member of the window");
    return vb_peer_error(target->peer);
}

// True unless a living member is in our way.
static bool look(struct wait *wait)
{
    wait->blockers = vb_no_blockers(wait->record);
    wait->error = vb_win_has_sparse_records(wait->target->win) ? have_records_searched(wait)
                                                               : read_records(wait);
    return wait->error || wait->blockers.first_living < 0;
}

// The launcher tells of deaths, but not of a member whose links are down.
static int check_on_first(struct wait *wait)
{
    struct vb_win *win = wait->target->win;
    if (win->sync_route == VB_SYNC_MAPPED || vb_now() < wait->ask_at)
        return MPI_SUCCESS;
    bool is_cut_off = vb_member_has_lost(win, wait->blockers.first_living, wait->target->rank);
    wait->ask_at = vb_now() + ASKING_INTERVAL;
    if (!is_cut_off)
        return MPI_SUCCESS;
    return vb_fail(MPIX_ERR_PROC_FAILED,
                   "rank %d cannot give up its lock on rank %d, which it no longer reaches. Free "
                   "the window, and make another among the ranks that are left.",
                   wait->blockers.first_living, wait->target->rank);
}

static void await_live_holders(struct wait *wait)
{
    wait->ask_at = vb_now() + ASKING_INTERVAL;
    VB_SYNC_WAIT_UNTIL(wait->target, look(wait) || (wait->error = check_on_first(wait)));
}

static int outcome(const struct wait *wait)
{
    if (wait->error || wait->blockers.failed_holder < 0)
        return wait->error;
    const struct vb_peer *holder = vb_win_peer(wait->target->win, wait->blockers.failed_holder);
    return vb_fail(MPIX_ERR_PROC_FAILED,
                   "%s has failed while it held a lock in this window, and may have left the "
                   "memory half changed: %s Free the window, and make another among the survivors.",
                   vb_peer_text(holder).text, holder->failure ?: "the lock's rank has lost it.");
}

// Members may differ on who has failed, so one that was passed over may come for its turn too. Each
// looks again once it is on record as holding, and at least one of the two then sees the other.
int vb_holders_await_turn(struct vb_target *target, enum vb_hold hold, uint64_t ticket)
{
    struct wait wait = {.target = target};
    do {
        wait.record = ticket << VB_RECORD_TICKET_SHIFT | VB_RECORD_WAITING | hold;
        vb_holders_store(target, wait.record);
        await_live_holders(&wait);
        if (wait.error || wait.blockers.failed_holder >= 0)
            break;
        vb_holders_record(target, wait.record = hold);
    } while (!look(&wait));
    if (!wait.error && wait.blockers.failed_holder < 0)
        return MPI_SUCCESS;
    vb_holders_record(target, VB_HOLD_NONE);
    vb_sync_add(target, VB_SYNC_RELEASES, 0, NULL); // Its completion covers the store.
    return outcome(&wait);
}

int vb_holders_await_global(struct vb_target *target)
{
    struct wait wait = {.target = target, .record = VB_HOLD_GLOBAL};
    await_live_holders(&wait);
    return outcome(&wait);
}
