// Measures this rank's calls, and gives its figures in a form that merges with other ranks'.
#pragma once

#include "boot/wire.h"
#include "core/call.h"

// These need all locks. Each thread's calls nest, and are told of during a pause too.
void vb_stats_start(void);
void vb_stats_enter(const struct vb_observation *facts);
void vb_stats_leave(int64_t end);
void vb_stats_pause(bool pauses);

// This rank's figures so far. With all locks, from any thread; calls that are still open count up
// to now.
struct vb_bytes vb_stats_snapshot(void);

// These two need no lock. Figures merge in any order, into a bounded size; empty ones are no
// rank's.
void vb_stats_merge(struct vb_bytes *into, struct vb_reader other);
// On standard error. `ending` is NULL, or a sentence on why the job ended early.
void vb_stats_print(struct vb_reader merged, const char *ending);
