// A rendezvous's data, moved by RDMA between the users' buffers.
#pragma once

#include "p2p/transfer.h"

#define VB_DESCRIPTION_MAX 256

void vb_zero_copy_listen(void);

// Before a send's RTS leaves: writes what the receiver needs to know of the buffer, and returns how
// many bytes that is, which may be 0. The cursor is at the start.
size_t vb_zero_copy_describe(struct vb_transfer *send, void *description);

// A receive has matched that RTS: `peer`, `partner` and `size` (above 0, and less than the send's
// if truncated) are set. Moves the data, or else asks for a stream.
void vb_zero_copy_accept(struct vb_transfer *receive, const void *description, size_t size);
