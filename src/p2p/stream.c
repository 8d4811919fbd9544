#include "p2p/stream.h"
#include "p2p/payload.h"
#include "shm/large.h"

#define SHORT_PIECE (16 * VB_KIB)
#define PIPELINE 4 // Pieces of a message that would fit in fewer slots.

#define AFTER_LEAD (-1) // In place of a position.

struct clear_to_send {
    uint64_t send, receive;
    int64_t position, size;
};

// Sized so that a piece starts on a cache line of a ring.
struct piece_header {
    int64_t position;
    uint64_t receive; // 0 in a lead.
    uint64_t unused[5];
};

// Within a host it overtakes our own pieces, so that both directions move at once.
void vb_stream_ask(struct vb_transfer *receive)
{
    struct vb_peer *peer = receive->peer;
    struct clear_to_send cts = {receive->partner, receive->id, receive->cursor.position,
                                receive->size};
    if (vb_stream_can_take_lead(receive)) {
        peer->lead_receive = receive->id;
        cts.position = AFTER_LEAD;
    }
    if (vb_peer_shares_memory(peer))
        vb_packet_send_first(peer, VB_PACKET_CTS, &cts, sizeof cts);
    else
        vb_packet_send(peer, VB_PACKET_CTS, &cts, sizeof cts, NULL, 0, false);
}

static bool last_posted_for(const struct vb_peer *peer)
{
    const struct vb_list *posted = &peer->endpoint->posted;
    return !vb_list_is_empty(posted) &&
           VB_CONTAINER(posted->previous, struct vb_transfer, entry.in_order)->peer == peer;
}

// Short pieces let the receiver start soon, but each costs some crossings between the cores. They
// pay where packing is slow, and not in an exchange, which keeps both cores busy anyway. They are
// of one size, so that each finds the whole of a slot that another has left warm.
static int64_t next_piece(const struct vb_transfer *send)
{
    int64_t size = send->size, left = size - send->cursor.position;
    if (!vb_cursor_is_plain(&send->cursor))
        return vb_min(SHORT_PIECE, left);
    int64_t pipelined = last_posted_for(send->peer) ? 1 : vb_min(size / SHORT_PIECE, PIPELINE);
    int64_t count = vb_max(pipelined, (size - 1) / VB_SPOOL_PIECE + 1);
    return vb_min(vb_round_up((size - 1) / count + 1, VB_CACHE_LINE), left);
}

// These two send the next piece and return its size, or 0 if there is no room.
static int64_t emit_by_spool(struct vb_transfer *send, struct vb_payload_header header)
{
    if (!vb_packet_reserve(send->peer, header.size))
        return 0;
    int64_t size = next_piece(send);
    struct vb_piece_room room = vb_shm_reserve_piece(send->peer, header.size, size);
    if (!room.packet)
        return 0;
    memcpy(room.packet, header.bytes, header.size);
    vb_cursor_pack_shared(&send->cursor, room.packet + header.size, size, room.store);
    vb_packet_commit(send->peer, header.kind, header.size + size, header.urgent);
    return size;
}

static int64_t emit_in_packet(struct vb_transfer *send, struct vb_payload_header header)
{
    int64_t left = send->size - send->cursor.position;
    return vb_payload_send(send->peer, header, &send->cursor,
                           vb_peer_takes_payloads(send->peer) ? left : vb_min(SHORT_PIECE, left));
}

bool vb_stream_lead(struct vb_transfer *send, const void *rts)
{
    struct vb_payload_header first = {VB_PACKET_LEADING_RTS, rts, VB_LEADING_RTS_SIZE, true};
    if (!emit_by_spool(send, first))
        return false;
    struct piece_header piece = {0};
    struct vb_payload_header header = {VB_PACKET_DATA, &piece, .size = sizeof piece};
    while ((piece.position = send->cursor.position) < send->size &&
           piece.position + next_piece(send) <= VB_LEAD && emit_by_spool(send, header))
        continue;
    return true;
}

static bool is_packed(const struct vb_transfer *send)
{
    return !vb_payload_goes_straight(send->peer, &send->cursor, send->size);
}

// False if there is no room, or the next piece is to wait for a round of progress.
static bool emit_piece(struct vb_transfer *send)
{
    struct vb_peer *peer = send->peer;
    bool is_local = vb_peer_shares_memory(peer);
    struct piece_header piece = {send->cursor.position, .receive = send->partner};
    struct vb_payload_header header = {VB_PACKET_DATA, &piece, .size = sizeof piece};
    int64_t size = is_local ? emit_by_spool(send, header) : 0;
    if (!size)
        size = emit_in_packet(send, header);
    if (is_packed(send))
        peer->sent[VB_PACKED].bytes += size;
    return size > 0 && !(is_local && vb_shm_should_read_first(peer));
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
    bool took_lead = cts->position == AFTER_LEAD && send->cursor.position > 0;
    int64_t position = took_lead ? send->cursor.position : cts->position;
    if (position < 0 || position > cts->size || cts->size > send->cursor.size) {
        vb_peer_reject(from, "a request for bytes outside a message");
        return;
    }
    send->partner = cts->receive;
    send->size = cts->size;
    vb_cursor_seek(&send->cursor, position);
    send->stage = VB_STAGE_STREAMING;
    from->sent[VB_PACKED].messages += is_packed(send);
    from->sent[VB_PACKED].bytes += took_lead ? position : 0;
    send->outgoing = (struct vb_outgoing){.emit = emit_pieces, .left = pieces_left};
    vb_packet_queue(send->peer, &send->outgoing);
}

static void fill(struct vb_peer *from, uint64_t id, int64_t position, const void *data,
                 int64_t size)
{
    struct vb_transfer *receive = vb_transfer_named(from, id, VB_A_RECEIVE);
    if (!receive)
        return;
    if (position != receive->cursor.position || size > receive->size - position) {
        vb_peer_reject(from, "bytes outside a message");
        return;
    }
    vb_cursor_unpack(&receive->cursor, data, size);
    vb_payload_read_on(from, &receive->cursor, receive->size - receive->cursor.position);
    if (receive->cursor.position == receive->size)
        vb_transfer_finish(receive, MPI_SUCCESS);
}

void vb_stream_take_lead(struct vb_peer *from, int64_t position, const void *data, size_t size)
{
    if (from->lead_receive)
        fill(from, from->lead_receive, position, data, (int64_t)size);
}

static void take_piece(struct vb_peer *from, VB_UNUSED uint8_t kind, const void *bytes, size_t size)
{
    const struct piece_header *header = bytes;
    size -= sizeof *header;
    if (!header->receive)
        vb_stream_take_lead(from, header->position, header + 1, size);
    else
        fill(from, header->receive, header->position, header + 1, (int64_t)size);
}

void vb_stream_listen(void)
{
    vb_packet_listen(VB_PACKET_CTS, start_stream, sizeof(struct clear_to_send));
    vb_packet_listen(VB_PACKET_DATA, take_piece, sizeof(struct piece_header));
}
