// Passive-target epochs.
//
// Each rank has a ticket lock for readers and writers, so lockers are served in the order they
// came. One field counts tickets and one counts releases, writers in the high half and readers in
// the low. A writer waits for all earlier tickets, a reader only for the writers among them.
// The low half carries into the high one, so only the fields' difference has a meaning.
//
// Locking all ranks that way would connect each rank to every other. But until someone wants an
// exclusive lock, shared ones exclude nobody. So MPI_Win_lock_all only takes the global lock, a
// count at rank 0. A rank's first exclusive lock disables that for good and waits for its holders
// to leave. From then on MPI_Win_lock_all takes every ticket, in order of rank.
//
// A large window can afford neither. Its global lock is a mode of osc/mode.h, as is the right to
// draw a writer's ticket, and only a failure disables it.
#include "boot/directory.h"
#include "osc/epoch.h"
#include "osc/explain.h"
#include "osc/holders.h"
#include "osc/members.h"
#include "osc/mode.h"

#define READER ((int64_t)1)
#define WRITER ((int64_t)1 << 32)
#define READERS ((uint64_t)WRITER - 1)
#define WRITERS (~READERS)

// A wrong guess that the lock is free costs a round trip, and a right one saves an atomic.
#define LONE_LOCKS_BEFORE_GUESSING 8
#define NO_WRAP_WITHIN VB_SECOND

VB_ENDPOINT_COUNTER(lock_waits, "osc_lock_waits", VB_EVENTS,
                    "Window locks that were not free at once.");

// Later readers may have come and gone, which makes the difference negative.
static bool is_served(uint64_t ticket, int64_t kind, uint64_t releases)
{
    return (int64_t)(ticket - releases) < (kind == WRITER ? READER : WRITER);
}

// With no records to go by, the job is not meant to outlive a failure, and any ends the wait.
static int await_count(struct vb_target *target, enum vb_sync_field field, uint64_t ticket,
                       int64_t kind)
{
    uint64_t seen = 0;
    int error;
    VB_SYNC_WAIT_UNTIL(target, (error = vb_sync_peek(target, field, &seen)) ||
                                   (field == VB_SYNC_RELEASES ? is_served(ticket, kind, seen)
                                                              : !(seen & READERS)) ||
                                   (error = vb_win_failure(target->win)));
    return error;
}

// The releases are read along with the ticket, unless those that we know of have long been enough,
// as they are for a rank that has the lock to itself.
static int draw_ticket(struct vb_target *target, int64_t kind, uint64_t *ticket, uint64_t *releases)
{
    if (target->win->sync_route == VB_SYNC_MAPPED)
        return vb_sync_take_ticket(target, kind, ticket, releases);
    bool guesses = target->lone_locks == LONE_LOCKS_BEFORE_GUESSING;
    int64_t start = vb_now_roughly();
    int error = guesses ? vb_sync_add(target, VB_SYNC_TICKETS, kind, ticket)
                        : vb_sync_take_ticket(target, kind, ticket, releases);
    if (error)
        return error;
    bool is_lone = vb_now_roughly() - target->releases_time < NO_WRAP_WITHIN &&
                   is_served(*ticket, kind, target->releases);
    target->lone_locks = is_lone ? target->lone_locks + !guesses : 0;
    if (guesses && is_lone)
        *releases = target->releases;
    else if (guesses)
        error = vb_sync_peek(target, VB_SYNC_RELEASES, releases);
    target->releases = *releases + kind; // Ours comes before our next ticket.
    target->releases_time = start;
    return error;
}

static int take_ticket(struct vb_target *target, int64_t kind)
{
    struct vb_win *win = target->win;
    if (vb_unlikely(target->lock_is_lost))
        return vb_win_failure(win);
    enum vb_hold hold = kind == WRITER ? VB_HOLD_EXCLUSIVE : VB_HOLD_SHARED;
    uint64_t ticket, releases = 0;
    vb_holders_record(target, hold);
    int error = draw_ticket(target, kind, &ticket, &releases);
    if (!error && !is_served(ticket, kind, releases)) {
        lock_waits[win->endpoint->index].value++;
        vb_outer_wait_begin(vb_win_explain_ticket, target);
        error = win->fault_tolerant ? vb_holders_await_turn(target, hold, ticket)
                                    : await_count(target, VB_SYNC_RELEASES, ticket, kind);
        vb_outer_wait_end();
    }
    target->lock_is_lost = error;
    target->holds_ticket = !error;
    return error ? vb_win_propagate(win, error) : MPI_SUCCESS;
}

static void give_ticket_back(struct vb_target *target, int64_t kind)
{
    vb_holders_record(target, VB_HOLD_NONE);
    vb_sync_add(target, VB_SYNC_RELEASES, kind, NULL);
    target->holds_ticket = false;
}

