// Whether a live rank that we wait for will come. Once a member of a communicator has failed, the
// others may have stopped calling its collectives, and no length of time tells that from being
// slow.
//
// So a rank that knows of a failed member asks the one that it waits for. That one answers as soon
// as it is not within the same collective, behind all that it sent while it was. No rank finishes a
// barrier before all have entered it, so one that the failed rank finished succeeds everywhere.
//
// Not all may know of the failure, so a rank that leaves out messages warns its partners. They then
// ask too.
#pragma once

#include "core/comm.h"
#include "transport/peer.h"

// A collective that this rank is within.
struct vb_active_coll {
    struct vb_comm *comm;
    uint64_t id; // Equal on all ranks, and of no other collective on the communicator.
    // Optional: vb_is_absent() may have a new answer. It is called from progress.
    void (*recheck)(struct vb_active_coll *active);

    struct vb_list link;
    struct vb_list queries; // Of those who wait for it to end; set up once it is indexed.
    struct vb_peer *asked;  // The last whom we asked, or NULL.
    bool is_open, is_indexed, has_answer;
};

void vb_active_begin(struct vb_active_coll *active);

// It may have ended already.
void vb_active_end(struct vb_active_coll *active);

VB_COLD void vb_active_warn(const struct vb_active_coll *active, struct vb_peer *partner);
VB_COLD bool vb_ask_if_absent(struct vb_active_coll *active, struct vb_peer *peer);

VB_EXTERN _Atomic bool vb_has_been_warned;

static inline bool vb_knows_of_failures(void)
{
    return vb_peers.failures || vb_has_been_warned;
}

// True once a member has failed and the peer is known not to be within the collective.
static inline bool vb_is_absent(struct vb_active_coll *active, struct vb_peer *peer)
{
    return vb_unlikely(vb_knows_of_failures()) && vb_ask_if_absent(active, peer);
}
