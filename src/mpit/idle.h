// Why a call finds nothing to do: its partner has not come, or something else moves its data. All
// is under all locks.
#pragma once

#include "core/call.h"
#include "p2p/wait.h"

struct vb_idleness {
    enum { VB_NOT_IDLE, VB_WAITING, VB_MOVING } reason;
    const struct vb_peer *link; // Bulk data crosses the network to or from that peer; or NULL.
};

// Whether it takes a window's lock. Its traffic then only asks whether that is free.
bool vb_idle_is_locking(const struct vb_observation *call);

// `waiter` is NULL in a test.
struct vb_idleness vb_idle_judge(const struct vb_observation *call, const struct vb_waiter *waiter,
                                 int64_t now);

// Where a call tells those who wait for it in shared memory that it is there, and is not waiting
// itself. NULL unless it is a collective that takes several steps there.
_Atomic bool *vb_idle_flag_of(const struct vb_observation *call);
