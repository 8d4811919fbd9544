// Notices a cut link or a lost host, of which no packet tells. It judges only the peer's kernel, so
// a rank that is stopped, or computes, never counts as silent.
#pragma once

#include "tcp/connection.h"

// For a connection with a stream, again and again while something waits for it. May break it.
void vb_tcp_watch_over(struct vb_tcp_connection *connection);

// How many of the bytes that were sent the peer's kernel has yet to acknowledge.
size_t vb_tcp_unacknowledged(const struct vb_tcp_connection *connection);
