// Packets: short, unmatched, reliable and in order between two peers, over whichever transport
// joins them. A peer may be this process.
#pragma once

#include "transport/peer.h"

enum vb_packet_kind {
    // src/p2p
    VB_PACKET_EAGER = 1,
    VB_PACKET_SYNCHRONOUS,
    VB_PACKET_RTS,
    VB_PACKET_CTS,
    VB_PACKET_DATA,
    VB_PACKET_FIN,
    VB_PACKET_CANCEL,
    VB_PACKET_CANCELLED,
    VB_PACKET_THROTTLE,

    // The first of each other user's kinds.
    VB_PACKET_COLL = 15,
    VB_PACKET_ZERO_COPY = 16,
    VB_PACKET_COMM = 32,
    VB_PACKET_OSC = 40,
    VB_PACKET_IO = 62,
    VB_PACKET_KINDS = 64,
};

// Registers a kind's receiver when the library is loaded, so that no packet comes too early.
#define VB_PACKET_RECEIVER(kind, function)                                                         \
    __attribute__((constructor)) static void register_##kind(void)                                 \
    {                                                                                              \
        vb_packet_receivers[kind] = function;                                                      \
    }                                                                                              \
    _Static_assert((int)(kind) < VB_PACKET_KINDS, "packet kind out of range")

VB_EXTERN vb_packet_handler *vb_packet_receivers[VB_PACKET_KINDS];

// Every transport takes a packet this large.
#define VB_PACKET_SMALL 2048

// The same at both ends, so it also bounds the answers that we ask for.
size_t vb_packet_max(struct vb_peer *peer);

// Sends `header` followed by `data`, or queues a copy. An urgent packet wakes the peer's helper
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
void *vb_packet_reserve(struct vb_peer *peer, size_t size);
void vb_packet_commit(struct vb_peer *peer, uint8_t kind, size_t size, bool urgent);

// For progress.
vb_packet_handler vb_packet_deliver;
bool vb_packet_poll(void);
bool vb_packet_has_backlog(void);
void vb_packet_drop_backlog(struct vb_peer *peer);
void vb_packet_each_backlogged(void (*visit)(struct vb_peer *peer, void *context), void *context);

// As vb_packet_send(), but ahead of whatever is queued.
void vb_packet_send_first(struct vb_peer *peer, uint8_t kind, const void *header, size_t size);
