// Packets: short, unmatched, reliable and in order between two peers, over whichever transport
// joins them. A peer may be this process.
#pragma once

#include "core/endpoint.h"
#include "transport/peer.h"

enum vb_packet_kind {
    // src/p2p
    VB_PACKET_EAGER = 1,
    VB_PACKET_SYNCHRONOUS,
    VB_PACKET_RTS, // Request-to-send.
    VB_PACKET_CTS, // Clear-to-send.
    VB_PACKET_DATA,
    VB_PACKET_FIN,
    VB_PACKET_CANCEL,
    VB_PACKET_CANCELLED,
    VB_PACKET_THROTTLE,
    VB_PACKET_FRAGMENT,
    VB_PACKET_BARE_FRAGMENT,
    VB_PACKET_OFFER,
    VB_PACKET_RETRACT,
    VB_PACKET_RETRACTED,
    VB_PACKET_LEADING_RTS,
    VB_PACKET_TAKING,
    VB_PACKET_NOTE,

    // The first of each other user's kinds.
    VB_PACKET_COLL = 20,
    VB_PACKET_ZERO_COPY = 24,
    VB_PACKET_COMM = 32,
    VB_PACKET_OSC = 40,
    VB_PACKET_CHECKER = 56,
    VB_PACKET_REPORT = 61,
    VB_PACKET_IO = 62,
};

// From now on, packets of that kind go to `handler`. A peer fails that sends a smaller one, or a
// kind that nobody listens for: so listen before any can be sent.
void vb_packet_listen(uint8_t kind, vb_packet_handler *handler, size_t least_size);

// A handler runs under the lock of its peer's endpoint. With this it has all locks, for which other
// kinds' packets may overtake.
void vb_packet_listen_exclusively(uint8_t kind, vb_packet_handler *handler, size_t least_size);

// With all locks. From now on `handler` gets the packets of all kinds, and passes each on.
void vb_packet_interpose(vb_packet_handler *handler);
vb_packet_handler vb_packet_pass_on;

// The same at both ends, so it also bounds the answers that we ask for.
static inline size_t vb_packet_max(struct vb_peer *peer)
{
    return peer->transport->packet_max(peer);
}

// How many of the `left` bytes of a series go in its next packet, behind a header.
static inline int64_t vb_packet_share(struct vb_peer *peer, size_t header_size, int64_t left)
{
    int64_t fits = (int64_t)(vb_packet_max(peer) - header_size);
    if (left <= fits)
        return left;
    size_t best = peer->transport->bulk_packet;
    return best ? (int64_t)(best - header_size) : fits - fits % VB_CACHE_LINE;
}

// Sends `header` followed by `data`, or queues a copy. An urgent packet wakes the peer's progress
// thread; any other may lie until the peer calls MPI. A packet to a failed peer is dropped.
void vb_packet_send(struct vb_peer *peer, uint8_t kind, const void *header, size_t header_size,
                    const void *data, size_t data_size, bool urgent);

// For bulk data, written straight into the transport's buffers as room comes. It keeps its place
// in the order of packets.
struct vb_outgoing {
    struct vb_list link;
    // Sends what it can with vb_packet_reserve() and vb_packet_commit(). True once all is sent.
    bool (*emit)(struct vb_outgoing *outgoing, struct vb_peer *peer);
    // Called once it is off the queue: all was sent, or peer->failure is set. It may free.
    void (*left)(struct vb_outgoing *outgoing, struct vb_peer *peer);
};

// `left` may run before this returns.
void vb_packet_queue(struct vb_peer *peer, struct vb_outgoing *outgoing);

// Takes back something that is queued. `left` is not called.
void vb_packet_unqueue(struct vb_peer *peer, struct vb_outgoing *outgoing);

static inline bool vb_packet_may_pass(const struct vb_peer *peer)
{
    return !(peer->blocked & (VB_BLOCKED_BY_BACKLOG | VB_BLOCKED_BY_FAILURE));
}

// Only within `emit`, or while vb_packet_may_pass(). NULL if there is no room now.
static inline void *vb_packet_reserve(struct vb_peer *peer, size_t size)
{
    struct vb_transport *transport = peer->transport;
    if (vb_unlikely(!transport->is_open) && !vb_peer_open_transport(peer))
        return NULL;
    peer->takes_short_packets = transport->send_short;
    return transport->reserve(peer, size);
}

static inline void vb_packet_commit(struct vb_peer *peer, uint8_t kind, size_t size, bool urgent)
{
    peer->transport->commit(peer, kind, size, urgent);
}

// For progress.
vb_packet_handler vb_packet_deliver;
bool vb_packet_poll_backlogs(struct vb_endpoint *endpoint);
void vb_packet_drop_backlog(struct vb_peer *peer);

// As vb_packet_send(), but ahead of whatever is queued.
void vb_packet_send_first(struct vb_peer *peer, uint8_t kind, const void *header, size_t size);
