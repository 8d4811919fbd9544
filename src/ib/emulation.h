// RDMA to a peer that has no reliable queue pair. Requests go over the flow, and the target's
// processor does what its adapter would: in its next poll, or on its progress thread. It copies a
// write at once, and responds to the others in their order.
#pragma once

#include "ib/message.h"
#include "ib/operation.h"

// Transfers leave the rest of a flow's room to packets.
#define VB_IB_BULK_SEGMENTS (VB_IB_FLOW_WINDOW * 3 / 4)

// It travels, and a write's bytes follow it.
struct vb_ib_request {
    uint64_t address, size;
    uint64_t operand, expected;
    uint32_t key;
    uint16_t kind; // enum vb_ib_operation_kind
    uint16_t swaps;
};

struct vb_ib_response {
    struct vb_list link;
    struct vb_ib_request request; // What is left of it.
    bool has_begun;
};

// The origin's side. Sends as much of the operation as there is room for: true if that was all.
bool vb_ib_emulation_post(struct vb_ib_operation *operation, struct vb_ib_datagram_end *end);

// Both are false if the message is impossible.
bool vb_ib_emulation_take_request(struct vb_ib_datagram_end *end, const void *bytes, size_t size);
bool vb_ib_emulation_take_response(struct vb_ib_datagram_end *end, const void *bytes, size_t size);

// The region that allows the request. If there is none, the connection fails.
struct vb_ib_region *vb_ib_emulation_admit(struct vb_ib_datagram_end *end,
                                           const struct vb_ib_request *request);
void vb_ib_emulation_end_response(struct vb_ib_datagram_end *end, struct vb_ib_response *response);

// Fails our operations, and forgets the peer's.
void vb_ib_emulation_close(struct vb_ib_datagram_end *end);
