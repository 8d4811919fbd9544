// Carries a sibling's packets over its main peer's connection, where the transport gives it none of
// its own. So endpoints do not multiply queue pairs, nor rings past their budget. Sending takes the
// process's lock. Whoever polls the connection leaves other threads' packets in their endpoints'
// inboxes, and those threads match them.
#pragma once

#include "transport/peer.h"

// What stands for `shared` in that endpoint's siblings.
struct vb_transport *vb_multiplexer(struct vb_transport *shared, int index);

void vb_multiplex_deliver(struct vb_peer *main, vb_wire_kind kind, const void *bytes, size_t size);

// How a transport hands up each packet.
static inline void vb_transport_deliver(vb_packet_handler *handler, struct vb_peer *from,
                                        vb_wire_kind kind, const void *bytes, size_t size)
{
    if (vb_unlikely(kind > UINT8_MAX))
        vb_multiplex_deliver(from, kind, bytes, size);
    else
        handler(from, kind, bytes, size);
}

VB_EXTERN struct vb_inbox {
    _Alignas(2 * VB_CACHE_LINE) struct vb_inbox_packet *_Atomic newest;
} vb_inboxes[VB_ENDPOINTS];

// Each needs that endpoint's lock.
static inline bool vb_inbox_is_empty(int index)
{
    return !atomic_load_explicit(&vb_inboxes[index].newest, memory_order_relaxed);
}

void vb_inbox_deliver(int index);
