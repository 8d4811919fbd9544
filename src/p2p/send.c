// A send's first packet: the whole message, or an offer.
#include "p2p/send.h"
#include "p2p/buffered.h"
#include "p2p/failure.h"
#include "p2p/zero_copy.h"
#include "util/memory.h"

// A throttled send takes so little data along: the receiver keeps it within the envelope's room.
#define TOO_SMALL_TO_HOLD 16

static uint64_t held_back;
VB_COUNTER(held_back, "p2p_held_messages", VB_EVENTS,
           "Eager-sized messages held at this sender because their receiver was over its budget.");

static void forget_shortcuts(struct vb_comm *comm)
{
    free(comm->shortcuts);
    comm->shortcuts = NULL;
    comm->shortcut_count = 0;
}

struct vb_peer *vb_comm_peer(struct vb_comm *comm, int rank)
{
    struct vb_peer *peer = vb_shortcut(comm, rank);
    if (vb_likely(peer))
        return peer;
    peer = vb_peer_get(vb_comm_peer_id(comm, rank));
    if (!comm->shortcuts && !comm->revoked) {
        comm->shortcuts = vb_alloc_zeroed(comm->remote_size, sizeof(void *));
        comm->shortcut_count = comm->remote_size;
        vb_comm_at_release(comm, forget_shortcuts);
    }
    if (comm->shortcut_count)
        comm->shortcuts[rank] = peer;
    return peer;
}

static bool emit_whole(struct vb_transfer *send, bool is_answered)
{
    struct vb_rts header = {send->entry.envelope, vb_transfer_id(send), send->size};
    size_t header_size = is_answered ? sizeof header : sizeof header.envelope;
    char *packet = vb_packet_reserve(send->peer, header_size + send->size);
    if (!packet)
        return false;
    vb_cursor_pack(&send->cursor, packet + header_size, send->size);
    memcpy(packet, &header, header_size);
    vb_packet_commit(send->peer, is_answered ? VB_PACKET_SYNCHRONOUS : VB_PACKET_EAGER,
                     header_size + send->size, is_answered);
    vb_count_sent(send->peer->route, VB_EAGER, send->size);
    send->stage = is_answered ? VB_STAGE_REQUESTED : VB_STAGE_MOVING;
    return true;
}

static size_t describe_buffer(struct vb_transfer *send, void *description)
{
    if (send->peer->route == VB_ROUTE_IB) {
        if (send->rdma)
            vb_zero_copy_release(send);
        return vb_zero_copy_describe(send, description);
    }
    if (!vb_cursor_is_dense(&send->cursor))
        return 0;
    memcpy(description, &send->cursor.base, sizeof send->cursor.base);
    return sizeof send->cursor.base;
}

static bool emit_offer(struct vb_transfer *send, bool is_held)
{
    struct {
        struct vb_rts header;
        uint64_t description[VB_DESCRIPTION_MAX / sizeof(uint64_t)];
    } offer;
    // Describing may register memory, so it waits until there is room.
    if (!vb_packet_reserve(send->peer, sizeof offer))
        return false;
    offer.header = (struct vb_rts){send->entry.envelope, vb_transfer_id(send), send->size};
    size_t size = sizeof offer.header + (is_held ? 0 : describe_buffer(send, offer.description));
    void *packet = vb_packet_reserve(send->peer, size);
    if (!packet)
        return false;
    memcpy(packet, &offer, size);
    vb_packet_commit(send->peer, VB_PACKET_RTS, size, true);
    vb_count_sent(send->peer->route, VB_RENDEZVOUS, send->size);
    send->stage = VB_STAGE_REQUESTED;
    return true;
}

static bool emit_first(struct vb_outgoing *outgoing, struct vb_peer *peer)
{
    struct vb_transfer *send = VB_CONTAINER(outgoing, struct vb_transfer, outgoing);
    if (send->size > vb_eager_limits[peer->route])
        return emit_offer(send, false);
    if (!(peer->blocked & VB_BLOCKED_BY_THROTTLE))
        return emit_whole(send, send->synchronous);
    bool has_left =
        send->size > TOO_SMALL_TO_HOLD ? emit_offer(send, true) : emit_whole(send, true);
    held_back += has_left;
    return has_left;
}

static void first_left(struct vb_outgoing *outgoing, struct vb_peer *peer)
{
    struct vb_transfer *send = VB_CONTAINER(outgoing, struct vb_transfer, outgoing);
    if (send->stage == VB_STAGE_REQUESTED) {
        vb_watch_note_work();
        return;
    }
    bool was_sent = send->stage == VB_STAGE_MOVING;
    send->stage = VB_STAGE_MOVING;
    vb_transfer_finish(send, was_sent ? MPI_SUCCESS : vb_peer_error(peer));
}

struct vb_request *vb_send_to_peer(struct vb_comm *comm, struct vb_peer *peer,
                                   struct vb_envelope envelope, const void *buffer, int64_t count,
                                   struct vb_type *type, bool synchronous)
{
    if (!synchronous && vb_type_is_run(type, count) &&
        vb_eager_send(peer, envelope, vb_displace(buffer, type->true_lb), count * type->size))
        return &vb_request_finished;
    struct vb_transfer *send = vb_transfer_new(comm, peer, envelope, buffer, count, type);
    send->size = send->cursor.size;
    send->is_send = true;
    send->synchronous = synchronous;
    send->outgoing = (struct vb_outgoing){.emit = emit_first, .left = first_left};
    vb_transfer_begin(send, VB_STAGE_QUEUED);
    vb_packet_queue(peer, &send->outgoing);
    return &send->request;
}

struct vb_request *vb_isend_to(struct vb_peer *to, struct vb_envelope envelope, const void *buffer,
                               int64_t count, struct vb_type *type)
{
    return vb_send_to_peer(NULL, to, envelope, buffer, count, type, false);
}

static struct vb_request *send_on(const void *buffer, int64_t count, struct vb_type *type, int rank,
                                  int tag, struct vb_comm *comm, enum vb_channel channel,
                                  bool synchronous)
{
    if (vb_unlikely(comm->revoked) && channel != VB_CHANNEL_RECOVERY)
        return vb_transfer_failed(comm, vb_revoked_error(comm));
    if (rank == MPI_PROC_NULL)
        return &vb_request_finished;
    return vb_send_to_peer(comm, vb_comm_peer(comm, rank),
                           vb_envelope_from(comm, channel, comm->rank, tag), buffer, count, type,
                           synchronous);
}

struct vb_request *vb_isend(const void *buffer, int64_t count, struct vb_type *type, int rank,
                            int tag, struct vb_comm *comm, enum vb_channel channel)
{
    return send_on(buffer, count, type, rank, tag, comm, channel, false);
}

struct vb_request *vb_send_start(const void *buffer, int64_t count, struct vb_type *type, int rank,
                                 int tag, struct vb_comm *comm, enum vb_send_mode mode)
{
    if (mode == VB_SEND_BUFFERED) {
        int error = vb_buffered_send(buffer, count, type, rank, tag, comm);
        return error ? vb_transfer_failed(comm, error) : &vb_request_finished;
    }
    struct vb_request *send =
        send_on(buffer, count, type, rank, tag, comm, VB_CHANNEL_USER, mode == VB_SEND_SYNCHRONOUS);
    // Transports learn of room by polling, and the caller may not call again for a while.
    if (!vb_request_is_done(send) && ((struct vb_transfer *)send)->stage == VB_STAGE_QUEUED)
        vb_progress();
    return send;
}
