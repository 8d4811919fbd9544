// What a failed peer or a revoked communicator does to the messages that wait.
#pragma once

#include "p2p/p2p.h"

// Fails all that waits for each newly failed peer. True if there was one.
bool vb_close_failed_peers(void);

// Has the transports check on every peer that this rank waits for, and on `also`, which may be
// NULL.
void vb_probe_awaited_peers(struct vb_peer *also);

VB_COLD int vb_revoked_error(const struct vb_comm *comm);

// The error for a communicator that is revoked or has lost a member; or MPI_SUCCESS.
int vb_comm_error(struct vb_comm *comm);

// Why a receive or probe of that rank, or of any, cannot expect a message; or MPI_SUCCESS.
int vb_source_error(struct vb_comm *comm, int rank);

VB_COLD int vb_wildcard_error(const struct vb_request *request);

// For an active request: MPIX_ERR_PROC_FAILED_PENDING, with vb_failure(), if it is a receive from
// any source that a failed rank might have been meant to serve. Else MPI_SUCCESS.
static inline int vb_request_pending_error(const struct vb_request *request)
{
    return vb_unlikely(vb_peers.failures) ? vb_wildcard_error(request) : MPI_SUCCESS;
}
