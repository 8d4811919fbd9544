// The library's own registered memory: bounce buffers for what it sends or fetches, and buffers for
// what it receives.
#pragma once

#include "ib/connection.h"

#define VB_IB_MESSAGE_MAX (8192 + 128) // What each buffer holds.
_Static_assert(VB_IB_MESSAGE_MAX % VB_CACHE_LINE == 0, "buffers start on a cache line");

// A receive's id is its buffer's address, plus its block.
#define VB_IB_BLOCK_MASK ((uint64_t)VB_CACHE_LINE - 1)

// For a message, or for RDMA on memory that is not pinned.
struct vb_ib_bounce {
    _Alignas(VB_CACHE_LINE) char bytes[VB_IB_MESSAGE_MAX];
    struct vb_ib_bounce *next;
};

static inline struct vb_ib_bounce *vb_ib_bounce_take(void)
{
    struct vb_ib_bounce *buffer = vb_ib.free_buffers;
    vb_ib.free_buffers = buffer->next;
    return buffer;
}

static inline void vb_ib_bounce_give(struct vb_ib_bounce *buffer)
{
    buffer->next = vb_ib.free_buffers;
    vb_ib.free_buffers = buffer;
}

// These three return false with vb_failure(). The second gives a rail buffers for sending and
// receiving, unless it has them. The third is for a first queue pair that has just been made.
bool vb_ib_buffers_open(void);
bool vb_ib_buffers_provide(struct vb_ib_rail *rail);
bool vb_ib_receives_attach(struct vb_ib_connection *connection);
void vb_ib_buffers_close(void);

// The credits that each peer starts with.
int vb_ib_receives_window(const struct vb_ib_rail *rail);

// For each connection, where the device has no shared receive queue.
#define VB_IB_OWN_WINDOW 16 // Half may be owed, and a short burst should need none back.
// Control messages take no credit: two of credits, two for striping, a notice of leaving, and the
// one being read. Any more are repeated by the adapter.
#define VB_IB_OWN_BUFFERS (VB_IB_OWN_WINDOW + 6)

// These two return an error number. `connection` matters only if there is no shared queue.
int vb_ib_receives_post(const struct vb_ib_receives *receives,
                        const struct vb_ib_connection *connection, const uint64_t *ids, int count);
int vb_ib_receives_ask_for_low_event(struct vb_ib_receives *receives);

// For that event. If no more can be pinned, those that it has will do.
void vb_ib_receives_grow(struct vb_ib_rail *rail);
