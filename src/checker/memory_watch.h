// Notes when memory that MPI still uses is freed. Any thread may call these.
#pragma once

#include "util/intervals.h"

// It must not move while it is on.
struct vb_memory_watch {
    struct vb_interval range;
    uint64_t serial;
    bool is_on;
    _Atomic bool is_freed;
    uintptr_t freed_at; // The site of the first call that freed it, or 0. Read `is_freed` first.
};

// Of the heap's blocks, only that of the first byte counts: others can lie only in a datatype's
// gaps. An empty range is never freed.
void vb_memory_watch_begin(struct vb_memory_watch *watch, const void *start, size_t size);

// It keeps what was noted. The watch may have ended already, or be zeroed.
void vb_memory_watch_end(struct vb_memory_watch *watch);

// How many have been told of a freeing so far.
uint64_t vb_memory_watches_freed(void);

// The rest is for those who see memory being freed.

void vb_memory_watches_start(void);
bool vb_memory_watches_exist(void);
uint64_t vb_memory_watches_begun(void);

// False if no watch starts in the range. It takes no lock.
bool vb_memory_may_be_watched(uintptr_t start, uintptr_t end);

// Tells the watches on any of the range, but for those that start before `earliest`. `begun` is
// vb_memory_watches_begun() from before the freeing: later watches are on the memory's next use.
// True if there were any.
bool vb_memory_note_freed(uintptr_t earliest, uintptr_t start, uintptr_t end, uint64_t begun,
                          uintptr_t site);
