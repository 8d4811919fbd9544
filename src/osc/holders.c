#include "osc/holders.h"
#include "osc/members.h"

// A waiter's record has this bit, and its ticket above that. Any other record counts as held.
#define KIND 3
#define WAITING 4
#define TICKET_SHIFT 3

#define ASKING_INTERVAL VB_SECOND

struct wait {
    struct vb_target *target;
    uint64_t record; // Ours.
    int64_t ask_at;

    // What the last look found in our way, or -1.
    int first_living, failed_holder;
    int error;
};

static bool conflict(uint64_t ours, uint64_t theirs)
{
    if (ours == VB_HOLD_GLOBAL || theirs == VB_HOLD_GLOBAL)
        return ours == theirs;
    return theirs && ((ours & KIND) == VB_HOLD_EXCLUSIVE || (theirs & KIND) == VB_HOLD_EXCLUSIVE);
}

static bool goes_before(uint64_t one, uint64_t other)
{
    return !(one & WAITING) || ((other & WAITING) && (int64_t)(one - other) < 0);
}

// True unless a living member is in our way.
static bool look(struct wait *wait)
{
    struct vb_win *win = wait->target->win;
    uint64_t records[VB_SYNC_AT_ONCE], first = wait->record;
    wait->first_living = wait->failed_holder = -1;
    for (int member = 0; member < win->size; member++) {
        int at = member % VB_SYNC_AT_ONCE, count = (int)vb_min(win->size - member, VB_SYNC_AT_ONCE);
        if (at == 0 &&
            (wait->error = vb_sync_read(wait->target, VB_SYNC_RECORDS + member, count, records)))
            return true;
        if (member == win->rank || !conflict(wait->record, records[at]))
            continue;
        if (vb_win_peer(win, member)->failure) {
            wait->failed_holder = records[at] & WAITING ? wait->failed_holder : member;
        } else if (goes_before(records[at], first)) {
            first = records[at];
            wait->first_living = member;
        }
    }
    return wait->first_living < 0;
}

// The launcher tells of deaths, but not of a member whose links are down.
static int check_on_first(struct wait *wait)
{
    struct vb_win *win = wait->target->win;
    if (win->sync_route == VB_SYNC_MAPPED || vb_now() < wait->ask_at)
        return MPI_SUCCESS;
    bool is_cut_off = vb_member_has_lost(win, wait->first_living, wait->target->rank);
    wait->ask_at = vb_now() + ASKING_INTERVAL;
    if (!is_cut_off)
        return MPI_SUCCESS;
    return vb_fail(MPIX_ERR_PROC_FAILED,
                   "rank %d cannot give up its lock on rank %d, which it no longer reaches. Free "
                   "the window, and make another among the ranks that are left.",
                   wait->first_living, wait->target->rank);
}

static void await_live_holders(struct wait *wait)
{
    wait->ask_at = vb_now() + ASKING_INTERVAL;
    VB_SYNC_WAIT_UNTIL(wait->target, look(wait) || (wait->error = check_on_first(wait)));
}

static int outcome(const struct wait *wait)
{
    if (wait->error || wait->failed_holder < 0)
        return wait->error;
    const struct vb_peer *holder = vb_win_peer(wait->target->win, wait->failed_holder);
    return vb_fail(MPIX_ERR_PROC_FAILED,
                   "%s has failed while it held a lock in this window, and may have left the "
                   "memory half changed: %s Free the window, and make another among the survivors.",
                   vb_peer_text(holder).text, holder->failure);
}

// Members may differ on who has failed, so one that was passed over may come for its turn too. Each
// looks again once it is on record as holding, and at least one of the two then sees the other.
int vb_holders_await_turn(struct vb_target *target, enum vb_hold hold, uint64_t ticket)
{
    struct wait wait = {.target = target};
    do {
        wait.record = ticket << TICKET_SHIFT | WAITING | hold;
        vb_sync_store(target, VB_SYNC_RECORDS + target->win->rank, wait.record);
        await_live_holders(&wait);
        if (wait.error || wait.failed_holder >= 0)
            break;
        vb_holders_record(target, wait.record = hold);
    } while (!look(&wait));
    if (!wait.error && wait.failed_holder < 0)
        return MPI_SUCCESS;
    vb_holders_record(target, VB_HOLD_NONE);
    vb_sync_add(target, VB_SYNC_RELEASES, 0, NULL); // Its completion covers the store.
    return outcome(&wait);
}

int vb_holders_await_global(struct vb_target *first)
{
    struct wait wait = {.target = first, .record = VB_HOLD_GLOBAL};
    await_live_holders(&wait);
    return outcome(&wait);
}
