// Waiting for a lock in a fault-tolerant window. Waiters go by osc/records.h: they pass over a
// waiter that has failed, and give up only if a holder has.
#pragma once

#include "osc/records.h"
#include "osc/sync.h"

// It does not wait, but takes effect before our later calls on that target's sync fields.
void vb_holders_store(struct vb_target *target, uint64_t record);

// Call it before counting in, and with VB_HOLD_NONE before counting out.
static inline void vb_holders_record(struct vb_target *target, enum vb_hold hold)
{
    if (vb_unlikely(target->win->fault_tolerant))
        vb_holders_store(target, hold);
}

// For a ticket that was not served at once. After an error the record is withdrawn.
int vb_holders_await_turn(struct vb_target *target, enum vb_hold hold, uint64_t ticket);

// Waits until that target has nobody on record as holding the global lock.
int vb_holders_await_global(struct vb_target *target);
