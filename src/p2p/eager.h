// The eager protocol: a message that leaves within its call, in one packet. For several, see
// p2p/fragments.h.
#pragma once

#include "dt/cursor.h"
#include "p2p/offers.h"
#include "p2p/packet.h"
#include "shm/large.h"
#include "shm/shm.h"

// The data that shares a ring's cache line with its frame and envelope.
#define VB_ONE_LINE (VB_CACHE_LINE - VB_FRAME_SIZE - (int64_t)sizeof(struct vb_envelope))
_Static_assert(sizeof(struct vb_envelope) + VB_ONE_LINE <= VB_PACKET_SHORT, "a short packet");

// By element, its size, or 0 if it has gaps.
VB_EXTERN uint8_t vb_dense_element_sizes[VB_ELEMENT_IDS];

// Sets those, and each transport's eager limits, whenever transports have been opened.
void vb_eager_start(void);

// The short ways get the caller's unchecked arguments, and take only calls that are plainly good.
// After false, nothing was done. They start with these two.

// The size of a predefined type without gaps; else 0.
static VB_ALWAYS_INLINE uint64_t vb_short_unit(MPI_Datatype datatype)
{
    uintptr_t element = (uintptr_t)datatype - VB_ELEMENT_HANDLES;
    return vb_likely(element < VB_ELEMENT_IDS) ? vb_dense_element_sizes[element] : 0;
}

// A peer that the communicator has used before, if the buffer is an ordinary address; else NULL.
static VB_ALWAYS_INLINE struct vb_peer *vb_short_peer(const void *buffer,
                                                      const struct vb_comm *comm, int rank)
{
    return vb_likely(comm && (uintptr_t)buffer > (uintptr_t)MPI_IN_PLACE)
               ? vb_rank_table_peek(&comm->peers, rank)
               : NULL;
}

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

static inline void vb_count_sent(struct vb_peer *peer, enum vb_protocol protocol, int64_t bytes)
{
    peer->sent[protocol].messages++;
    peer->sent[protocol].bytes += bytes;
}

static VB_ALWAYS_INLINE void vb_eager_write(struct vb_envelope *packet, const struct vb_comm *comm,
                                            int tag, const char *data, int64_t size)
{
    packet->context = comm->context + VB_CHANNEL_USER;
    packet->source = comm->rank;
    packet->tag = tag;
    vb_copy_short((char *)(packet + 1), data, size);
}

// These return true if the message has left. If not, nothing was done.

// For at most VB_ONE_LINE bytes of the host's memory, on the user's channel.
static VB_ALWAYS_INLINE bool vb_eager_send_short(struct vb_peer *peer, const struct vb_comm *comm,
                                                 int tag, const char *data, int64_t size)
{
    size_t packet_size = sizeof(struct vb_envelope) + size;
    struct vb_shm_connection *connection = peer->shm;
    if (vb_unlikely(peer->blocked))
        return false;
    if (vb_likely(connection && vb_ring_has_room(&connection->out, 0))) {
        vb_count_sent(peer, VB_EAGER, size);
        struct vb_ring_place at = connection->out.at;
        vb_eager_write(vb_ring_room(&connection->out), comm, tag, data, size);
        vb_ring_publish(&connection->out, at, VB_PACKET_EAGER, packet_size, VB_CACHE_LINE);
        vb_shm_alert_reader(connection, at.ring, false);
        return true;
    }
    struct vb_transport *transport = peer->transport;
    if (!peer->takes_short_packets)
        return false;
    vb_eager_write(transport->short_packet, comm, tag, data, size);
    vb_count_sent(peer, VB_EAGER, size);
    if (vb_unlikely(!transport->send_short(peer, VB_PACKET_EAGER, packet_size)))
        vb_packet_send(peer, VB_PACKET_EAGER, peer->transport->short_packet, packet_size, NULL, 0,
                       false);
    return true;
}

// For any message within the peer's `one_packet_limit`, behind a header that starts with its
// envelope.
static VB_ALWAYS_INLINE bool vb_eager_send(struct vb_peer *peer, uint8_t kind, const void *header,
                                           size_t header_size, struct vb_cursor *data)
{
    int64_t size = data->size;
    char *packet = vb_packet_reserve(peer, header_size + size);
    if (!packet)
        return false;
    // The line that a reader polls is written last and at once, so that it changes hands only once.
    char *payload = packet + header_size;
    if (vb_likely(vb_cursor_is_plain(data))) {
        if (size > VB_ONE_LINE)
            vb_memcpy(payload + VB_ONE_LINE, data->base + VB_ONE_LINE, size - VB_ONE_LINE);
        vb_copy_short(payload, data->base, vb_min(size, VB_ONE_LINE));
    } else {
        vb_cursor_pack_shared(data, payload, size, vb_store_for(peer));
    }
    memcpy(packet, header, header_size);
    vb_count_sent(peer, VB_EAGER, size);
    vb_packet_commit(peer, kind, header_size + size, kind != VB_PACKET_EAGER);
    vb_offers_pass_over(peer, header);
    return true;
}

// For a standard send of any size, whatever state the peer is in.
static VB_ALWAYS_INLINE bool vb_eager_try(struct vb_peer *peer, struct vb_envelope envelope,
                                          struct vb_cursor *data)
{
    return !peer->blocked && data->size <= peer->transport->one_packet_limit &&
           vb_eager_send(peer, VB_PACKET_EAGER, &envelope, sizeof envelope, data);
}
