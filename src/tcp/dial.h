// Calling a peer: each of its addresses in turn, in rounds of growing patience.
#pragma once

#include "tcp/connection.h"

// Starts, if the peer has no socket and its address is here. Fails the peer of a broken connection.
void vb_tcp_dial(struct vb_peer *peer);

// Goes on for those that wait for a place in the budget.
void vb_tcp_dial_waiting(void);

// Hangs up on a call that is under way, and makes no more.
void vb_tcp_dial_stop(struct vb_tcp_connection *connection);

// For the transport's row.
enum vb_port_answer vb_tcp_connect_at_port(struct vb_peer *peer,
                                           const struct vb_peer_address *address);
