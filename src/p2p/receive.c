#include "p2p/receive.h"
#include "p2p/offered_buffer.h"
#include "p2p/rendezvous.h"
#include "p2p/stream.h"
#include "p2p/unexpected.h"
#include <inttypes.h>

VB_COLD static void truncated(struct vb_transfer *receive, const struct vb_envelope *sent,
                              int64_t size)
{
    vb_failure_set("the message from rank %d with tag %d has %" PRId64
                   " bytes, but the receive buffer holds %" PRId64
                   ". Pass a larger count, or learn the size with MPI_Probe.",
                   sent->source, sent->tag, size, receive->cursor.size);
    vb_request_set_error(&receive->request, MPI_ERR_TRUNCATE);
}

// Returns how many of its bytes fit.
static inline int64_t describe(struct vb_transfer *receive, const struct vb_envelope *sent,
                               int64_t size)
{
    if (vb_unlikely(size > receive->cursor.size)) {
        truncated(receive, sent, size);
        size = receive->cursor.size;
    }
    vb_status_describe(&receive->request.status, sent->source, sent->tag, size);
    return size;
}

static VB_ALWAYS_INLINE void take_data(struct vb_transfer *receive, const struct vb_envelope *sent,
                                       const void *data, int64_t size)
{
    size = describe(receive, sent, size);
    if (vb_likely(vb_cursor_is_plain(&receive->cursor)))
        vb_copy_bytes(receive->cursor.base, data, size);
    else
        vb_cursor_unpack(&receive->cursor, data, size);
    vb_request_complete(&receive->request);
}

void vb_receive_adopt(struct vb_transfer *receive, struct vb_peer *from, const struct vb_rts *rts)
{
    receive->peer = from;
    receive->partner = rts->send;
    receive->size = describe(receive, &rts->envelope, rts->size);
}

VB_NOINLINE static void take_rts(struct vb_transfer *receive, struct vb_peer *from, uint8_t kind,
                                 const struct vb_rts *rts, size_t size)
{
    if (kind == VB_PACKET_SYNCHRONOUS) {
        vb_transfer_send_fin(from, rts->send);
        take_data(receive, &rts->envelope, rts + 1, (int64_t)(size - sizeof *rts));
        return;
    }
    vb_receive_adopt(receive, from, rts);
    vb_rendezvous_accept(receive, rts + 1, size - sizeof *rts);
}

static VB_ALWAYS_INLINE void take(struct vb_transfer *receive, struct vb_peer *from, uint8_t kind,
                                  const struct vb_envelope *packet, size_t size)
{
    if (vb_likely(kind == VB_PACKET_EAGER))
        take_data(receive, packet, packet + 1, (int64_t)(size - sizeof *packet));
    else
        take_rts(receive, from, kind, (const struct vb_rts *)packet, size);
}

static void arrive(struct vb_peer *from, uint8_t kind, const void *packet, size_t size)
{
    struct vb_transfer *receive = vb_receive_match(from, kind, packet);
    if (receive)
        take(receive, from, kind, packet, size);
    else
        vb_unexpected_keep(vb_unexpected_new(from, kind, packet, size, size));
}

static void arrive_with_lead(struct vb_peer *from, VB_UNUSED uint8_t kind, const void *packet,
                             size_t size)
{
    from->lead_receive = 0;
    from->lead_send = ((const struct vb_rts *)packet)->send;
    arrive(from, VB_PACKET_RTS, packet, VB_LEADING_RTS_SIZE);
    from->lead_send = 0;
    vb_stream_take_lead(from, 0, (const char *)packet + VB_LEADING_RTS_SIZE,
                        size - VB_LEADING_RTS_SIZE);
}

bool vb_receive_large(void *buffer, uint64_t capacity, struct vb_shm_connection *connection,
                      struct vb_envelope wanted, MPI_Status *status)
{
    struct vb_large_packet packet = vb_large_open(connection);
    if (!packet.bytes || vb_ring_frame(connection->in.at)->kind != VB_PACKET_EAGER ||
        !vb_receive_packet(buffer, capacity, connection->peer->endpoint, wanted, packet.bytes,
                           packet.size, status))
        return false;
    vb_shm_consume(connection, vb_large_close(connection, &packet));
    return true;
}

void vb_receive_take(struct vb_transfer *receive, struct vb_unexpected *message)
{
    take(receive, message->from, message->kind, vb_unexpected_packet(message), message->size);
    vb_unexpected_free(message);
}

static VB_ALWAYS_INLINE struct vb_request *post(struct vb_transfer *receive)
{
    struct vb_unexpected *message =
        vb_unexpected_find(receive->request.endpoint, receive->entry.envelope);
    if (message) {
        vb_unexpected_dequeue(message);
        vb_receive_take(receive, message);
    } else if (vb_unlikely(receive->peer && receive->peer->is_closed)) {
        vb_request_set_error(&receive->request, vb_peer_error(receive->peer));
        vb_request_complete(&receive->request);
    } else {
        vb_transfer_post(receive, receive->request.endpoint, vb_transfer_comm(receive));
    }
    return &receive->request;
}

void vb_receive_post(struct vb_transfer *receive)
{
    post(receive);
    if (receive->stage == VB_STAGE_POSTED &&
        receive->cursor.size > receive->peer->transport->eager_limit)
        vb_offer_buffer(receive);
}

struct vb_request *vb_irecv_from(struct vb_peer *from, struct vb_envelope envelope, void *buffer,
                                 int64_t count, struct vb_type *type)
{
    struct vb_transfer *receive = vb_receive_new(NULL, from, envelope, buffer, count, type);
    vb_receive_post(receive);
    return &receive->request;
}

struct vb_request *vb_receive_from_nobody(struct vb_endpoint *endpoint)
{
    struct vb_request *request =
        &vb_transfer_new(endpoint, NULL, NULL, (struct vb_envelope){0}, (struct vb_cursor){0}, NULL)
             ->request;
    vb_status_describe(&request->status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    vb_request_complete(request);
    return request;
}

struct vb_request *vb_irecv(void *buffer, int64_t count, struct vb_type *type, int rank, int tag,
                            struct vb_comm *comm, enum vb_channel channel)
{
    if (vb_unlikely(comm->revoked) && channel != VB_CHANNEL_RECOVERY)
        return vb_transfer_failed(comm, vb_revoked_error(comm));
    if (vb_unlikely(rank == MPI_PROC_NULL))
        return vb_receive_from_nobody(comm->endpoint);
    struct vb_peer *from = rank == MPI_ANY_SOURCE ? NULL : vb_comm_peer(comm, rank);
    return post(vb_receive_new(comm, from, vb_envelope_from(comm, channel, rank, tag), buffer,
                               count, type));
}

void vb_receive_listen(void)
{
    vb_packet_listen(VB_PACKET_EAGER, arrive, sizeof(struct vb_envelope));
    vb_packet_listen(VB_PACKET_SYNCHRONOUS, arrive, sizeof(struct vb_rts));
    vb_packet_listen(VB_PACKET_RTS, arrive, sizeof(struct vb_rts));
    vb_packet_listen(VB_PACKET_LEADING_RTS, arrive_with_lead, VB_LEADING_RTS_SIZE);
}
