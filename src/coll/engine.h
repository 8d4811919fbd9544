// Runs a schedule on a communicator.
//
// A rank that meets an error goes on through its steps with empty messages. They tell those who
// receive them of the error, so that it spreads and nobody is left waiting. For those who do
// not call at all, see coll/attendance.h.
#pragma once

#include "coll/attendance.h"
#include "coll/plan.h"
#include "coll/schedule.h"
#include "core/comm.h"
#include "p2p/rdma_batch.h"

// A communicator's collectives take turns in several sequences, which ranks may interleave in
// different orders.
enum vb_sequence {
    // Against the standard, mpi4py starts a nonblocking call before a barrier on some ranks, and
    // after it on others.
    VB_SEQUENCE_BLOCKING,
    VB_SEQUENCE_REQUESTS,
    // Calls that a board could serve. On a board they take no turn, and after a failure only some
    // of the ranks may have one.
    VB_SEQUENCE_SHAREABLE,
    VB_SEQUENCE_BOARD, // The board's own: each of its few turns has a fixed use.
    VB_SEQUENCES
};

// What tells a collective's messages from all others'. Bit 0 is the engine's.
static inline uint64_t vb_run_name(enum vb_sequence sequence, uint64_t turn)
{
    return (turn * VB_SEQUENCES + sequence) * 2;
}

struct vb_run {
    struct vb_schedule schedule;
    struct vb_attendance attendance; // With the communicator and the name.
    struct vb_board *board;          // For host steps.
    struct vb_rdma_batch buffers;

    int next;    // The step to take next.
    int settled; // No message before this step is under way.
    int error;
    char *failure;
    bool is_cancelling; // The message of step `settled`.
    bool is_abandoned;  // A message was cancelled: no later one would meet the right partner.
};

enum vb_run_state {
    VB_RUN_DONE,
    VB_RUN_WAITING,
    VB_RUN_NEEDS_CALLER, // The next step calls the user's operation.
};

// Readies a run, whose schedule is built, to start or to start again.
void vb_run_rewind(struct vb_run *run);

// Takes the steps that are due. Only a call from an application's thread, outside any task,
// `may_call_user`.
enum vb_run_state vb_run_advance(struct vb_run *run, bool may_call_user);

// The message that a waiting run needs next.
static inline struct vb_request *vb_run_awaited(const struct vb_run *run)
{
    return run->schedule.steps[run->settled].request;
}

// Of a run that is done: its error class, with vb_failure().
int vb_run_outcome(struct vb_run *run);

// Runs the schedule from start to end, clears it, and returns the outcome.
int vb_run_to_end(struct vb_run *run);
