// Agreements and announcements among the living members of a communicator, whoever fails and
// whenever. They run on packets alone, so they go on after their caller has returned and freed the
// communicator.
#pragma once

#include "core/comm.h"

// Those of an intercommunicator are the low group and then the high one. A new reference.
struct vb_group *vb_comm_members(struct vb_comm *comm);

struct vb_decision {
    uint64_t context;       // New.
    int32_t flags[2];       // The AND of the low or only group's flags, and of the high group's.
    int32_t unacknowledged; // Whether some member had not acknowledged one of the failures.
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

// Spreads a context's one announcement, whose size is a multiple of 4: if any member that has it
// survives, all survivors get it. Any number of them may start it, each only once.
void vb_announce(uint64_t context, struct vb_group *members, const void *bytes, size_t size);

// Hears of an announcement that this process is not spreading. It must call vb_announce() with it,
// unless it has done so before.
typedef void vb_announcement_handler(struct vb_peer *from, uint64_t context, const void *bytes,
                                     size_t size);
void vb_listen_for_announcements(vb_announcement_handler *handler);

// Waits until all have the announcements that this process has. That needs no call of theirs.
void vb_announcements_settle(void);

// Before exit: waits until no member can need a decision or an announcement from this process.
void vb_consensus_settle(void);
