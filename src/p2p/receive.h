// Receives, and the messages that they meet.
#pragma once

#include "p2p/eager.h"
#include "p2p/transfer.h"
#include "p2p/wait.h"

// Of so many receives from a ring, one makes progress for whatever else is under way.
#define VB_RING_RECEIVES_PER_ROUND 128

void vb_receive_listen(void);

// Matches it with the oldest message that fits. Or else queues it, and offers its buffer if it can.
void vb_receive_post(struct vb_transfer *receive);

// Takes from the queue the oldest receive for a message that has just come, or gives NULL.
static VB_ALWAYS_INLINE struct vb_transfer *vb_receive_match(struct vb_peer *from, uint8_t kind,
                                                             const struct vb_envelope *sent)
{
    struct vb_posted *entry = vb_posted_find(from->endpoint, sent);
    if (!entry)
        return NULL;
    struct vb_transfer *receive = VB_CONTAINER(entry, struct vb_transfer, entry);
    vb_transfer_unpost(receive);
    if (vb_unlikely(receive->is_offered) && kind != VB_PACKET_RTS)
        vb_transfer_drop_offer(receive);
    vb_offers_count_arrival(from, sent);
    return receive;
}

// Sets a matched receive's status, `peer`, `partner` and `size`, for data that is yet to come.
void vb_receive_adopt(struct vb_transfer *receive, struct vb_peer *from, const struct vb_rts *rts);

// Gives a receive a message that is in no queue, and frees the message.
void vb_receive_take(struct vb_transfer *receive, struct vb_unexpected *message);

// A finished receive from MPI_PROC_NULL.
struct vb_request *vb_receive_from_nobody(struct vb_endpoint *endpoint);

// The short way (p2p/eager.h), for a receive that no message waits for.
static VB_ALWAYS_INLINE bool vb_irecv_short(void *buffer, int count, MPI_Datatype datatype,
                                            int rank, int tag, MPI_Comm handle,
                                            MPI_Request *request)
{
    uint64_t unit = vb_short_unit(datatype), size = unit * count;
    struct vb_comm *comm = vb_comm_of(handle);
    struct vb_peer *from = vb_short_peer(buffer, comm, rank);
    if (vb_unlikely(!unit || count < 0 || !request || !from || !vb_is_receive_tag(comm, tag) ||
                    from->is_closed))
        return false;
    struct vb_endpoint *endpoint = comm->endpoint;
    struct vb_envelope wanted = vb_envelope_from(comm, VB_CHANNEL_USER, rank, tag);
    if (vb_unexpected_find(endpoint, wanted))
        return false;
    struct vb_cursor data;
    vb_cursor_init_bytes(&data, buffer, (int64_t)size);
    struct vb_transfer *receive = vb_transfer_new(endpoint, comm, from, wanted, data, NULL);
    vb_transfer_post(receive, endpoint, comm);
    *request = (MPI_Request)receive;
    return true;
}

// Takes an eager packet if that is the message, and no older receive's.
static VB_ALWAYS_INLINE bool vb_receive_packet(void *buffer, uint64_t capacity,
                                               struct vb_endpoint *endpoint,
                                               struct vb_envelope wanted, const void *packet,
                                               size_t packet_size, MPI_Status *status)
{
    const struct vb_envelope *sent = packet;
    int64_t size = (int64_t)(packet_size - sizeof *sent);
    if (vb_unlikely(!vb_envelope_matches(&wanted, sent) || (uint64_t)size > capacity ||
                    vb_posted_find(endpoint, sent)))
        return false;
    vb_copy_bytes(buffer, (const char *)(sent + 1), size);
    vb_status_describe(status, sent->source, sent->tag, size);
    return true;
}

// The same for the ring's next packet, which is large. One of another kind is at least fetched,
// while the caller posts its receive.
bool vb_receive_large(void *buffer, uint64_t capacity, struct vb_shm_connection *connection,
                      struct vb_envelope wanted, MPI_Status *status);

// Spins for a short while on the peer's ring, and takes its next packet straight from there if it
// can. After false, nothing was done.
static VB_ALWAYS_INLINE bool vb_receive_from_ring(void *buffer, uint64_t capacity,
                                                  struct vb_peer *from, int rank, int tag,
                                                  struct vb_comm *comm, MPI_Status *status)
{
    struct vb_shm_connection *connection = from ? from->shm : NULL;
    if (!connection || !connection->in.at.ring ||
        (from->blocked & (VB_BLOCKED_BY_BACKLOG | VB_BLOCKED_BY_NOTES)) ||
        vb_has_exclusive_work(~0U))
        return false;
    struct vb_envelope wanted = vb_envelope_from(comm, VB_CHANNEL_USER, rank, tag);
    if (++comm->endpoint->ring_receives % VB_RING_RECEIVES_PER_ROUND == 0 ||
        vb_unexpected_find(comm->endpoint, wanted))
        return false;
    vb_end_burst();
    vb_note_application_polled();
    struct vb_ring_place at = connection->in.at;
    const struct vb_frame *frame;
    for (int spins = vb_spin_limit; !(frame = vb_ring_peek(at)); spins--)
        if (spins <= 0)
            return false;
    size_t size = frame->size;
    if (vb_unlikely(size >= VB_SHM_LARGE))
        return vb_receive_large(buffer, capacity, connection, wanted, status);
    if (vb_unlikely(frame->kind != VB_PACKET_EAGER) ||
        !vb_receive_packet(buffer, capacity, comm->endpoint, wanted, frame + 1, size, status))
        return false;
    vb_shm_consume(connection, size);
    return true;
}

static VB_ALWAYS_INLINE bool vb_receive_short(void *buffer, int count, MPI_Datatype datatype,
                                              int rank, int tag, MPI_Comm handle,
                                              MPI_Status *status)
{
    uint64_t unit = vb_short_unit(datatype), size = unit * count;
    struct vb_comm *comm = vb_comm_of(handle);
    return vb_likely(unit && count >= 0 && vb_is_receive_tag(comm, tag)) &&
           vb_receive_from_ring(buffer, size, vb_short_peer(buffer, comm, rank), rank, tag, comm,
                                status);
}

// The general way.
static inline int vb_receive_nonblocking(void *buffer, int64_t count, struct vb_type *type,
                                         int rank, int tag, struct vb_comm *comm,
                                         struct vb_request **request)
{
    *request = vb_irecv(buffer, count, type, rank, tag, comm, VB_CHANNEL_USER);
    return MPI_SUCCESS;
}

static inline int vb_receive(void *buffer, int64_t count, struct vb_type *type, int rank, int tag,
                             struct vb_comm *comm, MPI_Status *status)
{
    return vb_wait(vb_irecv(buffer, count, type, rank, tag, comm, VB_CHANNEL_USER), status);
}