static int drain_global(struct vb_win *win)
{
    if (win->global_is_lost)
        return vb_win_failure(win);
    struct vb_target *first = vb_target_of(win, 0);
    uint64_t global;
    int error = vb_sync_add(first, VB_SYNC_GLOBAL_LOCK, WRITER, &global);
    win->global_is_disabled = true;
    if (!error && (global & READERS)) {
        lock_waits[win->endpoint->index].value++;
        vb_outer_wait_begin(vb_win_explain_global, win);
        error = win->fault_tolerant ? vb_holders_await_global(first)
                                    : await_count(first, VB_SYNC_GLOBAL_LOCK, 0, 0);
        vb_outer_wait_end();
    }
    if (error && win->sync_route != VB_SYNC_MAPPED && first->peer->failure) {
        vb_members_disable_global(win); // The count has gone with rank 0.
        error = MPI_SUCCESS;
    }
    win->global_is_drained = !error;
    win->global_is_lost = error;
    return vb_win_propagate(win, error);
}

// The hosts of another job are not known alike on all ranks.
static int host_of(const struct vb_win *win, int member)
{
    return vb_group_is_of_own_job(win->comm->group)
               ? vb_directory_host_index(vb_comm_peer_id(win->comm, member))
               : member;
}

// Where a member is on record while it holds the global lock. In a large window that is on another
// host, so that the record outlives the member's.
static struct vb_target *witness_of(struct vb_win *win, int member)
{
    if (!win->is_large)
        return vb_target_of(win, 0);
    int witness = (member + win->size / 2) % win->size;
    for (int left = win->size; left > 0 && host_of(win, witness) == host_of(win, member); left--)
        witness = (witness + 1) % win->size;
    return vb_target_of(win, witness);
}

// After a failure, modes no longer change. A record that has gone with its witness is passed over.
static int drain_without_modes(struct vb_win *win)
{
    win->global_is_disabled = true;
    vb_members_disable_global(win);
    const struct vb_group *failed = vb_comm_failed(win->comm);
    for (int at = 0; at < failed->size; at++, failed = vb_comm_failed(win->comm)) {
        int member = vb_group_rank_of(win->comm->group, vb_group_peer_id(failed, at));
        struct vb_target *witness = witness_of(win, member);
        int error = vb_holders_await_global(witness);
        if ((win->global_is_lost = error && !witness->peer->failure))
            return error;
    }
    win->global_is_drained = true;
    return MPI_SUCCESS;
}

static int enter_exclusive_mode(struct vb_target *target)
{
    struct vb_win *win = target->win;
    int error = vb_win_mode_enter(win, VB_WIN_MODE_EXCLUSIVE);
    target->holds_mode = !error;
    if (error && win->fault_tolerant && !win->global_is_lost)
        error = drain_without_modes(win);
    return vb_win_propagate(win, error);
}

static void leave_exclusive_mode(struct vb_target *target)
{
    if (vb_likely(!target->holds_mode))
        return;
    target->holds_mode = false;
    vb_win_mode_leave(target->win);
}

static void release_global(struct vb_win *win)
{
    if (win->fault_tolerant)
        vb_holders_store(witness_of(win, win->rank), VB_HOLD_NONE);
    if (win->is_large)
        vb_win_mode_leave(win);
    else
        vb_sync_add(vb_target_of(win, 0), VB_SYNC_GLOBAL_LOCK, -READER, NULL);
    win->holds_global = false;
}

static int enter_lock_all_mode(struct vb_win *win)
{
    int error = vb_win_mode_enter(win, VB_WIN_MODE_LOCK_ALL);
    win->holds_global = !error;
    if (error || !win->fault_tolerant)
        return error;
    if (win->global_is_disabled)
        return vb_win_failure(win)
                   ?: vb_fail(MPIX_ERR_PROC_FAILED,
                              "another rank has lost a member of the window. Free the window, and "
                              "make another among the survivors.");
    struct vb_target *witness = witness_of(win, win->rank);
    vb_holders_store(witness, VB_HOLD_GLOBAL);
    return vb_target_flush(witness, VB_COMPLETE_LOCAL);
}

static int try_global(struct vb_win *win)
{
    uint64_t global;
    win->holds_global = true; // For members that ask meanwhile.
    vb_holders_record(vb_target_of(win, 0), VB_HOLD_GLOBAL);
    int error = vb_sync_add(vb_target_of(win, 0), VB_SYNC_GLOBAL_LOCK, READER, &global);
    if (!error && (global & WRITERS)) {
        win->global_is_disabled = true;
        release_global(win);
    }
    return error;
}

static int check_locking(const struct vb_win *win, int assertions)
{
    return vb_unlikely(win->unconfirmed) ? vb_win_failure(win)
                                         : vb_win_check_assertions(assertions, MPI_MODE_NOCHECK);
}

static void count_locks(struct vb_win *win, int change)
{
    atomic_store_explicit(&win->locks, win->locks + change, memory_order_relaxed);
}

