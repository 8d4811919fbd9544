#include "p2p/offered_buffer.h"
#include "p2p/zero_copy.h"
#include <stdlib.h>

VB_ENDPOINT_COUNTER(
    offers_made, "p2p_ib_offers", VB_EVENTS,
    "Receives of collectives and partitions whose buffers this rank offered beforehand.");
VB_ENDPOINT_COUNTER(offers_taken, "p2p_ib_offered_messages", VB_EVENTS,
                    "The part of p2p_ib_written_messages that went to buffers offered beforehand.");

void vb_offer_buffer(struct vb_transfer *receive)
{
    struct vb_peer *from = receive->peer;
    const struct vb_envelope *envelope = &receive->entry.envelope;
    struct vb_rdma_pins pins;
    if (!vb_offers_apply(from, envelope) || !vb_cursor_is_dense(&receive->cursor) ||
        vb_posted_find(receive->request.endpoint, envelope) != &receive->entry ||
        !from->transport->is_open ||
        !vb_rdma_pin_cached(&pins, &receive->cursor, VB_ACCESS_ANY_WRITE,
                            vb_rdma_rails_for(from, receive->cursor.size)))
        return;
    vb_transfer_name(receive);
    receive->is_offered = true;
    struct vb_zero_copy *state = vb_zero_copy_new(receive, &pins);
    state->offered_at = *vb_offers_arrived(from);
    uintptr_t start = (uintptr_t)receive->cursor.base;
    struct vb_offer offer = {*envelope,
                             receive->id,
                             state->offered_at,
                             {start, start + pins.bytes, pins.regions[0]->key}};
    vb_packet_send(from, VB_PACKET_OFFER, &offer, sizeof offer, NULL, 0, false);
    offers_made[from->endpoint_index].value++;
}

bool vb_offer_is_taken(const struct vb_transfer *receive, const void *description, size_t size)
{
    const struct vb_sent_buffer *buffer = description;
    return size == sizeof *buffer && receive->zero_copy->offered_at >= buffer->least_arrived;
}

static void write_to_offer(struct vb_zero_copy *state, const struct vb_offer *offer)
{
    struct vb_transfer *send = state->transfer;
    send->stage = VB_STAGE_MOVING;
    send->partner = offer->receive;
    offers_taken[send->peer->endpoint_index].value++;
    vb_zero_copy_move(state, offer->buffer,
                      vb_min(send->size, (int64_t)(offer->buffer.end - offer->buffer.start)));
}

static void take_offer(struct vb_peer *from, VB_UNUSED uint8_t kind, const void *bytes,
                       VB_UNUSED size_t size)
{
    const struct vb_offer *offer = bytes;
    if ((int64_t)(offer->buffer.end - offer->buffer.start) <= 0) {
        vb_peer_reject(from, "an offer of no bytes");
        return;
    }
    struct vb_offer_watch *watch = vb_offers_take_in(from, offer);
    if (watch)
        write_to_offer(VB_CONTAINER(watch, struct vb_zero_copy, watch), offer);
}

bool vb_offer_look_for(struct vb_transfer *send)
{
    struct vb_zero_copy *state = send->zero_copy;
    const struct vb_envelope *envelope = &send->entry.envelope;
    if (state && vb_offers_apply(send->peer, envelope))
        return (state->offer = vb_offers_count_sent(send->peer, envelope, &state->watch));
    vb_offers_pass_over(send->peer, envelope);
    return false;
}

void vb_offer_use(struct vb_transfer *send)
{
    struct vb_offer *offer = send->zero_copy ? send->zero_copy->offer : NULL;
    if (offer)
        write_to_offer(send->zero_copy, offer);
    free(offer);
}

void vb_offer_listen(void)
{
    vb_packet_listen(VB_PACKET_OFFER, take_offer, sizeof(struct vb_offer));
}
