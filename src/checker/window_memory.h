// The memory that windows expose: it must lie within an allocation, and outlast them.
#pragma once

#include "checker/call.h"
#include "checker/window_state.h"

// After the call that has made the window, or attached memory to it.
void vb_window_memory_expose(struct vb_checked_window *window, const struct vb_checked_call *call);
void vb_window_memory_detach(struct vb_checked_window *window, const void *base);

// Before MPI_Win_free, whose callbacks may free the memory; and after it.
void vb_window_memory_withdraw(struct vb_checked_window *window);
void vb_window_memory_forget(const struct vb_checked_window *window, const struct vb_site *site);

// What has been freed since the last call.
void vb_window_memory_report_freed(const struct vb_site *next_call);

// Of the start of this rank's part. False if that may not be readable, or may be changed other
// than through this window or by this rank.
bool vb_window_memory_checksum(const struct vb_checked_window *window, uint64_t *checksum);
