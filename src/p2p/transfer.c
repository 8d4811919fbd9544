// How a transfer ends: finished, cancelled or failed.
#include "p2p/transfer.h"
#include "p2p/unexpected.h"
#include <stdlib.h>

struct retraction {
    uint64_t receive;
    struct vb_envelope envelope;
};

VB_ENDPOINT_GAUGE(posted_length, "p2p_posted_queue", "Receives that wait for a message.");

static void destroy(struct vb_request *request)
{
    vb_transfer_free((struct vb_transfer *)request);
}

static int cancel(struct vb_request *request)
{
    struct vb_transfer *transfer = (struct vb_transfer *)request;
    vb_transfer_withdraw(transfer, MPI_SUCCESS);
    // Our own answer needs no waiting for.
    while (transfer->stage == VB_STAGE_REQUESTED && vb_peer_is_self(transfer->peer) &&
           (vb_self_transport.poll_endpoint(request->endpoint->index) ||
            vb_packet_poll_backlogs(request->endpoint)))
        continue;
    return MPI_SUCCESS;
}

const struct vb_request_kind vb_transfer_kind = {.destroy = destroy, .cancel = cancel};

void vb_transfer_name(struct vb_transfer *transfer)
{
    transfer->is_adapter_busy = false;
    transfer->zero_copy = NULL;
    transfer->id = vb_id_add(&transfer->request.endpoint->transfer_ids, transfer);
}

void vb_transfer_begin(struct vb_transfer *transfer, enum vb_stage stage)
{
    vb_assert(transfer->stage == VB_STAGE_OVER && transfer->peer);
    if (!transfer->is_offered)
        vb_transfer_name(transfer);
    transfer->stage = stage;
    vb_list_append(&transfer->request.endpoint->transfers, &transfer->in_flight);
}

struct vb_transfer *vb_transfer_named(struct vb_peer *from, uint64_t id, unsigned sides)
{
    struct vb_transfer *transfer = vb_id_find(&from->endpoint->transfer_ids, id);
    if (vb_likely(transfer && transfer->peer == from &&
                  (sides & (transfer->is_send ? VB_A_SEND : VB_A_RECEIVE)) &&
                  (transfer->stage == VB_STAGE_REQUESTED || transfer->stage == VB_STAGE_MOVING)))
        return transfer;
    vb_peer_reject(from, "a packet for a message that is not under way");
    return NULL;
}

void vb_transfer_unpin(struct vb_transfer *transfer)
{
    struct vb_zero_copy *state = transfer->zero_copy;
    if (!state)
        return;
    vb_assert(!transfer->is_adapter_busy);
    vb_offers_stop_watching(transfer->peer, &transfer->entry.envelope, &state->watch);
    vb_rdma_unpin(&state->pins);
    free(state->program);
    vb_pool_put(&transfer->request.endpoint->pools.zero_copy, state);
    transfer->zero_copy = NULL;
}

static void unpin_and_unname(struct vb_transfer *transfer)
{
    vb_transfer_unpin(transfer);
    vb_id_remove(&transfer->request.endpoint->transfer_ids, transfer->id);
}

void vb_transfer_drop_offer(struct vb_transfer *receive)
{
    unpin_and_unname(receive);
    receive->is_offered = false;
}

void vb_transfer_finish(struct vb_transfer *transfer, int error_class)
{
    if (error_class)
        vb_request_set_error(&transfer->request, error_class);
    if (transfer->stage == VB_STAGE_POSTED) {
        vb_transfer_unpost(transfer);
        if (transfer->is_offered) // Its sender has failed.
            vb_transfer_drop_offer(transfer);
    } else if (transfer->stage != VB_STAGE_OVER) {
        if (vb_transfer_is_in_backlog(transfer))
            vb_packet_unqueue(transfer->peer, &transfer->outgoing);
        unpin_and_unname(transfer);
        vb_list_remove(&transfer->in_flight);
        transfer->stage = VB_STAGE_OVER;
    }
    vb_request_complete(&transfer->request);
}

struct vb_request *vb_transfer_failed(struct vb_comm *comm, int error_class)
{
    struct vb_transfer *transfer =
        vb_receive_new(comm, NULL, (struct vb_envelope){0}, NULL, 0, vb_type_byte);
    vb_transfer_finish(transfer, error_class);
    return &transfer->request;
}

void vb_transfer_send_fin(struct vb_peer *peer, uint64_t partner)
{
    vb_packet_send(peer, VB_PACKET_FIN, &partner, sizeof partner, NULL, 0, false);
}

