// Learns when pages leave an address: a registration would go on moving the old ones, silently.
#pragma once

#include "util/compiler.h"

typedef void vb_ib_unmap_handler(uintptr_t start, uintptr_t end);

// Starts a thread. False with vb_failure().
bool vb_ib_unmap_start(void);
// Ends the thread and all watching.
void vb_ib_unmap_stop(void);

// Only after settling.
// False if changes to these pages could go unnoticed. A madvise() of memory that is watched already
// is reported before it acts, so one that is under way now may never be heard of again.
bool vb_ib_unmap_watch(uintptr_t start, uintptr_t end);

// Readable while there are ranges to collect.
int vb_ib_unmap_descriptor(void);

// Hands over each range that has lost its pages since the last call.
void vb_ib_unmap_collect(vb_ib_unmap_handler *handle);

// The same, and makes sure that none is missing. False if that cannot be known now. It asks the
// kernel only if the application has had several threads.
bool vb_ib_unmap_settle(vb_ib_unmap_handler *handle);
