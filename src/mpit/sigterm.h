// Notices SIGTERM, and leaves the program's handlers in force.
#pragma once

#include "util/compiler.h"

// They run in the signal's handler.
struct vb_sigterm_events {
    // The process would have died. If `must_stay`, the interrupted code would notice a return: it
    // has sent the signal itself, or a system call of its has failed with EINTR.
    void (*fatal)(bool must_stay);
    // The program's handler is about to run. It is put off for some milliseconds while this gives
    // false.
    bool (*handled)(void);
};

void vb_sigterm_start(struct vb_sigterm_events given);

// Call it now and then, since the program may set another action at any time.
void vb_sigterm_renew(void);
void vb_sigterm_stop(void);

// These two may be called from a handler.
void vb_sigterm_repeat(int64_t interval);
_Noreturn void vb_sigterm_die(void);

// Whether the program's handler has been put off since the last call of this. It comes again soon.
bool vb_sigterm_was_delayed(void);
