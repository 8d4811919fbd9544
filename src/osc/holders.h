// Who holds a lock and who waits for it, which its counts do not tell. In a fault-tolerant window
// each member has a record at every target, and waiters go by the records: they pass over a
// waiter that has failed, and give up only if a holder has.
#pragma once

#include "osc/sync.h"

enum vb_hold {
    VB_HOLD_NONE,
    VB_HOLD_SHARED,
    VB_HOLD_EXCLUSIVE,
    VB_HOLD_GLOBAL, // At rank 0.
};

// Call it before counting in, and with VB_HOLD_NONE before counting out.
static inline void vb_holders_record(struct vb_target *target, enum vb_hold hold)
{
    if (vb_unlikely(target->win->fault_tolerant))
        vb_sync_store(target, VB_SYNC_RECORDS + target->win->rank, hold);
}

// For a ticket that was not served at once. After an error the record is withdrawn.
int vb_holders_await_turn(struct vb_target *target, enum vb_hold hold, uint64_t ticket);

// Waits until nobody holds the global lock, which is at the window's first rank.
int vb_holders_await_global(struct vb_target *first);
