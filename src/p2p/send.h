// Sends on the user's channel.
#pragma once

#include "dt/cursor.h"
#include "p2p/eager.h"

enum vb_send_mode { VB_SEND_STANDARD, VB_SEND_SYNCHRONOUS, VB_SEND_BUFFERED };

static inline struct vb_envelope vb_envelope_from(const struct vb_comm *comm,
                                                  enum vb_channel channel, int source, int tag)
{
    return (struct vb_envelope){comm->context + channel, source, tag};
}

// The peer of a rank that this communicator has reached before, while it is not revoked; else NULL.
static inline struct vb_peer *vb_shortcut(const struct vb_comm *comm, int rank)
{
    return vb_likely((unsigned)rank < comm->shortcut_count) ? comm->shortcuts[rank] : NULL;
}

// The peer of that rank, which then has a shortcut.
struct vb_peer *vb_comm_peer(struct vb_comm *comm, int rank);

// True if the message has left. If not, nothing was done.
static VB_ALWAYS_INLINE bool vb_send_at_once(const void *buffer, int64_t count,
                                             const struct vb_type *type, int rank, int tag,
                                             const struct vb_comm *comm)
{
    if (vb_unlikely(!type->dense))
        return false;
    int64_t size = count * type->size;
    const char *data = vb_type_is_element(type) ? buffer : vb_displace(buffer, type->true_lb);
    struct vb_peer *peer = vb_shortcut(comm, rank);
    if (vb_unlikely(!peer))
        return false;
    if (vb_likely(size <= VB_ONE_LINE) && vb_eager_send_short(peer, comm, tag, data, size))
        return true;
    return vb_eager_send(peer, vb_envelope_from(comm, VB_CHANNEL_USER, comm->rank, tag), data,
                         size);
}

// As vb_isend(), in any mode. It may make progress, so it is not for tasks and continuations.
struct vb_request *vb_send_start(const void *buffer, int64_t count, struct vb_type *type, int rank,
                                 int tag, struct vb_comm *comm, enum vb_send_mode mode);

static VB_ALWAYS_INLINE int vb_send(const void *buffer, int64_t count, struct vb_type *type,
                                    int rank, int tag, struct vb_comm *comm, enum vb_send_mode mode)
{
    if (mode == VB_SEND_STANDARD && vb_send_at_once(buffer, count, type, rank, tag, comm)) {
        vb_ib_end_burst();
        return MPI_SUCCESS;
    }
    return vb_wait(vb_send_start(buffer, count, type, rank, tag, comm, mode), MPI_STATUS_IGNORE);
}

static VB_ALWAYS_INLINE int vb_send_nonblocking(const void *buffer, int64_t count,
                                                struct vb_type *type, int rank, int tag,
                                                struct vb_comm *comm, enum vb_send_mode mode,
                                                struct vb_request **request)
{
    if (mode == VB_SEND_STANDARD && vb_send_at_once(buffer, count, type, rank, tag, comm))
        *request = &vb_request_finished;
    else
        *request = vb_send_start(buffer, count, type, rank, tag, comm, mode);
    return MPI_SUCCESS;
}

// MPI_Isend of a few elements of a predefined type, from the caller's unchecked arguments. It takes
// only calls that are plainly good; a negative count gives a size that is not.
static VB_ALWAYS_INLINE bool vb_isend_short(const void *buffer, int count, MPI_Datatype datatype,
                                            int rank, int tag, MPI_Comm handle,
                                            MPI_Request *request)
{
    uintptr_t element = (uintptr_t)datatype - VB_ELEMENT_HANDLES;
    if (vb_unlikely(element >= VB_ELEMENT_IDS))
        return false;
    uint64_t size = (uint64_t)vb_dense_element_sizes[element] * (unsigned)count;
    if (vb_unlikely(size - 1 >= VB_ONE_LINE || tag < 0))
        return false;
    struct vb_comm *comm = vb_comm_of(handle);
    if (vb_unlikely(!comm || (uintptr_t)buffer <= (uintptr_t)MPI_IN_PLACE))
        return false;
    struct vb_peer *peer = vb_shortcut(comm, rank);
    if (vb_unlikely(!peer || !request))
        return false;
    *request = (MPI_Request)&vb_request_finished; // Now, so that no register is kept for it.
    return vb_eager_send_short(peer, comm, tag, buffer, (int64_t)size);
}

// As vb_isend_to(), for a communicator that hears of errors, or NULL.
struct vb_request *vb_send_to_peer(struct vb_comm *comm, struct vb_peer *peer,
                                   struct vb_envelope envelope, const void *buffer, int64_t count,
                                   struct vb_type *type, bool synchronous);
