// A target's checker: it keeps the accesses that origins have logged, and reports their conflicts.
#pragma once

#include "checker/window_log.h"

void vb_window_target_take(struct vb_window_partner *from, enum vb_window_event event,
                           struct vb_reader *fields);

// Our own call has ended that epoch of checker/access_set.h.
void vb_window_target_end_epoch(struct vb_checked_window *window, int64_t epoch);

// Forgets all.
void vb_window_target_clear(struct vb_checked_window *window);
