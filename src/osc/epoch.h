// Opening and closing epochs.
#pragma once

#include "osc/flush.h"

// The barrier of a fence or a free, after waiting for the accesses, whose outcome is `error`.
int vb_win_barrier(struct vb_win *win, int error);

// MPI_ERR_RMA_SYNC unless a new access epoch may open, or the window may be freed.
int vb_win_check_no_access(struct vb_win *win);
int vb_win_check_idle(struct vb_win *win);

// MPI_ERR_ASSERT if `assertions` holds anything but the `allowed` ones.
int vb_win_check_assertions(int assertions, int allowed);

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
