// Learns when pages leave an address: a registration would go on moving the old ones, silently.
#pragma once

#include "util/compiler.h"

typedef void vb_ib_unmap_handler(uintptr_t start, uintptr_t end);

// Starts a thread. The handler gets each range that has lost its pages, soon and under the lock. It
// may be NULL if nothing is to be watched. False with vb_failure().
bool vb_ib_unmap_start(vb_ib_unmap_handler *handler);
// Ends the thread and all watching.
void vb_ib_unmap_stop(void);

// Only after settling.
// False if changes to these pages could go unnoticed. A madvise() of memory that is watched already
// is reported before it acts, so one that is under way now may never be heard of again.
bool vb_ib_unmap_watch(uintptr_t start, uintptr_t end);

// Hands over all such ranges now. False if some may be missing. It asks the kernel only if the
// application has had several threads.
bool vb_ib_unmap_settle(void);
