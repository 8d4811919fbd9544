// Runs a schedule on a communicator.
//
// A rank that meets an error goes on through its steps with empty messages. They tell those who
// receive them of the error, so that it spreads and nobody is left waiting. For those who do
// not call at all, see coll/active.h.
#pragma once

#include "coll/active.h"
#include "coll/queues.h"
#include "coll/schedule.h"
#include "p2p/rdma_batch.h"

// A communicator's collectives are numbered in several sequences, which ranks may interleave in
// different orders.
enum vb_coll_sequence {
    // Against the standard, mpi4py starts a nonblocking call before a barrier on some ranks, and
    // after it on others.
    VB_SEQUENCE_BLOCKING,
    VB_SEQUENCE_REQUESTS,
    // Calls that a segment could serve. The short ways take no number, and after a failure only
    // some of the ranks may have a segment.
    VB_SEQUENCE_SHAREABLE,
    // The library's own. Each of the first numbers has a fixed use for the segment.
    VB_SEQUENCE_AUXILIARY,
    VB_SEQUENCES
};

#define VB_FIRST_COMPARISON 256 // Of the auxiliary numbers.

// What tells a collective's messages from all others'. Bit 0 is the engine's.
static inline uint64_t vb_coll_id(enum vb_coll_sequence sequence, uint64_t number)
{
    return (number * VB_SEQUENCES + sequence) * 2;
}

struct vb_execution {
    struct vb_schedule schedule;
    struct vb_active_coll active; // With the communicator and the id.
    struct vb_rdma_batch buffers;

    int next;      // The step to take next.
    int completed; // No message before this step is under way.
    int error;
    char *failure;
    bool is_cancelling; // The message of step `completed`.
    bool is_abandoned;  // Messages were left out: no later one would meet the right partner.
};

static inline struct vb_execution vb_execution(struct vb_comm *comm, uint64_t id)
{
    return (struct vb_execution){.schedule.spares = &vb_coll_queues_of(comm->endpoint)->spares,
                                 .active = {.comm = comm, .id = id}};
}

enum vb_exec_state {
    VB_EXEC_DONE,
    VB_EXEC_WAITING,      // For the message of step `completed`.
    VB_EXEC_NEEDS_CALLER, // The next step calls the user's operation.
};

// Readies an execution, whose schedule is built, to start or to start again.
void vb_exec_rewind(struct vb_execution *exec);

// Takes the steps that are due. Only a call from an application's thread, outside any task,
// `may_call_user`.
enum vb_exec_state vb_exec_advance(struct vb_execution *exec, bool may_call_user);

// Once it is done: its error class, with vb_failure().
int vb_exec_outcome(struct vb_execution *exec);

// Both run the schedule from start to end, and return the outcome. The second also clears it.
int vb_exec_run(struct vb_execution *exec);
int vb_exec_to_end(struct vb_execution *exec);
