// What a communicator remembers between collectives. It is made on first use, by when it has its
// topology.
#pragma once

#include "coll/check.h"
#include "coll/engine.h"
#include "coll/plan.h"
#include "coll/shared.h"

// A segment costs about as much as a hundred small collectives, so a communicator must show first
// that it is in use.
#define VB_CALLS_BEFORE_SEGMENT 16

struct vb_coll_state {
    struct vb_comm_layout layout;
    uint64_t next_numbers[VB_SEQUENCES];
    uint64_t comparisons;  // Those that the correctness checker has started.
    bool checks;           // Calls are compared before they run.
    bool may_open_segment; // Not yet tried, and our host has other ranks to share one with.
    uint8_t calls_without_segment;
    bool is_ready; // For the short ways: the segment holds all ranks, and no call is checked.
    struct vb_shared_coll shared;
};

VB_COLD struct vb_coll_state *vb_coll_state_new(struct vb_comm *comm);

static inline struct vb_coll_state *vb_coll_state_of(struct vb_comm *comm)
{
    return vb_likely(comm->coll) ? comm->coll : vb_coll_state_new(comm);
}

// Of its local group. It takes no communication.
static inline const struct vb_hosts *vb_comm_hosts(struct vb_comm *comm)
{
    return &vb_coll_state_of(comm)->layout.hosts;
}

// The id of the next collective in that sequence.
static inline uint64_t vb_next_coll_id(struct vb_coll_state *state, enum vb_coll_sequence sequence)
{
    // Calls can be compared only if they all meet.
    sequence = state->checks ? VB_SEQUENCE_BLOCKING : sequence;
    return vb_coll_id(sequence, state->next_numbers[sequence]++);
}

// Collective over the host's ranks, by messages. It opens on all of them or, where one lacks the
// budget or the memory, on none.
void vb_shared_open(struct vb_shared_coll *shared, struct vb_comm *comm, struct vb_team host);
void vb_shared_close(struct vb_shared_coll *shared);
