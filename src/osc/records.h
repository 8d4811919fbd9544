// Who holds a lock and who waits for it, which its counts do not tell. In a fault-tolerant window
// each member has a record at every target. They are sync fields, but for a large window: its
// targets keep only those in use, and their processors search them.
#pragma once

#include "osc/window.h"

enum vb_hold {
    VB_HOLD_NONE,
    VB_HOLD_SHARED,
    VB_HOLD_EXCLUSIVE,
    VB_HOLD_GLOBAL, // By MPI_Win_lock_all: see osc/lock.c.
};

// A record is a hold. A waiter's also has this bit, and its ticket above that.
#define VB_RECORD_WAITING 4
#define VB_RECORD_TICKET_SHIFT 3

// The members in the way of one, or -1.
struct vb_blockers {
    int32_t first_living, failed_holder;
    uint64_t first_record; // The former's.
};

static inline struct vb_blockers vb_no_blockers(uint64_t own_record)
{
    return (struct vb_blockers){-1, -1, own_record};
}

// Adds another member if its record is in the way.
void vb_blockers_consider(struct vb_blockers *blockers, const struct vb_win *win,
                          uint64_t own_record, int member, uint64_t record);

// The records at this rank of a large window.
void vb_records_set(struct vb_win *win, int member, uint64_t record);
struct vb_blockers vb_records_search(const struct vb_win *win, int member, uint64_t record);
void vb_records_clear(struct vb_win *win);
