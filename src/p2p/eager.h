// The eager protocol's short cuts, inline for the entry points: a message that leaves within its
// call, and one that a blocking receive takes straight from a ring.
#pragma once

#include "core/status.h"
#include "ib/ib.h"
#include "p2p/match.h"
#include "p2p/packet.h"
#include "p2p/progress.h"
#include "p2p/traffic.h"
#include "shm/shm.h"
#include "util/copy.h"

// The data that shares a ring's cache line with its frame and envelope.
#define VB_ONE_LINE (VB_CACHE_LINE - VB_FRAME_SIZE - (int64_t)sizeof(struct vb_envelope))

// By route, the largest message that goes in one packet.
VB_EXTERN int64_t vb_eager_limits[VB_ROUTE_IB + 1];

// By element, its size, or 0 if it has gaps: one load for the shortest send.
VB_EXTERN uint8_t vb_dense_element_sizes[VB_ELEMENT_IDS];

void vb_eager_start(void);

// Copies up to VB_ONE_LINE bytes with no call and no loop.
static VB_ALWAYS_INLINE void vb_copy_short(char *to, const char *from, int64_t size)
{
    if (vb_likely((uint64_t)size - 8 <= 8)) {
        memcpy(to, from, 8);
        memcpy(to + size - 8, from + size - 8, 8);
    } else if (size > 16) {
        memcpy(to, from, 16);
        if (size > 32)
            memcpy(to + 16, from + 16, 8);
        memcpy(to + size - 16, from + size - 16, 16);
    } else if (size >= 4) {
        memcpy(to, from, 4);
        memcpy(to + size - 4, from + size - 4, 4);
    } else if (size > 0) {
        to[0] = from[0];
        to[size / 2] = from[size / 2];
        to[size - 1] = from[size - 1];
    }
}

static VB_ALWAYS_INLINE void vb_copy_bytes(char *to, const char *from, int64_t size)
{
    if (vb_likely(size <= VB_ONE_LINE))
        vb_copy_short(to, from, size);
    else
        vb_memcpy(to, from, size);
}

// These return true if the message has left. If not, nothing was done.
bool vb_eager_send(struct vb_peer *peer, struct vb_envelope envelope, const char *data,
                   int64_t size);

static VB_ALWAYS_INLINE void vb_eager_write_short(void *room, const struct vb_comm *comm, int tag,
                                                  const char *data, int64_t size)
{
    struct vb_envelope *packet = room;
    packet->context = comm->context + VB_CHANNEL_USER;
    packet->source = comm->rank;
    packet->tag = tag;
    vb_copy_short((char *)(packet + 1), data, size);
}

// For at most VB_ONE_LINE bytes on the user's channel.
static VB_ALWAYS_INLINE bool vb_eager_send_short(struct vb_peer *peer, const struct vb_comm *comm,
                                                 int tag, const char *data, int64_t size)
{
    _Static_assert(sizeof(struct vb_envelope) + VB_ONE_LINE <= VB_IB_SHORT_MAX, "it fits");
    size_t packet_size = sizeof(struct vb_envelope) + size;
    struct vb_shm_link *link = peer->shm;
    if (vb_unlikely(peer->blocked))
        return false;
    if (vb_likely(link && vb_ring_has_room(&link->out, 0))) {
        struct vb_ring_place at = link->out.at;
        vb_eager_write_short(vb_ring_room(&link->out), comm, tag, data, size);
        vb_count_sent(VB_ROUTE_SHM, VB_EAGER, size);
        vb_ring_publish(&link->out, at, VB_PACKET_EAGER, packet_size, VB_CACHE_LINE);
        vb_shm_alert_reader(link, at.ring, false);
        return true;
    }
    if (peer->route != VB_ROUTE_IB || !peer->ib)
        return false;
    vb_eager_write_short(vb_ib_short.packet, comm, tag, data, size);
    vb_count_sent(VB_ROUTE_IB, VB_EAGER, size);
    if (vb_unlikely(!vb_ib_send_short(peer, VB_PACKET_EAGER, packet_size)))
        vb_packet_send(peer, VB_PACKET_EAGER, vb_ib_short.packet, packet_size, NULL, 0, false);
    return true;
}

// Spins for a short while on the peer's ring, if this receive would be the only thing to match.
// True if it got its message. If not, nothing was done.
static VB_ALWAYS_INLINE bool vb_eager_receive(struct vb_peer *peer, struct vb_envelope wanted,
                                              char *buffer, int64_t capacity, MPI_Status *status)
{
    struct vb_shm_link *link = peer->shm;
    if (!link || !link->in.at.ring || !vb_list_is_empty(&vb_posted) ||
        !vb_list_is_empty(&vb_unexpected) || (peer->blocked & VB_BLOCKED_BY_BACKLOG) ||
        atomic_load_explicit(&vb_progress_thread.wants_rearming, memory_order_relaxed))
        return false;
    vb_ib_end_burst();
    atomic_store_explicit(&vb_progress_thread.application_polled, true, memory_order_relaxed);
    struct vb_ring_place at = link->in.at;
    const struct vb_frame *frame;
    for (int spins = vb_spin_limit; !(frame = vb_ring_peek(at)); spins--)
        if (spins <= 0)
            return false;
    const struct vb_envelope *sent = (const struct vb_envelope *)(frame + 1);
    int64_t size = frame->size - (int64_t)sizeof *sent;
    if (vb_unlikely(frame->kind != VB_PACKET_EAGER || !vb_envelope_matches(&wanted, sent) ||
                    size > capacity))
        return false;
    vb_copy_bytes(buffer, (const char *)(sent + 1), size);
    vb_status_describe(status, sent->source, sent->tag, size);
    vb_shm_consume(link, sizeof *sent + size);
    return true;
}
