// Registers whole buffers for a batch of messages, such as a collective's, whose blocks then need
// no registrations of their own.
#pragma once

#include "transport/peer.h"

// A zeroed batch is empty.
struct vb_rdma_batch {
    struct vb_rdma_part *parts;
    int count;
};

// Bytes that are in use until the batch is unpinned. `peer` is NULL unless they go by RDMA: they
// then only join their neighbours.
void vb_rdma_batch_add(struct vb_rdma_batch *batch, const void *start, int64_t size, bool is_source,
                       struct vb_peer *peer);

// Where that fails or does not pay, each message sees to its own block.
void vb_rdma_batch_pin(struct vb_rdma_batch *batch);

// Leaves it empty.
void vb_rdma_batch_unpin(struct vb_rdma_batch *batch);
