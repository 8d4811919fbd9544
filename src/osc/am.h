// Active messages: requests to a target's processor, and its replies. Each packet stands alone, so
// a target keeps no state for its origins. It serves them in order, on its progress thread if it is
// outside MPI.
#pragma once

#include "osc/rma.h"
#include "p2p/payload.h"

#define VB_PACKET_OSC_REQUEST VB_PACKET_OSC
#define VB_PACKET_OSC_REPLY (VB_PACKET_OSC + 1)
#define VB_PACKET_OSC_LEASE (VB_PACKET_OSC + 2) // osc/lease.h
#define VB_PACKET_OSC_MODE (VB_PACKET_OSC + 3)  // osc/mode.h

// The largest packet, whatever the transport would take, as both ends build theirs on the stack.
#define VB_AM_MAX (16 * VB_KIB)

// The most that one put or get moves where the transport has payloads. Its data comes in parts.
#define VB_AM_BULK_MAX (8 * VB_MIB)

enum vb_am_type {
    // Of `bytes` at `address`, which counts from the window's base. With a `layout_size`, a
    // datatype's program follows, which runs at `address` from its byte `value` on. Then comes the
    // operand.
    VB_AM_ACCESS,
    VB_AM_ACK,       // Only asks for a reply, which comes once all earlier ones have been served.
    VB_AM_ADD,       // Adds `value` to sync field number `address`, and fetches it.
    VB_AM_STORE,     // Stores `value` in that field.
    VB_AM_READ,      // Fetches `value` fields, from that one on.
    VB_AM_FIND,      // Fetches the struct vb_am_attachment around `address`.
    VB_AM_DESCRIBE,  // Fetches the struct vb_win_descriptor.
    VB_AM_RECORD,    // Makes `value` the record of member number `address`: see osc/records.h.
    VB_AM_SEARCH,    // Fetches the struct vb_blockers of that member, with that record.
    VB_AM_HAND_OVER, // As an ACK, but it comes only once processors own the 64-bit integers.
    VB_AM_STATE,     // Fetches 64 bits with a sum of the below, which is 0 if there is no window.
    VB_AM_DISABLE_GLOBAL, // The same, once it has noted that the global lock is disabled.
};

enum vb_member_state {
    VB_STATE_HAS_WINDOW = 1,
    VB_STATE_MAY_ACCESS = 2, // It, or one of its descendants in osc/tree.h.
    VB_STATE_HOLDS_GLOBAL = 4,
    VB_STATE_HAS_LOST = 8, // It counts member number `address` as failed.
};

struct vb_am_request {
    int64_t position; // Of the reply's data in the result; or of a put's part among its `bytes`.
    uint64_t window;  // Its context.
    uint64_t id;      // Of the operation that the reply is for; 0 for no reply.
    uint64_t address;
    int64_t value;
    uint32_t bytes : 24, type : 8;
    uint16_t layout_size;
    uint8_t op, element;
};

// The fetched bytes follow. A refusal comes even if no reply was asked for.
struct vb_am_reply {
    int64_t position;
    uint64_t window, id;
    uint32_t refused;
    uint32_t end; // The low bits of `position` once all its parts have come.
};

struct vb_am_attachment {
    uint64_t version;
    struct vb_attachment attachment; // Empty if there is none.
};

_Static_assert(sizeof(struct vb_am_request) == 48 && sizeof(struct vb_am_reply) == 32,
               "what follows a header is aligned to 8, and a reply fits where its request did");

// The most bytes that follow a header.
static inline int64_t vb_am_room(struct vb_peer *peer)
{
    return vb_min((int64_t)vb_packet_max(peer), VB_AM_MAX) - (int64_t)sizeof(struct vb_am_request);
}

static inline bool vb_am_may_be_bulk(const struct vb_peer *peer, uint8_t op)
{
    return !vb_rma_accumulates(op) && vb_peer_takes_payloads(peer);
}

// osc/am_origin.c. The first takes any access; the second gives an operation that is held, and
// whose reply goes to `answer` unless that is NULL.
void vb_rma_by_am(struct vb_rma *rma, int64_t bytes);
struct vb_operation *vb_am_ask(struct vb_target *target, enum vb_am_type type, uint64_t address,
                               int64_t value, void *answer, size_t answer_size);
vb_packet_handler vb_am_receive_reply;

// osc/am_target.c
vb_packet_handler vb_am_receive_request;

// osc/layout.c. False unless a peer's program of `size` bytes is safe to run for `bytes` of data
// from `position` on. `span` then holds all that those touch.
bool vb_layout_measure(const struct vb_program *program, int64_t size, int64_t position,
                       int64_t bytes, struct vb_span *span);
