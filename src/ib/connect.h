// Connecting a first queue pair or a flow, by either of two handshakes. Both survive lost messages,
// and both ends starting at once. Each end proves itself as boot/trust.h says, and an untrusted
// caller is ignored.
#pragma once

#include "boot/trust.h"
#include "ib/message.h"

// Our part of vb_peer_address.
struct vb_ib_peer_address {
    uint16_t cm_port;  // librdmacm's, on the first rail, in network order; 0 if it does not listen.
    uint8_t cm_ip[16]; // IPv6, or IPv4 mapped into it.
    struct vb_ib_ud_address rails[VB_RDMA_RAILS_MAX]; // Then zeros.
};
_Static_assert(sizeof(struct vb_ib_peer_address) <= sizeof vb_own_address.ib,
               "boot/transport_table.h has room");

// What one end thinks of the connection. It travels.
enum vb_ib_status {
    VB_IB_NO_STATUS,
    VB_IB_ACCEPTED,
    VB_IB_REFUSED,
    VB_IB_MPI_PORT_CLOSED,
    VB_IB_ONLY_DATAGRAMS
};

// Obstacles that are told apart.
VB_EXTERN const char vb_ib_no_route[], vb_ib_mpi_port_closed[];

// handshake.c

// The peer's connection, made if need be, but not connected.
struct vb_ib_connection *vb_ib_connection_of(struct vb_peer *peer);
void vb_ib_connection_free(struct vb_peer *peer);
void vb_ib_connections_close(void);

// Forgets the handshake that is under way, and its queue pair.
void vb_ib_handshake_drop(struct vb_ib_connection *connection);

// The peer has no queue pair for us. Each end decides that once, and datagrams win.
void vb_ib_handshake_take_datagrams(struct vb_ib_connection *connection);

// Whether to ignore a call that came another way than the connection's own handshake goes. If not,
// that is dropped, and the first queue pair is on `rail` now.
bool vb_ib_handshake_keeps_own_attempt(struct vb_ib_connection *connection,
                                       struct vb_ib_rail *rail);

// We could not set up our end for a peer that asked, as vb_failure() says.
VB_COLD void vb_ib_handshake_refuse(struct vb_ib_connection *connection);
// The peer could not set up its end, has no queue pair for us, or has closed the MPI port that we
// called at.
VB_COLD void vb_ib_handshake_note_refusal(struct vb_ib_connection *connection,
                                          enum vb_ib_status status);

// connect_datagram.c
bool vb_ib_datagram_open(struct vb_ib_rail *rail, struct vb_ib_ud_address *own);
void vb_ib_datagram_close(void);
void vb_ib_datagram_try(struct vb_ib_connection *connection);
void vb_ib_datagram_connect_to_self(struct vb_ib_connection *connection);

// connect_cm.c
bool vb_ib_cm_open(struct vb_ib_peer_address *own);
void vb_ib_cm_close(void);
void vb_ib_cm_try(struct vb_ib_connection *connection, const struct vb_ib_peer_address *address);

// connect.c

// Starts listening, and fills vb_own_address.ib. False with vb_failure().
bool vb_ib_connect_open(void);
void vb_ib_connect_close(void);

// The peer's connection, for use. If it is broken, that is reported. If it is not established,
// tries go on until it is, or fails, or the watchdog gives up. They begin once the peer's address
// is here.
struct vb_ib_connection *vb_ib_connect(struct vb_peer *peer);
VB_COLD void vb_ib_connect_give_up(struct vb_ib_connection *connection);

struct vb_ib_peer_address vb_ib_part_of(const struct vb_peer_address *address);

void vb_ib_address_arrived(struct vb_peer *peer);
void vb_ib_shorten_address(struct vb_peer_address *address);
enum vb_port_answer vb_ib_connect_at_port(struct vb_peer *peer,
                                          const struct vb_peer_address *address);
