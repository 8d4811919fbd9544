#include "osc/flush.h"
#include "osc/am.h"
#include "p2p/p2p.h"
#include "p2p/wait.h"

void vb_win_poll(struct vb_win *win)
{
    if (--win->until_poll > 0)
        return;
    win->until_poll = win->poll_period;
    vb_win_tell_memcheck(win);
    vb_progress_or_yield(win->endpoint, NULL);
}

bool vb_target_has_only_ordered_puts(const struct vb_target *target)
{
    if (!target->written || target->unanswered || target->shortcut.fetches.pending ||
        !vb_rdma_writes_precede_packets(target->peer))
        return false;
    VB_LIST_EACH (link, &target->operations)
        if (VB_CONTAINER(link, struct vb_operation, link)->kind != VB_OPERATION_PUT)
            return false;
    return true;
}

// A fence that must wait for a put to leave loses nothing by flushing it.
static bool message_covers_writes(const struct vb_target *target, enum vb_completion_level level)
{
    return (level == VB_COMPLETE_ORDERED ||
            (level == VB_COMPLETE_FENCED && vb_target_is_idle(target))) &&
           vb_rdma_writes_precede_packets(target->peer);
}

// Starts what makes earlier operations visible at the target.
static void start_flush(struct vb_target *target, enum vb_completion_level level)
{
    if (level == VB_COMPLETE_LOCAL)
        return;
    if (target->written && message_covers_writes(target, level)) {
        target->overtakable |= level == VB_COMPLETE_FENCED;
    } else if (target->written) {
        target->written = false;
        struct vb_operation *operation = vb_operation_new(target);
        vb_rdma_flush(target->peer, &operation->completion);
        vb_operation_release(operation);
    }
    // Packets keep their order.
    bool is_covered = level == VB_COMPLETE_ORDERED ||
                      (level == VB_COMPLETE_FENCED && vb_target_has_only_packets(target));
    if (target->unanswered && !is_covered)
        vb_operation_release(vb_am_ask(target, VB_AM_ACK, 0, 0, NULL, 0));
}

static void await_accesses(struct vb_target *target, enum vb_completion_level level)
{
    uint64_t fetches = target->shortcut.fetches_started; // Other threads may go on adding.
    if (level != VB_COMPLETE_ORDERED || !vb_target_has_only_ordered_puts(target))
        vb_target_await(target, 0);
    VB_WAIT_UNTIL(target->win->endpoint, vb_rdma_has_fetched(&target->shortcut, fetches),
                  .peer = target->peer, .awaits_data = true);
}

static int finish_flush(struct vb_target *target, enum vb_completion_level level)
{
    // A wait would end the burst, and deferred requests could not leave with the message.
    if (level < VB_COMPLETE_ORDERED || !vb_target_is_idle(target))
        await_accesses(target, level);
    bool refused = target->refused;
    target->refused = false;
    return vb_target_outcome(target, refused);
}

int vb_target_flush(struct vb_target *target, enum vb_completion_level level)
{
    if (target->win->all_mapped && vb_likely(!target->peer->failure))
        return MPI_SUCCESS;
    start_flush(target, level);
    return finish_flush(target, level);
}

int vb_win_await_all(struct vb_win *win, enum vb_completion_level level)
{
    atomic_thread_fence(memory_order_seq_cst);
    int error = MPI_SUCCESS;
    if (!win->all_mapped) {
        for (struct vb_target *target = win->newest_target; target; target = target->older)
            start_flush(target, level);
        for (struct vb_target *target = win->newest_target; target; target = target->older) {
            int outcome = finish_flush(target, level);
            error = outcome ? outcome : error;
        }
    }
    struct vb_peer *failed = vb_win_failed_member(win);
    return failed ? vb_peer_error(failed) : error;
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
    struct vb_target *target = vb_rank_table_get(&win->targets, rank);
    if (!((win->epoch | (target ? target->epoch : 0)) & VB_EPOCH_PASSIVE))
        return refuse_flush();
    if (!target || (vb_target_is_idle(target) && !target->written && !target->unanswered))
        vb_win_poll(win);
    atomic_thread_fence(memory_order_seq_cst);
    if (!target && !vb_peers.failures)
        return MPI_SUCCESS;
    return vb_target_flush(target ? target : vb_target_of(win, rank), level);
}

int vb_win_flush_all(struct vb_win *win, enum vb_completion_level level)
{
    if (!win->locks && !win->null_locks && !(win->epoch & VB_EPOCH_LOCK_ALL))
        return refuse_flush();
    vb_win_poll(win);
    return vb_win_await_all(win, level);
}
