// Agreement among the living members of a communicator, whoever fails and whenever. It runs on
// packets alone, so it goes on after its caller has returned and freed the communicator.
#pragma once

#include "core/comm.h"

// Members are numbered through the low group and then the high one. A vote has the same form, with
// one member's flag and the failures that it knows of.
struct vb_decision {
    uint64_t context;       // New.
    int32_t flags[2];       // The AND of the low or only group's flags, and of the high group's.
    int32_t unacknowledged; // Whether some member had not acknowledged one of the failures.
    int32_t acknowledged;   // In a vote: how many of `failed`, from its start.
    int32_t failed_count;
    int32_t failed[];
};

// Called once, under the lock, perhaps before vb_consensus_start() returns. By then this process
// counts as failed all whom the decision does, who are `failed`.
typedef void vb_decision_receiver(void *argument, const struct vb_decision *decision,
                                  struct vb_group *failed);

// All members start a communicator's agreements in the same order.
void vb_consensus_start(struct vb_comm *comm, int flag, vb_decision_receiver *decided,
                        void *argument);

// Whom the agreement with that number is waiting for; NULL once it is forgotten.
struct vb_peer *vb_consensus_awaited(const struct vb_comm *comm, uint32_t number);

// Before exit: waits until no member can need a decision from this process.
void vb_consensus_settle(void);
