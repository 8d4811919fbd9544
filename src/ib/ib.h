// Packets over verbs: an ordered, reliable channel to each peer, connected on first use. Whatever
// goes wrong with a peer is told to vb_peer_fail(). All calls need the library's lock.
#pragma once

#include "transport/peer.h"
#include "util/watch.h"

#define VB_IB_PACKET_MAX (8192 + 120)

// What goes before each packet on the wire.
struct vb_ib_header {
    uint32_t size;
    uint8_t kind;
    uint8_t credits;    // Given back. Only in a message's first header.
    uint8_t is_control; // The message is src/ib's own, and took no credit.
    uint8_t unused;
};
_Static_assert(sizeof(struct vb_ib_header) == 8, "packets stay aligned");

VB_EXTERN struct vb_transport vb_ib_transport;

// Chooses the ports and fills vb_own_address.ib. False with vb_failure().
bool vb_ib_open(vb_packet_handler *receive);

// The way out: vb_ib_prepare_close() and perhaps a barrier, then vb_ib_finalize(), each followed by
// polling until vb_ib_is_drained(). After that the process may end, with or without vb_ib_close().
// Peers may end first. Until closing, vb_ib_resume() goes back to normal.
void vb_ib_prepare_close(void);
void vb_ib_finalize(void);
bool vb_ib_is_drained(void);
void vb_ib_resume(void);
void vb_ib_close(void);

// A port's name has room for two rails. This keeps the first, and the one on the lowest subnet.
struct vb_peer_address;
void vb_ib_shorten_address(struct vb_peer_address *address);

// Empties the registration cache and ends its thread. Both come back when they are next needed.
void vb_ib_cache_close(void);

// For a peer that has failed: delivers what has arrived from it, and nothing afterwards.
void vb_ib_disconnect(struct vb_peer *peer);

// Room for one packet, aligned to 8, and good until the next call into src/ib. NULL while the peer
// is not connected or has no room, and once it has failed: try again after vb_ib_poll().
void *vb_ib_reserve(struct vb_peer *peer, size_t size);

// Sends the first `size` bytes of what was reserved. An urgent packet wakes its receiver, and is
// never held back to travel with others.
void vb_ib_commit(struct vb_peer *peer, uint8_t kind, size_t size, bool urgent);

// The quickest way for a packet of up to VB_PACKET_SHORT bytes that is not urgent: write it to
// vb_ib_short.packet, and call vb_ib_send_short(). False where vb_ib_reserve() would give NULL.
VB_EXTERN struct vb_ib_short {
    struct vb_ib_header header; // Not the caller's.
    _Alignas(8) char packet[VB_PACKET_SHORT];
} vb_ib_short;

bool vb_ib_send_short(struct vb_peer *peer, uint8_t kind, uint32_t size);

void vb_ib_end_burst(void);

// Until the burst ends, which the caller sees to at once, small packets to the peer share sends.
void vb_ib_gather(struct vb_peer *peer);

// Delivers packets and completions. True if anything happened.
bool vb_ib_poll(void);

// Asks for one wake-up through util/watch.h. Poll once more before sleeping, and after waking.
void vb_ib_arm(enum vb_wake wake);

// Whether there is work that goes on only by polling: held packets, RDMA operations.
bool vb_ib_is_busy(void);

// Finds out in the background whether the peer can still be reached. Call it about once a second
// for a peer that is waited for; it sends far less often.
void vb_ib_probe(struct vb_peer *peer);
