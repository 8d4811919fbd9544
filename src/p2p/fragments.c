// A message goes to its receive as soon as there is one. Until then it is collected, and it joins
// the unexpected ones only when it is whole. Nothing from its sender can overtake it meanwhile.
#include "p2p/fragments.h"
#include "p2p/receive.h"
#include "p2p/unexpected.h"
#include "util/memory.h"

// The message that is coming from a peer.
struct vb_reassembly {
    struct vb_rts head; // `send` is 0 unless it is synchronous.
    int64_t arrived;
    struct vb_transfer *receive;   // Or else NULL, and what has arrived is in:
    struct vb_unexpected *message; // NULL at first.
};

VB_ENDPOINT_COUNTER(fragmented, "p2p_fragmented_messages", VB_EVENTS,
                    "Eager messages that this rank sent in several packets.");

static bool emit_one(struct vb_transfer *send)
{
    struct vb_peer *peer = send->peer;
    bool is_first = send->stage == VB_STAGE_QUEUED;
    size_t head_size = is_first ? sizeof(struct vb_rts) : 0;
    int64_t size = vb_packet_share(peer, head_size, vb_cursor_remaining(&send->cursor));
    char *packet = vb_packet_reserve(peer, head_size + size);
    if (!packet)
        return false;
    vb_cursor_pack(&send->cursor, packet + head_size, size);
    if (is_first) {
        *(struct vb_rts *)packet =
            (struct vb_rts){send->entry.envelope, send->synchronous ? send->id : 0, send->size};
        send->stage = VB_STAGE_FRAGMENTING;
        vb_offers_pass_over(peer, &send->entry.envelope);
        vb_count_sent(peer, VB_EAGER, send->size);
        fragmented[peer->endpoint_index].value++;
    }
    vb_packet_commit(peer, is_first ? VB_PACKET_FIRST_FRAGMENT : VB_PACKET_FRAGMENT,
                     head_size + size, send->synchronous && !vb_cursor_remaining(&send->cursor));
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

static void take_fragment(struct vb_peer *from, VB_UNUSED uint8_t kind, const void *data,
                          size_t size)
{
    struct vb_reassembly *coming = from->reassembly;
    if (!coming || size == 0 || (int64_t)size > coming->head.size - coming->arrived) {
        vb_peer_reject(from, "a fragment outside a message");
        return;
    }
    if (!coming->receive)
        look_for_receive(from, coming);
    if (coming->receive)
        fill(coming->receive, data, (int64_t)size);
    else
        vb_memcpy(collected_data(from, coming) + coming->arrived, data, size);
    coming->arrived += (int64_t)size;
    if (coming->arrived == coming->head.size)
        end_reassembly(coming);
}

static void take_first(struct vb_peer *from, uint8_t kind, const void *bytes, size_t size)
{
    const struct vb_rts *head = bytes;
    if (!from->reassembly)
        from->reassembly = vb_alloc_zeroed(1, sizeof *from->reassembly);
    if (from->reassembly->head.size || (uint64_t)head->size > VB_EAGER_MAX) {
        vb_peer_reject(from, "a fragment outside a message");
        return;
    }
    from->reassembly->head = *head;
    take_fragment(from, kind, head + 1, size - sizeof *head);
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
    vb_packet_listen(VB_PACKET_FIRST_FRAGMENT, take_first, sizeof(struct vb_rts));
    vb_packet_listen(VB_PACKET_FRAGMENT, take_fragment, 0);
}
