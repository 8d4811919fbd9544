// Gives the two ends of a message the same id in the trace, with no word between the ranks.
//
// Messages with one communicator, sender, receiver and tag form a series, and do not overtake. So
// the nth send that is not withdrawn meets the nth receive, in the order of posting, that takes one
// of them. Each side counts, also while nothing is recorded. An end gets its number once the fate
// of all that were posted before it is known; if that of one is never known, the rest get none.
#pragma once

#include "core/call.h"

struct vb_route {
    uint64_t context;
    int receiver;    // In the job, since the parts of a split may share a context.
    int source, tag; // As in a receive, so perhaps wildcards.
};

// Where an arrow touches a call. With a time of 0, the end counts but is not drawn.
struct vb_mark {
    int64_t time;
    uint16_t thread;
};

enum vb_fate { VB_FATE_OPEN, VB_FATE_MATCHED, VB_FATE_WITHDRAWN, VB_FATE_UNKNOWN };

struct vb_arrow_end;

// In the order in which they take their places in the queues of matching.
struct vb_arrow_end *vb_arrow_post(enum vb_direction way, struct vb_route route);
void vb_arrow_mark(struct vb_arrow_end *end, struct vb_mark mark);
void vb_arrow_note_cancel(const struct vb_arrow_end *end);
// Gives it up. `status` says what a wildcard has matched; without one that is unknown.
void vb_arrow_settle(struct vb_arrow_end *end, enum vb_fate fate, const MPI_Status *status);

// Partitioned requests pair off as they are made. This gives a pair a context of its own.
uint64_t vb_arrow_pair(enum vb_direction way, struct vb_route route);

// For a snapshot: adds the ends that wait only for the program to complete their requests.
void vb_arrows_add_unfinished(void);
