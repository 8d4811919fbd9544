// Connecting a connection's first queue pair, by either of two handshakes. Both survive lost
// messages, and both ends starting at once. Each end proves itself as boot/trust.h says, and a
// stranger is ignored.
#pragma once

#include "boot/trust.h"
#include "ib/connection.h"

// Our part of vb_peer_address.
struct vb_ib_card {
    struct vb_ib_listener listener;
    uint16_t cm_port;  // On the first rail, in network order; 0 if it does not listen.
    uint8_t cm_ip[16]; // IPv6, or IPv4 mapped into it.
    struct vb_ib_ud_address rails[VB_RDMA_RAILS_MAX]; // Then zeros.
};
_Static_assert(sizeof(struct vb_ib_card) <= sizeof vb_own_address.ib, "it fits the card");

// What one end thinks of the connection. It travels.
enum vb_ib_status { VB_IB_PENDING, VB_IB_ACCEPTED, VB_IB_REFUSED, VB_IB_MPI_PORT_CLOSED };

// Starts listening, and fills vb_own_address.ib. False with vb_failure().
bool vb_ib_connect_open(void);
void vb_ib_connect_close(void);

// The peer's. False with vb_failure().
bool vb_ib_address_of(const struct vb_ib_link *connection, struct vb_ib_card *address);

// Tries until the connection is ready, or has failed, or the watchdog gives up.
void vb_ib_connect(struct vb_ib_link *connection);
VB_COLD void vb_ib_connect_give_up(struct vb_ib_link *connection);

// Calls a process at one of its ports, whose name holds `peer address`, unless there is a
// connection already. Call it until there is an answer, or the peer has failed.
enum vb_ib_status vb_ib_connect_at_port(struct vb_peer *peer,
                                        const struct vb_peer_address *address);

// The obstacle when the kernel finds no way to the peer's address.
VB_EXTERN const char vb_ib_no_route[];

// Whether to ignore a call that came another way than the connection's own handshake goes. If not,
// that is dropped, and the first queue pair is on `rail` now.
bool vb_ib_connect_keeps_own_way(struct vb_ib_link *connection, struct vb_ib_rail *rail);

// We could not set up our end for a peer that asked, as vb_failure() says.
VB_COLD void vb_ib_connect_refuse(struct vb_ib_link *connection);
// The peer could not set up its end, or has closed the port that we called at.
VB_COLD void vb_ib_connect_note_refusal(struct vb_ib_link *connection, enum vb_ib_status status);

// The handshake by datagrams.
bool vb_ib_datagram_open(struct vb_ib_rail *rail, struct vb_ib_ud_address *own);
void vb_ib_datagram_close(void);
void vb_ib_datagram_try(struct vb_ib_link *connection);

// The handshake by librdmacm.
bool vb_ib_cm_open(struct vb_ib_card *own);
void vb_ib_cm_close(void);
void vb_ib_cm_try(struct vb_ib_link *connection, const struct vb_ib_card *address);
void vb_ib_cm_drop(struct vb_ib_link *connection);