void vb_transfer_finish_both(struct vb_transfer *transfer)
{
    vb_transfer_send_fin(transfer->peer, transfer->partner);
    vb_transfer_finish(transfer, MPI_SUCCESS);
}

static void finish_withdrawn(struct vb_transfer *transfer)
{
    MPI_Status *status = &transfer->request.status;
    vb_status_set_cancelled(status, status->MPI_ERROR == MPI_SUCCESS);
    vb_transfer_finish(transfer, MPI_SUCCESS);
}

static void partner_is_done(struct vb_peer *from, uint8_t kind, const void *bytes,
                            VB_UNUSED size_t size)
{
    struct vb_transfer *transfer =
        vb_transfer_named(from, *(const uint64_t *)bytes, VB_A_SEND | VB_A_RECEIVE);
    if (!transfer)
        return;
    if (transfer->is_adapter_busy)
        vb_peer_reject(from, "the end of a message that is still moving");
    else if (kind == VB_PACKET_CANCELLED)
        finish_withdrawn(transfer);
    else
        vb_transfer_finish(transfer, MPI_SUCCESS);
}

void vb_transfer_retract(struct vb_transfer *receive, void (*then)(struct vb_transfer *))
{
    struct retraction retraction = {receive->id, receive->entry.envelope};
    if (!receive->zero_copy->retracted)
        vb_packet_send(receive->peer, VB_PACKET_RETRACT, &retraction, sizeof retraction, NULL, 0,
                       true);
    receive->zero_copy->retracted = then;
}

// The answer goes ahead of any queued RTS, which its receiver would think to take the offer.
static void forget_offer(struct vb_peer *from, VB_UNUSED uint8_t kind, const void *bytes,
                         VB_UNUSED size_t size)
{
    const struct retraction *retraction = bytes;
    vb_offers_discard(from, &retraction->envelope);
    vb_packet_send_first(from, VB_PACKET_RETRACTED, &retraction->receive,
                         sizeof retraction->receive);
}

// The receive may have matched since, and even have ended.
static void offer_is_forgotten(struct vb_peer *from, VB_UNUSED uint8_t kind, const void *bytes,
                               VB_UNUSED size_t size)
{
    struct vb_transfer *receive =
        vb_id_find(&from->endpoint->transfer_ids, *(const uint64_t *)bytes);
    if (!receive || receive->peer != from || receive->stage != VB_STAGE_POSTED ||
        !receive->zero_copy->retracted)
        return;
    void (*then)(struct vb_transfer *) = receive->zero_copy->retracted;
    vb_transfer_drop_offer(receive);
    then(receive);
}

void vb_transfer_withdraw(struct vb_transfer *transfer, int error_class)
{
    bool awaits_answer = transfer->stage == VB_STAGE_REQUESTED ||
                         (transfer->stage == VB_STAGE_FRAGMENTING && transfer->synchronous);
    if (!awaits_answer && transfer->stage != VB_STAGE_POSTED && transfer->stage != VB_STAGE_QUEUED)
        return;
    if (error_class)
        vb_request_set_error(&transfer->request, error_class);
    if (awaits_answer)
        vb_packet_send(transfer->peer, VB_PACKET_CANCEL, &transfer->id, sizeof transfer->id, NULL,
                       0, true);
    else if (transfer->is_offered)
        vb_transfer_retract(transfer, finish_withdrawn);
    else
        finish_withdrawn(transfer);
}

// If the RTS has matched, its sender hears of that instead.
static void forget_rts(struct vb_peer *from, VB_UNUSED uint8_t kind, const void *bytes,
                       VB_UNUSED size_t size)
{
    const uint64_t *send = bytes;
    struct vb_unexpected *message = vb_unexpected_find_rts(from, *send);
    if (!message)
        return;
    vb_packet_send(from, VB_PACKET_CANCELLED, send, sizeof *send, NULL, 0, false);
    vb_unexpected_dequeue(message);
    vb_unexpected_free(message);
}

void vb_transfer_listen(void)
{
    vb_packet_listen(VB_PACKET_FIN, partner_is_done, sizeof(uint64_t));
    vb_packet_listen(VB_PACKET_CANCELLED, partner_is_done, sizeof(uint64_t));
    vb_packet_listen(VB_PACKET_CANCEL, forget_rts, sizeof(uint64_t));
    vb_packet_listen(VB_PACKET_RETRACT, forget_offer, sizeof(struct retraction));
    vb_packet_listen(VB_PACKET_RETRACTED, offer_is_forgotten, sizeof(uint64_t));
}
