// Packets between the processes of one host. Each direction of a pair that talks has a ring, which
// its writer makes on first use and hands to the reader.
#pragma once

#include "shm/bypass.h"
#include "shm/ring.h"
#include "shm/segment.h"
#include "transport/peer.h"
#include "util/watch.h"
#include <sys/types.h>

struct vb_shm_link {
    struct vb_ring_writer out;
    struct vb_ring_reader in;
    struct vb_peer *peer;
    enum { VB_HAS_ROOM, VB_MAY_LACK_ROOM, VB_STALLED } room;
    size_t packet_max; // 0 until asked for.
    pid_t cma_pid;     // 0 until tried, -1 if refused.

    uint64_t listened_until; // Tells whether we have polled or received since looking for room.

    // See polling.h.
    bool is_polled;
    uint64_t reviewed_position;
    struct vb_segment doorbell; // The peer's.
    uint64_t doorbell_bit;

    struct vb_segment spool; // The peer's, once it has sent a large message.
    bool was_offered_spool;
    struct vb_bypass bypass;
};

VB_EXTERN struct vb_transport vb_shm_transport;

// Fills vb_own_address.shm. False with vb_failure().
bool vb_shm_open(vb_packet_handler *receive);

struct vb_shm_link *vb_shm_link(struct vb_peer *peer);

// The largest packet that our rings take; and that both ours and the peer's do.
size_t vb_shm_own_packet_max(void);
size_t vb_shm_packet_max(struct vb_peer *peer);

// Room for one packet, or NULL until the reader has made some, or if the peer has just failed.
// A writer learns of freed room only as long as it also listens.
void *vb_shm_reserve(struct vb_peer *peer, size_t size);

// Ends the sleep of a peer on this host, whatever its route. It needs no ring.
void vb_shm_wake_peer(struct vb_peer *peer);

// Bits of a ring's reader_wake.
#define VB_SHM_ANY_REASON (VB_WAKE_URGENT | VB_WAKE_ALWAYS | VB_RING_WANTS_DOORBELL)
_Static_assert(VB_SHM_ANY_REASON == VB_WAKE_URGENT + VB_WAKE_ALWAYS + VB_RING_WANTS_DOORBELL,
               "each has a bit of its own");

// Each does what the other side has asked for: the first, only as far as it is among `reasons`.
VB_COLD void vb_shm_wake_reader(struct vb_shm_link *link, uint32_t reasons);
VB_COLD void vb_shm_wake_writer(struct vb_shm_link *link);

static inline void vb_shm_alert_reader(struct vb_shm_link *link, struct vb_ring *ring, bool urgent)
{
    // Without the fence we may miss a reader that is just falling asleep. Only one that waits for
    // urgent packets alone sleeps with no time limit.
    if (urgent)
        atomic_thread_fence(memory_order_seq_cst);
    uint32_t reasons = urgent ? VB_SHM_ANY_REASON : VB_SHM_ANY_REASON & ~VB_WAKE_URGENT;
    if (vb_unlikely(atomic_load_explicit(&ring->reader_wake, memory_order_relaxed) & reasons))
        vb_shm_wake_reader(link, reasons);
}

static inline void vb_shm_commit(struct vb_shm_link *link, uint8_t kind, size_t size, bool urgent)
{
    vb_ring_publish(&link->out, link->out.at, kind, size, vb_ring_span(size));
    vb_shm_alert_reader(link, link->out.at.ring, urgent);
}

// After a packet from vb_ring_peek(link->in.at) has been used.
static inline void vb_shm_consume(struct vb_shm_link *link, size_t size)
{
    if (vb_unlikely(vb_ring_consume(&link->in, size)) &&
        atomic_load_explicit(&link->in.at.ring->writer_wake, memory_order_relaxed))
        vb_shm_wake_writer(link);
}

// Whether the peer sleeps or computes with work pending, so that its helper thread serves it.
static inline bool vb_shm_is_away(const struct vb_peer *peer)
{
    const struct vb_ring *ring = peer->shm ? peer->shm->out.at.ring : NULL;
    return ring &&
           (atomic_load_explicit(&ring->reader_wake, memory_order_relaxed) & VB_WAKE_ALWAYS);
}

// True if anything happened.
bool vb_shm_poll(void);

// Delivers all that a failed peer left in its ring, and unmaps what the two shared.
void vb_shm_part_from(struct vb_peer *peer);

// Poll again before sleeping.
void vb_shm_arm(enum vb_wake wake);

// Fails the peer if its process is gone.
void vb_shm_probe(struct vb_peer *peer);

// Whether all that was sent would reach its reader even if this process ended now.
bool vb_shm_is_drained(void);
