// A message goes to its receive as soon as there is one. Until then it is collected, and it joins
// the unexpected ones only when it is whole. Nothing from its sender can overtake it meanwhile.
#include "p2p/fragments.h"
#include "p2p/payload.h"
#include "p2p/receive.h"
#include "p2p/unexpected.h"
#include "util/memory.h"

// The message that is coming from a peer.
struct vb_reassembly {
    struct vb_rts head;
    int64_t arrived;
    struct vb_transfer *receive;   // Or else NULL, and what has arrived is in:
    struct vb_unexpected *message; // NULL at first.
};

VB_ENDPOINT_COUNTER(fragmented, "p2p_fragmented_messages", VB_EVENTS,
                    "Eager messages that this rank sent in several packets.");

static bool emit_one(struct vb_transfer *send)
{
    struct vb_peer *peer = send->peer;
    struct vb_fragment_header header = {
        send->cursor.position,
        {send->entry.envelope, send->synchronous ? send->id : 0, send->size}};
    // Only the first needs it, unless the transport may cut them up.
    bool is_bare = header.position > 0 && !vb_peer_takes_payloads(peer);
    struct vb_payload_header packet = {is_bare ? VB_PACKET_BARE_FRAGMENT : VB_PACKET_FRAGMENT,
                                       &header, is_bare ? 0 : sizeof header, send->synchronous};
    if (!vb_payload_send(peer, packet, &send->cursor, vb_cursor_remaining(&send->cursor)))
        return false;
    if (send->stage == VB_STAGE_QUEUED) {
        send->stage = VB_STAGE_FRAGMENTING;
        vb_offers_pass_over(peer, &send->entry.envelope);
        bool is_eager = send->size <= peer->transport->eager_limit;
        vb_count_sent(peer, is_eager ? VB_EAGER : VB_RENDEZVOUS, send->size);
        fragmented[peer->endpoint_index].value += is_eager;
    }
    return true;
}

bool vb_fragments_emit(struct vb_transfer *send)
{
    if (!vb_transfer_emit_all(send, emit_one))
        return false;
    send->stage = send->synchronous ? VB_STAGE_REQUESTED : VB_STAGE_MOVING;
    return true;
}

// What does not fit is dropped.
static void fill(struct vb_transfer *receive, const void *data, int64_t size)
{
    size = vb_min(size, receive->size - receive->cursor.position);
    if (size > 0)
        vb_cursor_unpack(&receive->cursor, data, size);
}

// It is kept as the one packet that a smaller message would have been.
static char *collected_data(struct vb_peer *from, struct vb_reassembly *coming)
{
    const struct vb_rts *head = &coming->head;
    size_t head_size = head->send ? sizeof *head : sizeof head->envelope;
    if (!coming->message)
        coming->message =
            vb_unexpected_new(from, head->send ? VB_PACKET_SYNCHRONOUS : VB_PACKET_EAGER, head,
                              head_size, head_size + head->size);
    return (char *)vb_unexpected_packet(coming->message) + head_size;
}

static void look_for_receive(struct vb_peer *from, struct vb_reassembly *coming)
{
    struct vb_transfer *receive = vb_receive_match(from, VB_PACKET_EAGER, &coming->head.envelope);
    if (!receive)
        return;
    vb_receive_adopt(receive, from, &coming->head);
    vb_transfer_begin(receive, VB_STAGE_MOVING);
    if (coming->message) {
        fill(receive, collected_data(from, coming), coming->arrived);
        vb_unexpected_free(coming->message);
    }
    coming->receive = receive;
    coming->message = NULL;
}

static void end_reassembly(struct vb_reassembly *coming)
{
    struct vb_reassembly whole = *coming;
    *coming = (struct vb_reassembly){0};
    if (!whole.receive)
        vb_unexpected_keep(whole.message);
    else if (whole.head.send)
        vb_transfer_finish_both(whole.receive);
    else
        vb_transfer_finish(whole.receive, MPI_SUCCESS);
}

// Both give how many bytes they took: those of the packet, and what more had come.
static int64_t deliver(struct vb_peer *from, struct vb_transfer *receive, const void *data,
                       int64_t size)
{
    fill(receive, data, size);
    return size +
           vb_payload_read_on(from, &receive->cursor, receive->size - receive->cursor.position);
}

static int64_t collect(struct vb_peer *from, struct vb_reassembly *coming, const void *data,
                       int64_t size)
{
    struct vb_cursor rest;
    vb_cursor_init_bytes(&rest, collected_data(from, coming) + coming->arrived,
                         coming->head.size - coming->arrived);
    vb_cursor_unpack(&rest, data, size);
    return size + vb_payload_read_on(from, &rest, vb_cursor_remaining(&rest));
}

static void take_bare(struct vb_peer *from, VB_UNUSED uint8_t kind, const void *data, size_t size)
{
    struct vb_reassembly *coming = from->reassembly;
    if (!coming || coming->head.size == 0 || (int64_t)size > coming->head.size - coming->arrived) {
        vb_peer_reject(from, "a fragment outside a message");
        return;
    }
    if (!coming->receive)
        look_for_receive(from, coming);
    coming->arrived += coming->receive ? deliver(from, coming->receive, data, (int64_t)size)
                                       : collect(from, coming, data, (int64_t)size);
    if (coming->arrived == coming->head.size)
        end_reassembly(coming);
}

static void take_fragment(struct vb_peer *from, uint8_t kind, const void *bytes, size_t size)
{
    const struct vb_fragment_header *header = bytes;
    if (!from->reassembly)
        from->reassembly = VB_NEW(struct vb_reassembly);
    if (header->position != from->reassembly->arrived ||
        (header->position == 0 && size == sizeof *header) ||
        (uint64_t)header->message.size > VB_EAGER_MAX) {
        vb_peer_reject(from, "a fragment outside a message");
        return;
    }
    if (header->position == 0)
        from->reassembly->head = header->message;
    take_bare(from, kind, header + 1, size - sizeof *header);
}

// A receive has failed with all others from that peer.
static void drop_reassembly(struct vb_peer *failed)
{
    if (failed->reassembly && failed->reassembly->message)
        vb_unexpected_free(failed->reassembly->message);
    free(failed->reassembly);
    failed->reassembly = NULL;
}

void vb_fragments_listen(void)
{
    static struct vb_failure_listener listener = {.peer_failed = drop_reassembly};
    vb_listen_for_failures(&listener);
    vb_packet_listen(VB_PACKET_FRAGMENT, take_fragment, sizeof(struct vb_fragment_header));
    vb_packet_listen(VB_PACKET_BARE_FRAGMENT, take_bare, 1);
}
