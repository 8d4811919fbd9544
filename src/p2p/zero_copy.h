// The zero-copy part of a rendezvous over verbs.
#pragma once

#include "p2p/transfer.h"

#define VB_DESCRIPTION_MAX 256

// Before a send's offer leaves: writes what the receiver needs to know of the buffer, and returns
// how many bytes that is, which may be 0. The cursor is set and at the start.
size_t vb_zero_copy_describe(struct vb_transfer *send, void *description);

// A receive has matched that offer: `peer`, `partner`, `size` (above 0, and less than the send's
// if truncated) and the cursor are set. Moves the data, by its own packets from VB_PACKET_ZERO_COPY
// on, and ends with vb_transfer_finish_both() on either side, or with vb_transfer_ask_for_stream().
// A sender that hears of the match sets its stage to VB_STAGE_MOVING.
void vb_zero_copy_accept(struct vb_transfer *receive, const void *description, size_t size);

// Called as a transfer whose `rdma` is not NULL ends, in whichever way.
void vb_zero_copy_release(struct vb_transfer *transfer);
