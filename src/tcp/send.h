// Writing to a connection. A system call and a segment cost far more than a copy, so packets gather
// in its buffer wherever that delays nobody.
#pragma once

#include "tcp/connection.h"

// For the transport's row, on an open connection.
void *vb_tcp_reserve(struct vb_tcp_connection *connection, size_t size);
void vb_tcp_commit(struct vb_peer *peer, vb_wire_kind kind, size_t size, bool urgent);
size_t vb_tcp_payload_room(struct vb_peer *peer, size_t wanted);
void vb_tcp_commit_payload(struct vb_peer *peer, vb_wire_kind kind, size_t size,
                           const struct iovec *list, int count);
void vb_tcp_gather(struct vb_peer *peer);
void vb_tcp_defer(struct vb_peer *peer);
void vb_tcp_end_burst(void);

// Whether any packet waits for the end of the burst.
bool vb_tcp_holds_packets(void);

// What handlers send between these two leaves together.
void vb_tcp_begin_delivery(void);
void vb_tcp_end_delivery(void);

// Writes what the socket takes.
void vb_tcp_flush(struct vb_tcp_connection *connection);

// These two do nothing unless it is open. The second tells of a change in vb_transports.phase.
void vb_tcp_notify(struct vb_tcp_connection *connection, enum vb_tcp_notice notice);
void vb_tcp_tell_phase(struct vb_tcp_connection *connection);
