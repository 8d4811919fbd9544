// What a communicator remembers between collectives. It is made on first use.
#pragma once

#include "coll/engine.h"
#include "coll/plan.h"
#include "coll/shared.h"

// A segment costs about as much as a hundred small collectives, so a communicator must show first
// that it is in use.
#define VB_CALLS_BEFORE_BOARD 16

struct vb_coll_state {
    struct vb_hosts *hosts; // NULL unless two levels help.
    uint64_t next_numbers[VB_SEQUENCES];
    bool spans_jobs;
    bool checks; // Calls are compared before they run.
    bool on_one_host;
    bool may_open_segment; // Not yet tried, and our host has other ranks to share one with.
    uint8_t calls_without_segment;
    bool is_ready; // The segment is whole, holds all ranks, and nothing needs checking first.
    struct vb_shared_coll shared;
};

struct vb_coll_state *vb_coll_state_of(struct vb_comm *comm);

// The id of the next collective in that sequence.
static inline uint64_t vb_next_coll_id(struct vb_coll_state *state, enum vb_sequence sequence)
{
    // Calls can be compared only if they all meet.
    sequence = state->checks ? VB_SEQUENCE_BLOCKING : sequence;
    return vb_coll_id(sequence, state->next_numbers[sequence]++);
}

// Whether all of the communicator's ranks have VERBATIM_COLL_CHECK.
bool vb_coll_is_checked(const struct vb_comm *comm);

struct vb_comm_layout vb_comm_layout_of(struct vb_comm *comm);

// What the settings ask of this call, or VB_AUTO.
enum vb_algorithm vb_wanted_algorithm(struct vb_comm *comm, const struct vb_coll_call *call);

// Adds the call's steps to the execution's schedule, by the algorithm that it returns.
enum vb_algorithm vb_exec_plan(struct vb_execution *exec, const struct vb_coll_call *call);
