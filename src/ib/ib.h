// The verbs transport. Each file calls only those before it:
//
//   adapter ports   presence, subnet, port, pairing, choice, rail
//   registration    mappings, intercept, unmap, cache, pin
//   queue pairs     ud, connection, buffers, budget, events, work, chain, queue_pair
//   flows           flow, datagrams
//   messages        message, stripe, promotion, operation, emulation, receive, finalize
//   connecting      handshake, connect_datagram, connect_cm, connect
//   progress        send, rdma, responder, watchdog, ib
//
// This is what the last row gives to ib.c, most of it for transport/transport.h.
#pragma once

#include "ib/message.h"

VB_EXTERN struct vb_transport vb_ib_transport;

// send.c
VB_EXTERN struct vb_ib_short {
    struct vb_ib_header header;
    _Alignas(8) char packet[VB_PACKET_SHORT];
} vb_ib_short;

bool vb_ib_send_short(struct vb_peer *peer, vb_wire_kind kind, uint32_t size);
void *vb_ib_reserve(struct vb_peer *peer, size_t size);
void vb_ib_commit(struct vb_peer *peer, vb_wire_kind kind, size_t size, bool urgent);
void vb_ib_gather(struct vb_peer *peer);
void vb_ib_end_burst(void);
void vb_ib_bursts_reset(void);
// Posts held packets, and owed credits if they are due. False if that found no room.
bool vb_ib_packets_post(struct vb_ib_connection *connection);

// rdma.c
VB_EXTERN uint64_t vb_ib_atomics; // The counter.
// Posts queued operations. True once none is left.
bool vb_ib_operations_post(struct vb_ib_connection *connection);

// responder.c. True once no response is owed.
bool vb_ib_responses_post(struct vb_ib_datagram_end *end);

// watchdog.c
void vb_ib_probe(struct vb_peer *peer);
void vb_ib_watchdog_tick(struct vb_timer *timer);