int vb_win_lock(struct vb_win *win, int rank, bool exclusive, int assertions)
{
    int error = check_locking(win, assertions);
    if (error || (!win->locks && (error = vb_win_check_no_access(win))))
        return error;
    if (rank == MPI_PROC_NULL) {
        win->null_locks++;
        return MPI_SUCCESS;
    }
    struct vb_target *target = vb_target_of(win, rank);
    if (target->epoch || target->locking)
        return vb_fail(MPI_ERR_RMA_SYNC,
                       "this process has locked rank %d already. Unlock it first; threads share "
                       "their process's locks.",
                       rank);
    if (win->epoch) // Threads with a lock already may be reading it.
        win->epoch = 0;
    count_locks(win, 1);
    target->locking = true;
    bool acquires = !(assertions & MPI_MODE_NOCHECK);
    if (acquires && exclusive && !win->global_is_drained)
        error = win->is_large ? enter_exclusive_mode(target) : drain_global(win);
    if (acquires && !error)
        error = take_ticket(target, exclusive ? WRITER : READER);
    target->locking = false;
    if (error) {
        leave_exclusive_mode(target);
        count_locks(win, -1);
        return error;
    }
    target->epoch = exclusive ? VB_EPOCH_EXCLUSIVE : VB_EPOCH_SHARED;
    return MPI_SUCCESS;
}

// An atomic takes effect after the writes before it, and a request after all earlier ones. So the
// release's answer can serve as their flush.
static bool release_flushes(const struct vb_target *target)
{
    if (target->win->sync_route == VB_SYNC_BY_NIC)
        return vb_target_has_only_ordered_puts(target);
    return target->unanswered && vb_target_has_only_packets(target) && vb_target_is_idle(target);
}

static int release_behind_puts(struct vb_target *target, int64_t kind)
{
    target->written = false;
    give_ticket_back(target, kind);
    return vb_target_flush(target, VB_COMPLETE_LOCAL);
}

static int flush_and_release(struct vb_target *target, int64_t kind)
{
    int error = vb_target_flush(target, VB_COMPLETE_REMOTE);
    if (!target->holds_ticket ||
        target->win->sync_route != VB_SYNC_MAPPED) // Else the release is one.
        atomic_thread_fence(memory_order_seq_cst);
    if (target->holds_ticket)
        give_ticket_back(target, kind);
    return error;
}

int vb_win_unlock(struct vb_win *win, int rank)
{
    if (rank == MPI_PROC_NULL) {
        win->null_locks -= win->null_locks > 0;
        return MPI_SUCCESS;
    }
    struct vb_target *target = vb_target_of(win, rank);
    if (!(target->epoch & VB_EPOCH_PASSIVE))
        return vb_fail(MPI_ERR_RMA_SYNC, "rank %d is not locked by MPI_Win_lock.%s", rank,
                       win->epoch == VB_EPOCH_LOCK_ALL ? " Call MPI_Win_unlock_all." : "");
    int64_t kind = target->epoch == VB_EPOCH_EXCLUSIVE ? WRITER : READER;
    target->epoch = 0;
    target->locking = true;
    int error = target->holds_ticket && release_flushes(target) ? release_behind_puts(target, kind)
                                                                : flush_and_release(target, kind);
    leave_exclusive_mode(target);
    target->locking = false;
    count_locks(win, -1);
    vb_win_poll(win);
    return error ? vb_win_propagate(win, error) : MPI_SUCCESS;
}

static void release_all(struct vb_win *win)
{
    if (win->holds_global)
        release_global(win);
    else
        for (struct vb_target *target = win->newest_target; target; target = target->older)
            if (target->holds_ticket)
                give_ticket_back(target, READER);
}

static int acquire_all(struct vb_win *win)
{
    int error = win->is_large             ? enter_lock_all_mode(win)
                : win->global_is_disabled ? MPI_SUCCESS
                                          : try_global(win);
    for (int rank = 0; !error && !win->holds_global && rank < win->size; rank++)
        error = take_ticket(vb_target_of(win, rank), READER);
    if (error)
        release_all(win);
    return error;
}

int vb_win_lock_all(struct vb_win *win, int assertions)
{
    int error = check_locking(win, assertions);
    if (error || (error = vb_win_check_no_access(win)))
        return error;
    win->locking_all = true;
    if (!(assertions & MPI_MODE_NOCHECK))
        error = acquire_all(win);
    win->locking_all = false;
    win->epoch = error ? 0 : VB_EPOCH_LOCK_ALL;
    return error;
}

int vb_win_unlock_all(struct vb_win *win)
{
    if (win->epoch != VB_EPOCH_LOCK_ALL)
        return vb_fail(MPI_ERR_RMA_SYNC, "the window is not locked by MPI_Win_lock_all.");
    win->epoch = 0;
    win->locking_all = true;
    int error = vb_win_await_all(win, VB_COMPLETE_REMOTE);
    release_all(win);
    win->locking_all = false;
    vb_win_poll(win);
    return error ? vb_win_propagate(win, error) : MPI_SUCCESS;
}

void vb_win_end_locks(struct vb_win *win)
{
    if (win->epoch == VB_EPOCH_LOCK_ALL)
        vb_win_unlock_all(win);
    for (struct vb_target *target = win->newest_target; target; target = target->older)
        if (target->epoch & VB_EPOCH_PASSIVE)
            vb_win_unlock(win, target->rank);
}
