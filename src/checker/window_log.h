// An origin logs what it does to each target, whose checker then judges it. No call that completes
// an access returns before the target has acknowledged that. So two accesses that are open together
// there were under way together, and nothing can have ordered them.
#pragma once

#include "checker/window_state.h"

enum vb_window_event {
    VB_EVENT_OF_ACCESS,
    VB_EVENT_OF_COMPLETION,
    VB_EVENT_OF_REQUEST,
    // checker/assertions.c's.
    VB_EVENT_OF_UPDATE,
    VB_EVENT_OF_FENCE,
    VB_EVENT_OF_NOCHECK_POST,
    VB_EVENT_OF_EARLY_START,
    VB_WINDOW_EVENTS
};

// Runs are logged as if the access's displacement were at this address, since they may lie below.
#define VB_LOGGED_BASE ((uintptr_t)1 << 62)

// Its fields follow in the result. The partner must be checked.
struct vb_bytes *vb_window_log(struct vb_window_partner *partner, enum vb_window_event event);

// Sends all logs, and waits until they are acknowledged.
void vb_window_logs_deliver(void);

// `take` gets each event of a log that comes.
void vb_window_logs_listen(void (*take)(struct vb_window_partner *from, enum vb_window_event event,
                                        struct vb_reader *fields));
