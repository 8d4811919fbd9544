// Whom this rank waits for, and checking that they live.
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

// What the last of those checks found, for a program that polls. With all locks.
VB_EXTERN struct vb_last_probe {
    int function;
    struct vb_peer *peer; // Its `also`.
    uint64_t messages_sent;
    int64_t quiet_since; // The first check that found so many.
} vb_last_probe;

uint64_t vb_messages_sent(void);

struct vb_report;
struct vb_request;
typedef void vb_explainer(const void *subject, struct vb_report *report);

// What a thread waits for. Any of it may be NULL.
struct vb_blocked_call {
    struct vb_peer *const *peer;
    const struct vb_request *request;
    vb_explainer *explain; // Tells a report on a hung job what those two do not.
    const void *subject;
    bool awaits_data;
};

// Each needs a lock. They go around a wait of this thread's that takes long, and a second
// beginning replaces the first.
void vb_blocked_call_begin(struct vb_blocked_call call);
void vb_blocked_call_end(void);

// The same around a wait that is made of many, which then go unrecorded.
void vb_outer_wait_begin(vb_explainer *explain, const void *subject);
void vb_outer_wait_end(void);

struct vb_waiting_thread {
    struct vb_list link;
    pid_t id;
    int function; // 0 while it does not wait.
    bool is_listed, is_in_outer_wait;
    int64_t since;
    uint64_t waits; // How many it has begun.
    struct vb_blocked_call call;
};

// All that have ever waited and still run. With all locks.
void vb_each_waiting_thread(void (*visit)(const struct vb_waiting_thread *, struct vb_report *),
                            struct vb_report *report);
