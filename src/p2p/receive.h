// Receives, and the messages that they meet.
#pragma once

#include "p2p/send.h"
#include "p2p/transfer.h"
#include "p2p/unexpected.h"

VB_EXTERN struct vb_gauge vb_posted_length;

// A receive that is neither posted nor matched. `comm` and `from` may be NULL.
static VB_ALWAYS_INLINE struct vb_transfer *vb_receive_new(struct vb_comm *comm,
                                                           struct vb_peer *from,
                                                           struct vb_envelope wanted, void *buffer,
                                                           int64_t count, struct vb_type *type)
{
    struct vb_transfer *receive = vb_transfer_new(comm, from, wanted, buffer, count, type);
    receive->stage = VB_STAGE_OVER;
    receive->is_send = false;
    return receive;
}

// Matches it with the oldest message that fits, or else queues it.
void vb_receive_post(struct vb_transfer *receive);

static VB_ALWAYS_INLINE void vb_receive_enqueue(struct vb_transfer *receive, struct vb_comm *comm)
{
    receive->stage = VB_STAGE_POSTED;
    vb_posted_add(&receive->entry);
    vb_gauge_raise(&vb_posted_length, 1);
    if (comm)
        vb_gauge_raise(&comm->posted, 1);
}

static inline void vb_receive_unpost(struct vb_transfer *receive)
{
    vb_posted_remove(&receive->entry);
    receive->stage = VB_STAGE_OVER;
    vb_gauge_lower(&vb_posted_length, 1);
    if (vb_transfer_comm(receive))
        vb_gauge_lower(&vb_transfer_comm(receive)->posted, 1);
}

// Gives a receive a message that is in no queue, and frees the message.
void vb_receive_take(struct vb_transfer *receive, struct vb_unexpected *message);

// A finished receive from MPI_PROC_NULL.
struct vb_request *vb_receive_from_nobody(void);

static VB_ALWAYS_INLINE int vb_receive_nonblocking(void *buffer, int64_t count,
                                                   struct vb_type *type, int rank, int tag,
                                                   struct vb_comm *comm,
                                                   struct vb_request **request)
{
    struct vb_peer *from = vb_shortcut(comm, rank);
    if (vb_unlikely(!from || from->is_closed || !type->dense || !vb_transfer_pool.free ||
                    !vb_list_is_empty(&vb_unexpected))) {
        *request = vb_irecv(buffer, count, type, rank, tag, comm, VB_CHANNEL_USER);
        return MPI_SUCCESS;
    }
    struct vb_envelope wanted = vb_envelope_from(comm, VB_CHANNEL_USER, rank, tag);
    struct vb_transfer *receive = vb_receive_new(comm, from, wanted, buffer, count, type);
    vb_receive_enqueue(receive, comm);
    *request = &receive->request;
    return MPI_SUCCESS;
}

static VB_ALWAYS_INLINE int vb_receive(void *buffer, int64_t count, struct vb_type *type, int rank,
                                       int tag, struct vb_comm *comm, MPI_Status *status)
{
    struct vb_peer *from = vb_shortcut(comm, rank);
    if (vb_likely(from && type->dense) &&
        vb_eager_receive(from, vb_envelope_from(comm, VB_CHANNEL_USER, rank, tag),
                         vb_displace(buffer, type->true_lb), count * type->size, status))
        return MPI_SUCCESS;
    return vb_wait(vb_irecv(buffer, count, type, rank, tag, comm, VB_CHANNEL_USER), status);
}
