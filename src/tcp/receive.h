// Reading from a connection.
#pragma once

#include "tcp/connection.h"

// Delivers some of what has arrived on one with a stream, which may end. True if there was any.
bool vb_tcp_receive(struct vb_tcp_connection *connection);

// Delivers all that has arrived, but not for ever: a failed peer may still be sending.
void vb_tcp_drain(struct vb_tcp_connection *connection);

// For the transport's row.
size_t vb_tcp_read_payload(struct vb_peer *peer, const struct iovec *list, int count);

// For the end of a handshake.
void vb_tcp_begin_stream(struct vb_tcp_connection *connection);
