// Why a call finds nothing to do: its partner has not come, or something else moves its data. All
// is under all locks.
#pragma once

#include "core/call.h"
#include "p2p/wait.h"

// What that depends on. It is taken as the call begins, since its owner may not outlast it.
struct vb_idle_call {
    bool takes_lock; // A window's. Its traffic only asks whether that is free.
    bool is_of_file;
    const struct vb_shared_coll *shared; // For a collective of several steps there; else NULL.
};

struct vb_idleness {
    enum { VB_NOT_IDLE, VB_WAITING, VB_MOVING } reason;
    const struct vb_peer *link; // Bulk data crosses the network to or from that peer; or NULL.
};

struct vb_idle_call vb_idle_call_of(const struct vb_observation *facts);

// `waiter` is NULL in a test.
struct vb_idleness vb_idle_judge(const struct vb_idle_call *call, const struct vb_waiter *waiter,
                                 int64_t now);

// Tells those who wait for the call in shared memory whether it is there, and not waiting itself.
void vb_idle_tell_neighbours(const struct vb_idle_call *call, bool is_moving);
