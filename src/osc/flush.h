// Finishing the accesses within an epoch.
#pragma once

#include "osc/target.h"
#include "util/memcheck.h"

enum vb_completion_level {
    VB_COMPLETE_LOCAL,  // Our buffers are free, and what we fetched has come.
    VB_COMPLETE_REMOTE, // Everything is visible at the target.
    // Everything is done at the target when it gets our next message. Puts may still be leaving, so
    // VB_COMPLETE_LOCAL must follow that.
    VB_COMPLETE_ORDERED,
    // The same, but no put is still leaving, and none of our later accesses can come before it.
    VB_COMPLETE_FENCED,
};

// Waits for the accesses so far, whatever the epoch. It fails if any member has.
int vb_win_await_all(struct vb_win *win, enum vb_completion_level level);

// The same for one target, but for the memory fence that stores need.
int vb_target_flush(struct vb_target *target, enum vb_completion_level level);

// Whether there are writes to complete, and nothing else, and our next packet or atomic follows
// them.
bool vb_target_has_only_ordered_puts(const struct vb_target *target);

// Whether all that goes to it, of any kind, does so in one order.
static inline bool vb_target_has_only_packets(const struct vb_target *target)
{
    const struct vb_transport *transport = target->peer->main->transport;
    return !target->mapped && !transport->is_local && !transport->has_rdma;
}

int vb_win_flush_all(struct vb_win *win, enum vb_completion_level level);
int vb_win_flush_general(struct vb_win *win, int rank, enum vb_completion_level level);

// Where our stores are published. A neighbour may then overwrite those of unset bytes, unseen.
static inline void vb_win_tell_memcheck(const struct vb_win *win)
{
    if (vb_unlikely(vb_under_memcheck))
        vb_memcheck_define(win->segment.base, win->segment.size);
}

// A program may spin on flushes or on MPI_Win_sync, and the progress thread then never gets in.
void vb_win_poll(struct vb_win *win);

static inline int vb_win_flush(struct vb_win *win, int rank, enum vb_completion_level level)
{
    const struct vb_target *target = vb_rank_table_peek(&win->targets, rank);
    if (vb_unlikely(win->until_poll <= 1 || !target ||
                    !((win->epoch | target->epoch) & VB_EPOCH_PASSIVE)))
        return vb_win_flush_general(win, rank, level);
    win->until_poll--;
    if (level != VB_COMPLETE_LOCAL)
        atomic_thread_fence(memory_order_seq_cst);
    return MPI_SUCCESS;
}

static inline int vb_win_sync(struct vb_win *win)
{
    vb_win_poll(win);
    atomic_thread_fence(memory_order_seq_cst);
    return MPI_SUCCESS;
}
