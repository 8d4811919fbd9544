// Sends on the user's channel.
#pragma once

#include "p2p/eager.h"

// The short way (p2p/eager.h), for a message that shares a cache line with its envelope.
static VB_ALWAYS_INLINE bool vb_isend_short(const void *buffer, int count, MPI_Datatype datatype,
                                            int rank, int tag, MPI_Comm handle,
                                            MPI_Request *request)
{
    uint64_t unit = vb_short_unit(datatype), size = unit * (unsigned)count; // Huge if negative.
    if (vb_unlikely(!unit || size > VB_ONE_LINE || tag < 0 || !request))
        return false;
    struct vb_comm *comm = vb_comm_of(handle);
    struct vb_peer *peer = vb_short_peer(buffer, comm, rank);
    if (vb_unlikely(!peer))
        return false;
    *request = (MPI_Request)&vb_request_finished; // Now, so that no register is kept for it.
    return vb_eager_send_short(peer, comm, tag, buffer, (int64_t)size);
}

static VB_ALWAYS_INLINE bool vb_send_short(const void *buffer, int count, MPI_Datatype datatype,
                                           int rank, int tag, MPI_Comm handle)
{
    if (!vb_isend_short(buffer, count, datatype, rank, tag, handle, &(MPI_Request){NULL}))
        return false;
    vb_end_burst();
    return true;
}

// The general way: as vb_isend(). It may make progress, so it is not for tasks and continuations.
struct vb_request *vb_send_start(const void *buffer, int64_t count, struct vb_type *type, int rank,
                                 int tag, struct vb_comm *comm, bool synchronous);

static inline int vb_send_nonblocking(const void *buffer, int64_t count, struct vb_type *type,
                                      int rank, int tag, struct vb_comm *comm, bool synchronous,
                                      struct vb_request **request)
{
    *request = vb_send_start(buffer, count, type, rank, tag, comm, synchronous);
    return MPI_SUCCESS;
}

static inline int vb_send(const void *buffer, int64_t count, struct vb_type *type, int rank,
                          int tag, struct vb_comm *comm, bool synchronous)
{
    struct vb_request *send = vb_send_start(buffer, count, type, rank, tag, comm, synchronous);
    vb_end_burst();
    return send == &vb_request_finished ? MPI_SUCCESS : vb_wait(send, MPI_STATUS_IGNORE);
}

// As vb_isend_to(), for a communicator that hears of errors, or NULL.
struct vb_request *vb_send_to_peer(struct vb_comm *comm, struct vb_peer *peer,
                                   struct vb_envelope envelope, const void *buffer, int64_t count,
                                   struct vb_type *type, bool synchronous);
