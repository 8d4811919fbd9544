// Whom this rank waits for: to check that they live, and to explain a hung job.
#pragma once

#include "core/endpoint.h"
#include "transport/peer.h"

// Stands for the peer of a wait that any could end.
VB_EXTERN struct vb_peer vb_any_peer;

// The MPI call (core/call.h) of the thread that last went to sleep, or 0.
VB_EXTERN _Atomic int vb_sleeping_call;

// Has the transports check on each of them, and on `also`, which may be NULL. False if another
// thread is in a long call.
bool vb_probe_awaited_peers(struct vb_peer *also);

struct vb_report;
struct vb_request;
typedef void vb_explainer(const void *subject, struct vb_report *report);

// What a thread waits for. Any of it may be NULL.
struct vb_blocked_call {
    struct vb_peer *peer;
    const struct vb_request *request;
    vb_explainer *explain; // Tells a report on a hung job what those two do not.
    const void *subject;
};

// Around a wait of this thread's that takes long. A second beginning replaces the first.
void vb_blocked_call_begin(struct vb_blocked_call call);
void vb_blocked_call_end(void);

void vb_describe_awaited(struct vb_report *report);
