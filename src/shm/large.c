#include "shm/large.h"
#include "util/counter.h"

// How much of a slot is fetched along with its header: about what a core can have on its way.
#define PREFETCH (4 * VB_KIB)

// A bit of a slot's stamp, beside those of bypass.h: it has a whole piece of a large message.
#define WHOLE_PIECE (1U << 31)

VB_ENDPOINT_COUNTER(
    spooled_bytes, "shm_spooled_bytes", VB_BYTES,
    "Data of large messages that this rank sent through a spool, and not its rings.");
VB_ENDPOINT_COUNTER(bypassing_bytes, "shm_bypass_bytes", VB_BYTES,
                    "The part of shm_spooled_bytes that was stored past the cache.");

static char *packet_in(struct vb_spool_slot *slot, size_t header_size)
{
    return (char *)slot + offsetof(struct vb_spool_slot, data) - header_size;
}

static char *start_packet(struct vb_spooling *spooling, size_t header_size, uint32_t stamp)
{
    spooling->claim.header_size = header_size;
    spooling->claimed->stamp = stamp;
    return packet_in(spooling->claimed, header_size);
}

struct vb_piece_room vb_shm_reserve_piece(struct vb_peer *peer, size_t header_size, size_t size)
{
    struct vb_shm_connection *connection = peer->shm;
    struct vb_spooling *spooling = &connection->spooling;
    if (!vb_spool_claim_warm(connection) && !vb_spool_claim_next(connection))
        return (struct vb_piece_room){0};
    vb_prefetch_to_write(vb_ring_frame(connection->out.at));
    connection->pieces_ahead += connection->pieces_ahead < VB_SHM_PIECES_AHEAD;
    uint32_t way = vb_bypass_start_writing(&connection->out.at.ring->bypass_request, (int64_t)size,
                                           &connection->piece_started);
    spooled_bytes[peer->endpoint_index].value += size;
    bypassing_bytes[peer->endpoint_index].value += way & VB_BYPASS ? size : 0;
    return (struct vb_piece_room){
        start_packet(spooling, header_size, way | (size >= VB_BYPASS_PIECE ? WHOLE_PIECE : 0)),
        way & VB_BYPASS ? VB_STORE_PAST_CACHE : vb_store_for(peer)};
}

// A cold slot is no better than the ring, but comes back warm from a peer that sends such packets
// too. Either way each takes one that we have read, so a sender cannot run further ahead by slots.
void *vb_large_reserve(struct vb_shm_connection *connection, size_t size)
{
    size_t header_size = size % VB_CACHE_LINE / 8 * 8; // A guess, which aligns the usual data.
    if (size > header_size + VB_SPOOL_PIECE)
        return NULL;
    if (!vb_spool_claim_warm(connection)) {
        if (!connection->has_heard_large || !vb_spool_claim_next(connection))
            return NULL;
        connection->has_heard_large = false;
    }
    return start_packet(&connection->spooling, header_size, 0);
}

void vb_large_refer(struct vb_shm_connection *connection, size_t size)
{
    struct vb_spooling *spooling = &connection->spooling;
    struct vb_spool_slot *slot = spooling->claimed;
    slot->stamp = vb_bypass_end_writing(slot->stamp, connection->piece_started);
    // For TSan, which cannot see that the reader orders our writes before another thread's.
    atomic_store_explicit(&slot->is_full, true, memory_order_release);
    spooling->claim.size = size;
    spooling->claimed = NULL;
    *(struct vb_spool_reference *)vb_ring_room(&connection->out) = spooling->claim;
}

static struct vb_spool_reference reference_in(const struct vb_frame *frame)
{
    return *(const struct vb_spool_reference *)(frame + 1);
}

// Gives the slot that a frame refers to, or NULL.
static struct vb_spool_slot *prefetch_slot(const struct vb_shm_connection *connection,
                                           const struct vb_frame *frame)
{
    if (!frame || frame->size != VB_FRAME_SPOOLED)
        return NULL;
    struct vb_spool_slot *slot = vb_spool_find(&connection->spooling, reference_in(frame));
    int64_t size = vb_min(reference_in(frame).size, PREFETCH);
    for (int at = 0; slot && at <= size; at += VB_CACHE_LINE)
        __builtin_prefetch((const char *)slot + at);
    return slot;
}

static struct vb_ring_place after_reference(struct vb_ring_place at)
{
    return (struct vb_ring_place){at.ring, at.mask, at.position + VB_CACHE_LINE};
}

struct vb_large_packet vb_large_open(struct vb_shm_connection *connection)
{
    struct vb_ring_place at = connection->in.at;
    const struct vb_frame *frame = vb_ring_frame(at);
    size_t size = frame->size;
    if (size <= vb_ring_packet_max(at.mask + VB_CACHE_LINE))
        return (struct vb_large_packet){(const char *)(frame + 1), .size = size};
    struct vb_spool_reference reference = reference_in(frame);
    struct vb_spool_slot *slot = prefetch_slot(connection, frame);
    if (reference.size >= VB_BYPASS_PIECE)
        __builtin_prefetch(vb_ring_frame(after_reference(at)));
    if (!slot || !atomic_load_explicit(&slot->is_full, memory_order_acquire))
        return (struct vb_large_packet){0};
    return (struct vb_large_packet){packet_in(slot, reference.header_size),
                                    reference.size,
                                    slot,
                                    reference,
                                    slot->stamp & WHOLE_PIECE,
                                    vb_bypass_start_reading(slot->stamp)};
}

size_t vb_large_close(struct vb_shm_connection *connection, const struct vb_large_packet *packet)
{
    connection->pieces_ahead -= connection->pieces_ahead > 0;
    if (packet->is_piece) {
        vb_bypass_end_reading(&connection->bypass, packet->slot->stamp - WHOLE_PIECE,
                              (int64_t)packet->size, packet->started,
                              &connection->in.at.ring->bypass_request);
        // The next piece's start crosses while we write one of ours.
        prefetch_slot(connection, vb_ring_peek(after_reference(connection->in.at)));
    }
    if (packet->slot)
        vb_spool_free(&connection->spooling, packet->slot, packet->reference);
    else
        connection->has_heard_large = true;
    return packet->slot ? sizeof packet->reference : packet->size;
}
