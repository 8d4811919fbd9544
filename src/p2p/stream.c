#include "p2p/stream.h"
#include "p2p/payload.h"
#include "shm/spool.h"

struct clear_to_send {
    uint64_t send, receive;
    int64_t position, size;
};

// Sized so that a piece starts on a cache line of a ring.
struct piece_header {
    int64_t position;
    uint64_t receive;
    uint32_t spooled_size, slot; // With a size of 0, the piece follows in the packet.
    uint64_t unused[4];
};

VB_ENDPOINT_COUNTER(
    spooled_bytes, "shm_spooled_bytes", VB_BYTES,
    "Data of large messages that this rank sent through its spool, and not its rings.");
VB_ENDPOINT_COUNTER(bypassing_bytes, "shm_bypass_bytes", VB_BYTES,
                    "The part of shm_spooled_bytes that was stored past the cache.");

void vb_stream_ask(struct vb_transfer *receive)
{
    struct clear_to_send cts = {receive->partner, receive->id, receive->cursor.position,
                                receive->size};
    vb_packet_send(receive->peer, VB_PACKET_CTS, &cts, sizeof cts, NULL, 0, false);
}

static void fill_slot(struct vb_transfer *send, struct vb_peer *peer, void *slot, int64_t size)
{
    struct vb_bypass *bypass = &peer->shm->bypass;
    bool is_whole = size == VB_SPOOL_PIECE;
    if (is_whole ? vb_bypass_begin(bypass) : vb_bypass_is_chosen(bypass)) {
        vb_cursor_pack_past_cache(&send->cursor, slot, size);
        bypassing_bytes[peer->endpoint_index].value += size;
    } else {
        vb_cursor_pack(&send->cursor, slot, size);
    }
    if (is_whole)
        vb_bypass_end(bypass);
    spooled_bytes[peer->endpoint_index].value += size;
}

// These two send the next piece and return its size, or 0 if there is no room.
static int64_t emit_by_spool(struct vb_transfer *send, struct vb_peer *peer)
{
    struct piece_header *header = vb_packet_reserve(peer, sizeof *header);
    uint32_t number;
    void *slot = header ? vb_spool_reserve(peer, &number) : NULL;
    if (!slot)
        return 0;
    int64_t size = vb_min(VB_SPOOL_PIECE, send->size - send->cursor.position);
    int64_t position = send->cursor.position;
    fill_slot(send, peer, slot, size);
    vb_spool_filled(number);
    *header = (struct piece_header){position, send->partner, size, .slot = number};
    vb_packet_commit(peer, VB_PACKET_DATA, sizeof *header, false);
    return size;
}

static int64_t emit_in_packet(struct vb_transfer *send, struct vb_peer *peer)
{
    struct piece_header header = {send->cursor.position, .receive = send->partner};
    int64_t left = send->size - send->cursor.position;
    // In a ring, small enough that the receiver starts soon.
    return vb_payload_send(
        peer, (struct vb_payload_header){VB_PACKET_DATA, &header, .size = sizeof header},
        &send->cursor, vb_peer_takes_payloads(peer) ? left : vb_min(VB_SPOOL_PIECE, left));
}

static bool is_packed(const struct vb_transfer *send)
{
    return !vb_payload_goes_straight(send->peer, &send->cursor, send->size);
}

static bool emit_piece(struct vb_transfer *send)
{
    struct vb_peer *peer = send->peer;
    int64_t size = vb_peer_shares_memory(peer) ? emit_by_spool(send, peer) : 0;
    if (!size)
        size = emit_in_packet(send, peer);
    if (is_packed(send))
        peer->sent[VB_PACKED].bytes += size;
    return size > 0;
}

static bool emit_pieces(struct vb_outgoing *outgoing, VB_UNUSED struct vb_peer *peer)
{
    return vb_transfer_emit_all(VB_CONTAINER(outgoing, struct vb_transfer, outgoing), emit_piece);
}

static void pieces_left(struct vb_outgoing *outgoing, struct vb_peer *peer)
{
    struct vb_transfer *send = VB_CONTAINER(outgoing, struct vb_transfer, outgoing);
    send->stage = VB_STAGE_MOVING;
    vb_transfer_finish(send,
                       send->cursor.position == send->size ? MPI_SUCCESS : vb_peer_error(peer));
}

static void start_stream(struct vb_peer *from, VB_UNUSED uint8_t kind, const void *bytes,
                         VB_UNUSED size_t size)
{
    const struct clear_to_send *cts = bytes;
    struct vb_transfer *send = vb_transfer_named(from, cts->send, VB_A_SEND);
    if (!send)
        return;
    if (cts->position < 0 || cts->position > cts->size || cts->size > send->cursor.size) {
        vb_peer_reject(from, "a request for bytes outside a message");
        return;
    }
    send->partner = cts->receive;
    send->size = cts->size;
    vb_cursor_seek(&send->cursor, cts->position);
    send->stage = VB_STAGE_STREAMING;
    from->sent[VB_PACKED].messages += is_packed(send);
    send->outgoing = (struct vb_outgoing){.emit = emit_pieces, .left = pieces_left};
    vb_packet_queue(send->peer, &send->outgoing);
}

static void take_piece(struct vb_peer *from, VB_UNUSED uint8_t kind, const void *bytes, size_t size)
{
    const struct piece_header *header = bytes;
    struct vb_transfer *receive = vb_transfer_named(from, header->receive, VB_A_RECEIVE);
    if (!receive)
        return;
    bool is_spooled = header->spooled_size > 0;
    int64_t piece_size = is_spooled ? header->spooled_size : (int64_t)(size - sizeof *header);
    const void *piece = is_spooled ? vb_spool_piece(from, header->slot) : header + 1;
    if (!piece || header->spooled_size > VB_SPOOL_PIECE ||
        header->position != receive->cursor.position ||
        piece_size > receive->size - header->position) {
        vb_peer_reject(from, "bytes outside a message");
        return;
    }
    vb_cursor_unpack(&receive->cursor, piece, piece_size);
    if (is_spooled)
        vb_spool_release(from, header->slot);
    vb_payload_read_on(from, &receive->cursor, receive->size - receive->cursor.position);
    if (receive->cursor.position == receive->size)
        vb_transfer_finish(receive, MPI_SUCCESS);
}

void vb_stream_listen(void)
{
    vb_packet_listen(VB_PACKET_CTS, start_stream, sizeof(struct clear_to_send));
    vb_packet_listen(VB_PACKET_DATA, take_piece, sizeof(struct piece_header));
}
