// How a transfer ends: finished, cancelled or failed.
#include "p2p/transfer.h"
#include "p2p/receive.h"
#include "p2p/zero_copy.h"

struct vb_pool vb_transfer_pool = VB_POOL_INIT(struct vb_transfer);
struct vb_list vb_transfers_in_flight = VB_LIST_INIT(vb_transfers_in_flight);

static void destroy(struct vb_request *request)
{
    vb_transfer_free((struct vb_transfer *)request);
}

static int cancel(struct vb_request *request)
{
    struct vb_transfer *transfer = (struct vb_transfer *)request;
    vb_transfer_withdraw(transfer, MPI_SUCCESS);
    // Our own answer needs no waiting for.
    while (transfer->stage == VB_STAGE_REQUESTED && transfer->peer->route == VB_ROUTE_SELF &&
           vb_progress())
        continue;
    return MPI_SUCCESS;
}

const struct vb_request_kind vb_transfer_kind = {.destroy = destroy, .cancel = cancel};

void vb_transfer_begin(struct vb_transfer *transfer, enum vb_stage stage)
{
    transfer->stage = stage;
    transfer->device_busy = false;
    transfer->rdma = NULL;
    vb_list_append(&vb_transfers_in_flight, &transfer->in_flight);
}

void vb_transfer_finish(struct vb_transfer *transfer, int error_class)
{
    if (error_class)
        vb_request_set_error(&transfer->request, error_class);
    if (transfer->stage == VB_STAGE_POSTED) {
        vb_receive_unpost(transfer);
    } else if (transfer->stage != VB_STAGE_OVER) {
        if (transfer->stage == VB_STAGE_QUEUED || transfer->stage == VB_STAGE_STREAMING)
            vb_packet_unqueue(transfer->peer, &transfer->outgoing);
        if (transfer->rdma)
            vb_zero_copy_release(transfer);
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

void vb_transfer_release_partner(struct vb_peer *peer, uint64_t partner)
{
    vb_packet_send(peer, VB_PACKET_FIN, &partner, sizeof partner, NULL, 0, false);
}

void vb_transfer_finish_both(struct vb_transfer *transfer)
{
    vb_transfer_release_partner(transfer->peer, transfer->partner);
    vb_transfer_finish(transfer, MPI_SUCCESS);
}

static void partner_is_done(VB_UNUSED struct vb_peer *from, uint8_t kind, const void *bytes,
                            VB_UNUSED size_t size)
{
    struct vb_transfer *transfer = vb_transfer_of(*(const uint64_t *)bytes);
    MPI_Status *status = &transfer->request.status;
    if (kind == VB_PACKET_CANCELLED)
        vb_status_set_cancelled(status, status->MPI_ERROR == MPI_SUCCESS);
    vb_transfer_finish(transfer, MPI_SUCCESS);
}
VB_PACKET_RECEIVER(VB_PACKET_FIN, partner_is_done);
VB_PACKET_RECEIVER(VB_PACKET_CANCELLED, partner_is_done);

void vb_transfer_withdraw(struct vb_transfer *transfer, int error_class)
{
    if (transfer->stage == VB_STAGE_POSTED || transfer->stage == VB_STAGE_QUEUED) {
        vb_status_set_cancelled(&transfer->request.status, error_class == MPI_SUCCESS);
        vb_transfer_finish(transfer, error_class);
    } else if (transfer->stage == VB_STAGE_REQUESTED) {
        if (error_class)
            vb_request_set_error(&transfer->request, error_class);
        uint64_t send = vb_transfer_id(transfer);
        vb_packet_send(transfer->peer, VB_PACKET_CANCEL, &send, sizeof send, NULL, 0, true);
    }
}

// If the offer has matched, its sender hears of that instead.
static void forget_offer(struct vb_peer *from, VB_UNUSED uint8_t kind, const void *bytes,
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
VB_PACKET_RECEIVER(VB_PACKET_CANCEL, forget_offer);
