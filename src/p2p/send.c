// A send's first packet: the whole message, a fragment of it, or a request-to-send.
#include "p2p/send.h"
#include "p2p/fragments.h"
#include "p2p/offered_buffer.h"
#include "p2p/payload.h"
#include "p2p/rendezvous.h"
#include "p2p/wait.h"

// A throttled send takes so little data along: the receiver keeps it within the envelope's room.
#define TOO_SMALL_TO_HOLD 16

VB_ENDPOINT_COUNTER(
    held_back, "p2p_held_messages", VB_EVENTS,
    "Eager-sized messages held at this sender because their receiver was over its budget.");

static bool emit_whole(struct vb_transfer *send, bool is_answered)
{
    struct vb_rts header = {send->entry.envelope, send->id, send->size};
    if (!vb_eager_send(send->peer, is_answered ? VB_PACKET_SYNCHRONOUS : VB_PACKET_EAGER, &header,
                       is_answered ? sizeof header : sizeof header.envelope, &send->cursor))
        return false;
    send->stage = is_answered ? VB_STAGE_REQUESTED : VB_STAGE_MOVING;
    return true;
}

// A byte stream copies a message only if it is unexpected, which is cheaper than a round trip well
// beyond the eager limit. Its send still waits for the receive, and can be cancelled.
static bool leaves_with_request(const struct vb_transfer *send, const struct vb_peer *peer)
{
    return vb_peer_takes_payloads(peer) && !(peer->blocked & VB_BLOCKED_BY_THROTTLE) &&
           send->size <= vb_min(2 * peer->transport->eager_limit, VB_EAGER_MAX);
}

static bool emit_first(struct vb_outgoing *outgoing, struct vb_peer *peer)
{
    struct vb_transfer *send = VB_CONTAINER(outgoing, struct vb_transfer, outgoing);
    if (send->stage == VB_STAGE_FRAGMENTING)
        return vb_fragments_emit(send);
    if (send->size > peer->transport->eager_limit) {
        if (!leaves_with_request(send, peer))
            return vb_rendezvous_request(send);
        send->synchronous = true;
        return vb_fragments_emit(send);
    }
    if (!(peer->blocked & VB_BLOCKED_BY_THROTTLE))
        return send->size > peer->transport->one_packet_limit ? vb_fragments_emit(send)
                                                              : emit_whole(send, send->synchronous);
    bool has_left =
        send->size > TOO_SMALL_TO_HOLD ? vb_rendezvous_request(send) : emit_whole(send, true);
    held_back[peer->endpoint_index].value += has_left;
    return has_left;
}

static void first_left(struct vb_outgoing *outgoing, struct vb_peer *peer)
{
    struct vb_transfer *send = VB_CONTAINER(outgoing, struct vb_transfer, outgoing);
    if (send->stage == VB_STAGE_REQUESTED) {
        vb_watch_note_work();
        vb_offer_use(send);
        return;
    }
    bool was_sent = send->stage == VB_STAGE_MOVING;
    send->stage = VB_STAGE_MOVING;
    vb_transfer_finish(send, was_sent ? MPI_SUCCESS : vb_peer_error(peer));
}

static VB_NOINLINE struct vb_request *queue_send(struct vb_transfer *send, bool synchronous)
{
    send->size = send->cursor.size;
    send->is_send = true;
    send->synchronous = synchronous;
    send->outgoing = (struct vb_outgoing){.emit = emit_first, .left = first_left};
    vb_transfer_begin(send, VB_STAGE_QUEUED);
    vb_packet_queue(send->peer, &send->outgoing);
    return &send->request;
}

static VB_ALWAYS_INLINE struct vb_request *send_to(struct vb_comm *comm, struct vb_peer *peer,
                                                   struct vb_envelope envelope, const void *buffer,
                                                   int64_t count, struct vb_type *type,
                                                   bool synchronous)
{
    struct vb_cursor data;
    vb_cursor_init(&data, buffer, count, type);
    if (!synchronous && vb_eager_try(peer, envelope, &data))
        return &vb_request_finished;
    struct vb_endpoint *endpoint = comm ? comm->endpoint : peer->endpoint;
    return queue_send(vb_transfer_new(endpoint, comm, peer, envelope, data, type), synchronous);
}

struct vb_request *vb_send_to_peer(struct vb_comm *comm, struct vb_peer *peer,
                                   struct vb_envelope envelope, const void *buffer, int64_t count,
                                   struct vb_type *type, bool synchronous)
{
    return send_to(comm, peer, envelope, buffer, count, type, synchronous);
}

struct vb_request *vb_isend_to(struct vb_peer *to, struct vb_envelope envelope, const void *buffer,
                               int64_t count, struct vb_type *type)
{
    return vb_send_to_peer(NULL, to, envelope, buffer, count, type, false);
}

static VB_ALWAYS_INLINE struct vb_request *send_on(const void *buffer, int64_t count,
                                                   struct vb_type *type, int rank, int tag,
                                                   struct vb_comm *comm, enum vb_channel channel,
                                                   bool synchronous)
{
    if (vb_unlikely(comm->revoked) && channel != VB_CHANNEL_RECOVERY)
        return vb_transfer_failed(comm, vb_revoked_error(comm));
    if (rank == MPI_PROC_NULL)
        return &vb_request_finished;
    return send_to(comm, vb_comm_peer(comm, rank), vb_envelope_from(comm, channel, comm->rank, tag),
                   buffer, count, type, synchronous);
}

struct vb_request *vb_isend(const void *buffer, int64_t count, struct vb_type *type, int rank,
                            int tag, struct vb_comm *comm, enum vb_channel channel)
{
    return send_on(buffer, count, type, rank, tag, comm, channel, false);
}

struct vb_request *vb_send_start(const void *buffer, int64_t count, struct vb_type *type, int rank,
                                 int tag, struct vb_comm *comm, bool synchronous)
{
    struct vb_request *send =
        send_on(buffer, count, type, rank, tag, comm, VB_CHANNEL_USER, synchronous);
    // The caller may not call again for a while. Transports learn of room by polling; and in a byte
    // stream, the data of earlier sends leaves only once we have seen their answers.
    const struct vb_transfer *transfer = (struct vb_transfer *)send;
    if (!vb_request_is_done(send) && (vb_transfer_is_in_backlog(transfer) ||
                                      (!synchronous && vb_peer_takes_payloads(transfer->peer))))
        vb_progress(comm->endpoint);
    return send;
}
