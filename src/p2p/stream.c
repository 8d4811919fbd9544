// A rendezvous's data, packed piece by piece into packets or the spool, so that packing, moving and
// unpacking overlap.
#include "p2p/traffic.h"
#include "p2p/transfer.h"
#include "shm/spool.h"

// Small enough that the receiver starts soon, large enough that a packet's own cost is lost in it.
#define PIECE_MAX (16 * VB_KIB)

struct clear_to_send {
    uint64_t send, receive;
    int64_t position, size;
};

// Sized so that a piece starts on a cache line of a ring.
struct piece_header {
    uint64_t receive;
    uint32_t spooled_size, slot; // With a size of 0, the piece follows in the packet.
    uint64_t unused[5];
};

static uint64_t spooled_bytes, bypassing_bytes;
VB_COUNTER(spooled_bytes, "shm_spooled_bytes", VB_BYTES,
           "Data of large messages that this rank sent through its spool, and not its rings.");
VB_COUNTER(bypassing_bytes, "shm_bypass_bytes", VB_BYTES,
           "The part of shm_spooled_bytes that was stored past the cache.");

void vb_transfer_ask_for_stream(struct vb_transfer *receive)
{
    struct clear_to_send clear = {receive->partner, vb_transfer_id(receive),
                                  receive->cursor.position, receive->size};
    vb_packet_send(receive->peer, VB_PACKET_CTS, &clear, sizeof clear, NULL, 0, false);
}

static void fill_slot(struct vb_transfer *send, void *slot, int64_t size)
{
    struct vb_bypass *bypass = &send->peer->shm->bypass;
    bool is_whole = size == VB_SPOOL_PIECE;
    if (is_whole ? vb_bypass_begin(bypass) : vb_bypass_is_chosen(bypass)) {
        vb_cursor_pack_past_cache(&send->cursor, slot, size);
        bypassing_bytes += size;
    } else {
        vb_cursor_pack(&send->cursor, slot, size);
    }
    if (is_whole)
        vb_bypass_end(bypass);
    spooled_bytes += size;
}

// These two send the next piece and return its size, or 0 if there is no room.
static int64_t emit_by_spool(struct vb_transfer *send, struct vb_peer *peer)
{
    struct piece_header *header = vb_packet_reserve(peer, sizeof *header);
    uint32_t number;
    void *slot = header ? vb_spool_claim(peer, &number) : NULL;
    if (!slot)
        return 0;
    int64_t size = vb_min(VB_SPOOL_PIECE, send->size - send->cursor.position);
    fill_slot(send, slot, size);
    *header = (struct piece_header){.receive = send->partner, .spooled_size = size, .slot = number};
    vb_packet_commit(peer, VB_PACKET_DATA, sizeof *header, false);
    return size;
}

static int64_t emit_in_packet(struct vb_transfer *send, struct vb_peer *peer)
{
    int64_t fits = (int64_t)(vb_packet_max(peer) - sizeof(struct piece_header));
    int64_t piece_max = vb_min(PIECE_MAX, fits - fits % VB_CACHE_LINE);
    int64_t size = vb_min(piece_max, send->size - send->cursor.position);
    struct piece_header *header = vb_packet_reserve(peer, sizeof *header + size);
    if (!header)
        return 0;
    vb_cursor_pack(&send->cursor, header + 1, size);
    *header = (struct piece_header){.receive = send->partner};
    vb_packet_commit(peer, VB_PACKET_DATA, sizeof *header + size, false);
    return size;
}

static bool emit_pieces(struct vb_outgoing *outgoing, struct vb_peer *peer)
{
    struct vb_transfer *send = VB_CONTAINER(outgoing, struct vb_transfer, outgoing);
    while (send->cursor.position < send->size) {
        int64_t size = peer->route == VB_ROUTE_SHM ? emit_by_spool(send, peer) : 0;
        if (!size && !(size = emit_in_packet(send, peer)))
            return false;
        vb_traffic[peer->route].streamed += size;
    }
    return true;
}

static void pieces_left(struct vb_outgoing *outgoing, struct vb_peer *peer)
{
    struct vb_transfer *send = VB_CONTAINER(outgoing, struct vb_transfer, outgoing);
    send->stage = VB_STAGE_MOVING;
    vb_transfer_finish(send,
                       send->cursor.position == send->size ? MPI_SUCCESS : vb_peer_error(peer));
}

static void start_stream(VB_UNUSED struct vb_peer *from, VB_UNUSED uint8_t kind, const void *bytes,
                         VB_UNUSED size_t size)
{
    const struct clear_to_send *clear = bytes;
    struct vb_transfer *send = vb_transfer_of(clear->send);
    send->partner = clear->receive;
    send->size = clear->size;
    vb_cursor_seek(&send->cursor, clear->position);
    send->stage = VB_STAGE_STREAMING;
    send->outgoing = (struct vb_outgoing){.emit = emit_pieces, .left = pieces_left};
    vb_packet_queue(send->peer, &send->outgoing);
}
VB_PACKET_RECEIVER(VB_PACKET_CTS, start_stream);

static void take_piece(struct vb_peer *from, VB_UNUSED uint8_t kind, const void *bytes, size_t size)
{
    const struct piece_header *header = bytes;
    struct vb_transfer *receive = vb_transfer_of(header->receive);
    if (header->spooled_size) {
        vb_cursor_unpack(&receive->cursor, vb_spool_piece(from, header->slot),
                         header->spooled_size);
        vb_spool_release(from, header->slot);
    } else {
        vb_cursor_unpack(&receive->cursor, header + 1, (int64_t)(size - sizeof *header));
    }
    if (receive->cursor.position == receive->size)
        vb_transfer_finish(receive, MPI_SUCCESS);
}
VB_PACKET_RECEIVER(VB_PACKET_DATA, take_piece);
