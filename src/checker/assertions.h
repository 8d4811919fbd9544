// Whether the MPI_MODE_ assertions of fences, posts and starts are true. checker/window_target.c
// judges those of locks.
#pragma once

#include "checker/call.h"
#include "checker/window_log.h"

// Around each call on a window.
void vb_assertions_enter(const struct vb_checked_call *call);
void vb_assertions_leave(const struct vb_checked_call *call);

void vb_assertions_check_at_target(const struct vb_checked_window *window,
                                   const struct vb_open_access *access);
void vb_assertions_take(struct vb_window_partner *from, enum vb_window_event event,
                        struct vb_reader *fields);
