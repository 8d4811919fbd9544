// Opening and closing epochs, and finishing the accesses within them.
#pragma once

#include "osc/window.h"

enum vb_completion_level {
    VB_COMPLETE_LOCAL,   // Our buffers are free, and what we fetched has come.
    VB_COMPLETE_ORDERED, // Also, the target has seen everything when it gets our next message.
    VB_COMPLETE_REMOTE,  // Everything is visible at the target.
};

// Waits for the accesses so far, whatever the epoch. It fails if the target has.
int vb_win_await_all(struct vb_win *win, enum vb_completion_level level);

// The same for one target, but for the memory fence that stores need.
int vb_win_await_target(struct vb_win *win, int rank, enum vb_completion_level level);

// The barrier of a fence or a free, after waiting for the accesses, whose outcome is `error`.
int vb_win_barrier(struct vb_win *win, int error);

// MPI_ERR_RMA_SYNC unless a new access epoch may open, or the window may be freed.
int vb_win_check_no_access(struct vb_win *win);
int vb_win_check_idle(struct vb_win *win);

// MPI_ERR_ASSERT if `assertions` holds anything but the `allowed` ones.
int vb_win_check_assertions(int assertions, int allowed);

// osc/active.c
int vb_win_fence(struct vb_win *win, int assertions);
int vb_win_post(struct vb_win *win, const struct vb_group *origins, int assertions);
int vb_win_start(struct vb_win *win, const struct vb_group *targets, int assertions);
int vb_win_complete(struct vb_win *win);
int vb_win_wait(struct vb_win *win);
int vb_win_test(struct vb_win *win, int *flag);

// osc/lock.c
int vb_win_lock(struct vb_win *win, int rank, bool exclusive, int assertions);
int vb_win_unlock(struct vb_win *win, int rank);
int vb_win_lock_all(struct vb_win *win, int assertions);
int vb_win_unlock_all(struct vb_win *win);

// For freeing after a failure: they end whatever epochs of their kind are open.
void vb_win_end_pscw(struct vb_win *win);
void vb_win_end_locks(struct vb_win *win);

int vb_win_flush_all(struct vb_win *win, enum vb_completion_level level);
int vb_win_flush_general(struct vb_win *win, int rank, enum vb_completion_level level);

// A program may spin on flushes or on MPI_Win_sync, and the progress thread then never gets in.
void vb_win_poll(struct vb_win *win);

static inline int vb_win_flush(struct vb_win *win, int rank, enum vb_completion_level level)
{
    if (vb_unlikely(rank < 0 || win->targets[rank].pending ||
                    !((win->epoch | win->targets[rank].epoch) & VB_EPOCH_PASSIVE) ||
                    --win->until_poll <= 0))
        return vb_win_flush_general(win, rank, level);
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
