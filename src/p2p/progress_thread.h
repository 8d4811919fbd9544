// The helper thread, which makes progress while the application computes or sleeps.
#pragma once

#include "util/compiler.h"
#include <stdatomic.h>

// Each does nothing if it has been done. False with vb_failure().
bool vb_progress_thread_start(void);
void vb_progress_thread_stop(void);

// What passes between the helper and an application thread that makes progress.
VB_EXTERN struct vb_progress_thread {
    bool holds_lock;
    _Atomic bool application_polled;
    _Atomic bool
        wants_rearming; // It cannot get the lock, so the holder is to call the next function.
} vb_progress_thread;

// True if anything happened.
VB_COLD bool vb_rearm_transports(void);
