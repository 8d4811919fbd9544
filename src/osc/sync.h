// The fields of a target's sync block, by whichever route the window has for them. The first call
// on a target may wait for its keys.
#pragma once

#include "osc/am.h"
#include "p2p/wait.h"
#include "util/clock.h"

// The most that one vb_sync_read() takes: they fit in any packet.
#define VB_SYNC_AT_ONCE 128

// What VB_AM_ADD, VB_AM_STORE and VB_AM_READ mean, for whichever processor does them.
static inline void vb_sync_apply(struct vb_sync_block *sync, enum vb_am_type type, int field,
                                 int64_t value, uint64_t *fetched)
{
    if (type == VB_AM_ADD)
        *fetched = atomic_fetch_add(&sync->fields[field], value);
    else if (type == VB_AM_STORE)
        atomic_store(&sync->fields[field], value);
    else
        for (int at = 0; at < value; at++)
            fetched[at] = atomic_load(&sync->fields[field + at]);
}

// For the fields that count. With `old` NULL, vb_sync_add() does not wait.
int vb_sync_add(struct vb_target *target, enum vb_sync_field field, int64_t addend, uint64_t *old);
int vb_sync_peek(struct vb_target *target, enum vb_sync_field field, uint64_t *seen);

// Adds to the tickets and looks at the releases, in one round trip.
int vb_sync_take_ticket(struct vb_target *target, int64_t addend, uint64_t *ticket,
                        uint64_t *releases);

// For the fields that no atomic may touch. A store does not wait, but takes effect before our later
// calls on that target's fields.
void vb_sync_store(struct vb_target *target, int field, uint64_t value);
int vb_sync_read(struct vb_target *target, int first, int count, uint64_t *values);

// Between two looks at a peer, in a wait that began at `start`.
void vb_win_back_off(const struct vb_win *win, int64_t start);

void vb_sync_ask_to_be_woken(const struct vb_target *target);

// For a condition that looks at the target's fields.
#define VB_SYNC_WAIT_UNTIL(target, condition)                                                      \
    do {                                                                                           \
        if ((target)->win->sync_route == VB_SYNC_MAPPED)                                           \
            VB_WAIT_UNTIL((target)->win->endpoint, (vb_sync_ask_to_be_woken(target), (condition)), \
                          .sleepers = &(target)->sync->sleepers);                                  \
        else                                                                                       \
            for (int64_t vb_start = vb_now(); !(condition);)                                       \
                vb_win_back_off((target)->win, vb_start);                                          \
    } while (0)
