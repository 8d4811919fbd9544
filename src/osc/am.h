// Requests to a target's processor, and its replies. Each packet stands alone, so a target keeps no
// state for its origins. It serves them in order, on its progress thread if it is outside MPI.
#pragma once

#include "osc/attachments.h"
#include "p2p/packet.h"

#define VB_PACKET_OSC_REQUEST VB_PACKET_OSC
#define VB_PACKET_OSC_REPLY (VB_PACKET_OSC + 1)

// The largest packet, whatever the transport would take, as both ends build theirs on the stack.
#define VB_AM_MAX (16 * VB_KIB)

enum vb_am_type {
    VB_AM_RUN,     // An access of `bytes` at `address`. The operand follows.
    VB_AM_BLOCKS,  // The same, with `layout_size` bytes of struct iovec before the operand.
    VB_AM_PROGRAM, // The same with a datatype's program, run at `address` from `position`.
    VB_AM_ACK,     // Only asks for a reply.
    VB_AM_ADD,     // Adds `position` to word number `address`, and fetches it.
    VB_AM_STORE,   // Stores `position` in that word.
    VB_AM_READ,    // Fetches `size` words, from that one on.
    VB_AM_FIND,    // Fetches the struct vb_am_region around `address`.
    VB_AM_STATE,   // Fetches a word with a sum of the below, which is 0 if there is no window.
    VB_AM_DISABLE_GLOBAL, // The same, once it has noted that the gate of osc/lock.c is shut.
};

enum vb_member_state {
    VB_STATE_HAS_WINDOW = 1,
    VB_STATE_MAY_ACCESS = 2,
    VB_STATE_HOLDS_GLOBAL = 4,
    VB_STATE_HAS_LOST = 8, // It counts member number `address` as failed.
};

struct vb_am_request {
    uint64_t window; // Its context.
    uint64_t serial; // The operation that the reply is for; 0 for no reply.
    uint64_t address;
    int64_t position; // Of the data in the whole access.
    int64_t size;     // Of the whole access.
    int32_t rank;     // The target's.
    uint16_t bytes, layout_size;
    uint8_t type, op, element;
};

// The fetched bytes follow. A refusal comes even if no reply was asked for.
struct vb_am_reply {
    uint64_t window, serial;
    int64_t position;
    int32_t rank;
    bool refused;
};

struct vb_am_region {
    uint64_t version;
    struct vb_attachment attachment; // Empty if there is none.
};

_Static_assert(sizeof(struct vb_am_request) == 56 && sizeof(struct vb_am_reply) == 32,
               "what follows a header is aligned to 8, and a reply fits where its request did");
