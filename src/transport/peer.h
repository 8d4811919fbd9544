// The processes this one talks to. A silent peer costs one pointer.
#pragma once

#include "util/list.h"
#include "util/message.h"

enum vb_route { VB_ROUTE_SELF, VB_ROUTE_SHM, VB_ROUTE_IB };

// Bits of peer->blocked.
enum vb_block_reason {
    VB_BLOCKED_BY_BACKLOG = 1,
    VB_BLOCKED_BY_FAILURE = 2,
    VB_BLOCKED_BY_THROTTLE = 4, // The peer is over its budget for messages. Packets may still go.
};

struct vb_peer {
    // Each transport's state for this peer, made and owned by it.
    struct vb_shm_link *shm;
    struct vb_ib_link *ib;

    int id;             // In boot/directory.h.
    uint8_t route;      // enum vb_route
    uint8_t blocked;    // Why src/p2p cannot send straight away; 0 if it can.
    char *failure;      // Why the peer counts as failed, or NULL.
    bool has_finalized; // It has told its transport so, and may end without having failed.

    // The rest belongs to src/p2p.
    struct vb_list backlog;      // What waits for room in the transport.
    struct vb_list backlog_link; // Among the peers that have a backlog.
    uint16_t sleepers;           // Threads that sleep until it acts.
    bool is_closed;              // All that waited for it has been failed.
    bool throttled;              // We have told it that we are over our budget.
};

VB_EXTERN struct vb_peers {
    struct vb_peer **by_id;
    int capacity;
    int failures; // How many have failed.
} vb_peers;

VB_COLD struct vb_peer *vb_peer_make(int id);

// NULL if nothing has passed between us yet.
static inline struct vb_peer *vb_peer_if_known(int id)
{
    return vb_likely(id < vb_peers.capacity) ? vb_peers.by_id[id] : NULL;
}

// The pointer is good until exit.
static inline struct vb_peer *vb_peer_get(int id)
{
    struct vb_peer *peer = vb_peer_if_known(id);
    return vb_likely(peer) ? peer : vb_peer_make(id);
}

// By VERBATIM_TRANSPORT and the peer's host. It does not make the peer.
enum vb_route vb_route_to(int id);

enum vb_forced_transport { VB_TRANSPORT_AUTO, VB_TRANSPORT_SHM, VB_TRANSPORT_IB };
VB_EXTERN int64_t vb_forced_transport;

// Marks the peer as failed, with the cause and the remedy; the first cause stays. The next round
// of progress fails whatever waits for it.
VB_COLD void vb_peer_fail(struct vb_peer *peer, const char *format, ...) VB_PRINTF(2, 3);

// "rank 3 on node07", for messages: use as `vb_peer_text(peer).text` within one expression.
struct vb_peer_text {
    char text[128];
} vb_peer_text(const struct vb_peer *peer);

// How a transport hands up a packet. `bytes` is aligned to 8 and good only during the call. The
// receiver may send, but neither polls nor waits.
typedef void vb_packet_handler(struct vb_peer *from, uint8_t kind, const void *bytes, size_t size);
