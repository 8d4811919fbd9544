// Packets between the processes of one host. Each direction of a pair that talks has a ring on each
// endpoint, which its writer makes on first use and hands to the reader.
#pragma once

#include "shm/connection.h"
#include "shm/datagram.h"

VB_EXTERN struct vb_transport vb_shm_transport;

// The largest packet that our rings take.
size_t vb_shm_own_packet_max(void);

// For how many endpoints the budget has a ring to every rank on this host.
int vb_shm_endpoints(void);

// Ends the sleep of a peer on this host, whatever its transport. It needs no ring.
void vb_shm_wake_peer(struct vb_peer *peer);

// Bits of a ring's reader_wake.
#define VB_SHM_ANY_REASON (VB_WAKE_URGENT | VB_WAKE_ALWAYS | VB_RING_WANTS_DOORBELL)
_Static_assert(VB_SHM_ANY_REASON == VB_WAKE_URGENT + VB_WAKE_ALWAYS + VB_RING_WANTS_DOORBELL,
               "each has a bit of its own");

// Each does what the other side has asked for: the first, only as far as it is among `reasons`.
VB_COLD void vb_shm_wake_reader(struct vb_shm_connection *connection, uint32_t reasons);
VB_COLD void vb_shm_wake_writer(struct vb_shm_connection *connection);

static inline void vb_shm_alert_reader(struct vb_shm_connection *connection, struct vb_ring *ring,
                                       bool urgent)
{
    // Without the fence we may miss a reader that is just falling asleep. Only one that waits for
    // urgent packets alone sleeps with no time limit.
    if (urgent)
        atomic_thread_fence(memory_order_seq_cst);
    uint32_t reasons = urgent ? VB_SHM_ANY_REASON : VB_SHM_ANY_REASON & ~VB_WAKE_URGENT;
    if (vb_unlikely(atomic_load_explicit(&ring->reader_wake, memory_order_relaxed) & reasons))
        vb_shm_wake_reader(connection, reasons);
}

// After a packet from vb_ring_peek(connection->in.at) has been used.
static inline void vb_shm_consume(struct vb_shm_connection *connection, size_t size)
{
    if (vb_unlikely(vb_ring_consume(&connection->in, size)) &&
        atomic_load_explicit(&connection->in.at.ring->writer_wake, memory_order_relaxed))
        vb_shm_wake_writer(connection);
}

// Whether the peer sleeps or computes with work pending, so that its progress thread serves it.
static inline bool vb_shm_is_away(const struct vb_peer *peer)
{
    const struct vb_ring *ring = peer->shm ? peer->shm->out.at.ring : NULL;
    return ring &&
           (atomic_load_explicit(&ring->reader_wake, memory_order_relaxed) & VB_WAKE_ALWAYS);
}
