// What a communicator remembers between collectives. It is made on first use.
#pragma once

#include "coll/board.h"
#include "coll/engine.h"
#include "coll/plan.h"

// A board costs about as much as a hundred small collectives, so a communicator must show first
// that it is in use.
#define VB_CALLS_BEFORE_BOARD 16

struct vb_coll_state {
    struct vb_hosts *hosts; // NULL unless two levels help.
    uint64_t turns[VB_SEQUENCES];
    bool spans_jobs;
    bool checks; // Calls are compared before they run.
    bool on_one_host;
    bool may_open_board; // Not yet tried, and our host has other ranks to share one with.
    uint8_t calls_without_board;
    bool is_direct; // The board is whole, holds all ranks, and nothing needs checking first.
    struct vb_board board;
};

struct vb_coll_state *vb_coll_state_of(struct vb_comm *comm);

// The name of the next collective in that sequence.
static inline uint64_t vb_take_turn(struct vb_coll_state *state, enum vb_sequence sequence)
{
    // Calls can be compared only if they all meet.
    sequence = state->checks ? VB_SEQUENCE_BLOCKING : sequence;
    return vb_run_name(sequence, state->turns[sequence]++);
}

// Whether all of the communicator's ranks have VERBATIM_COLL_CHECK.
bool vb_coll_is_checked(const struct vb_comm *comm);

struct vb_shape vb_shape_of(struct vb_comm *comm);

// What the settings ask of this call, or VB_AUTO.
enum vb_algorithm vb_wanted_algorithm(struct vb_comm *comm, const struct vb_coll_call *call);

// Adds the call's steps to the run's schedule, by the algorithm that it returns.
enum vb_algorithm vb_run_plan(struct vb_run *run, const struct vb_coll_call *call);
