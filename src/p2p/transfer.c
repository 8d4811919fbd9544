// How a transfer ends: finished, cancelled or failed.
#include "p2p/transfer.h"
#include "p2p/unexpected.h"
#include <stdlib.h>

struct vb_gauge vb_posted_length;
VB_GAUGE(vb_posted_length, "p2p_posted_queue", "Receives that wait for a message.");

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
           (vb_self_transport.poll() || vb_packet_poll_backlogs(request->endpoint)))
        continue;
    return MPI_SUCCESS;
}

const struct vb_request_kind vb_transfer_kind = {.destroy = destroy, .cancel = cancel};

void vb_transfer_begin(struct vb_transfer *transfer, enum vb_stage stage)
{
    struct vb_endpoint *endpoint = transfer->request.endpoint;
    vb_assert(transfer->stage == VB_STAGE_OVER && transfer->peer);
    transfer->stage = stage;
    transfer->is_adapter_busy = false;
    transfer->zero_copy = NULL;
    transfer->id = vb_id_add(&endpoint->transfer_ids, transfer);
    vb_list_append(&endpoint->transfers, &transfer->in_flight);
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
    vb_rdma_unpin(&state->pins);
    free(state->program);
    vb_pool_put(&transfer->request.endpoint->pools.zero_copy, state);
    transfer->zero_copy = NULL;
}

void vb_transfer_finish(struct vb_transfer *transfer, int error_class)
{
    if (error_class)
        vb_request_set_error(&transfer->request, error_class);
    if (transfer->stage == VB_STAGE_POSTED) {
        vb_transfer_unpost(transfer);
    } else if (transfer->stage != VB_STAGE_OVER) {
        if (transfer->stage == VB_STAGE_QUEUED || transfer->stage == VB_STAGE_STREAMING)
            vb_packet_unqueue(transfer->peer, &transfer->outgoing);
        vb_transfer_unpin(transfer);
        vb_id_remove(&transfer->request.endpoint->transfer_ids, transfer->id);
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

static void partner_is_done(struct vb_peer *from, uint8_t kind, const void *bytes,
                            VB_UNUSED size_t size)
{
    struct vb_transfer *transfer =
        vb_transfer_named(from, *(const uint64_t *)bytes, VB_A_SEND | VB_A_RECEIVE);
    if (!transfer)
        return;
    if (transfer->is_adapter_busy) {
        vb_peer_reject(from, "the end of a message that is still moving");
        return;
    }
    MPI_Status *status = &transfer->request.status;
    if (kind == VB_PACKET_CANCELLED)
        vb_status_set_cancelled(status, status->MPI_ERROR == MPI_SUCCESS);
    vb_transfer_finish(transfer, MPI_SUCCESS);
}

void vb_transfer_withdraw(struct vb_transfer *transfer, int error_class)
{
    if (transfer->stage == VB_STAGE_POSTED || transfer->stage == VB_STAGE_QUEUED) {
        vb_status_set_cancelled(&transfer->request.status, error_class == MPI_SUCCESS);
        vb_transfer_finish(transfer, error_class);
    } else if (transfer->stage == VB_STAGE_REQUESTED) {
        if (error_class)
            vb_request_set_error(&transfer->request, error_class);
        vb_packet_send(transfer->peer, VB_PACKET_CANCEL, &transfer->id, sizeof transfer->id, NULL,
                       0, true);
    }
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
}
