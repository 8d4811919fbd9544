// Asking a window's members how they stand. It is for after a failure, when the sync fields and
// collectives that would tell no longer do. Members that have failed are passed over.
#pragma once

#include "osc/window.h"

// Whether that member counts `other` as failed.
bool vb_member_has_lost(struct vb_win *win, int member, int other);

// Hears from each member, until one is found to have failed. In a large window it only waits a
// while to be told of one.
void vb_members_check(struct vb_win *win);

// Tells each member that the global lock is disabled, and waits until it does not hold that.
void vb_members_disable_global(struct vb_win *win);

// Once our own last access has finished: waits until no member will access the window again.
void vb_members_await_freeing(struct vb_win *win);
