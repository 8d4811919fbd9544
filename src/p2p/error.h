// The errors that failed peers and revoked communicators give. Each comes with vb_failure().
#pragma once

#include "core/comm.h"

// For an operation that needs this failed peer.
VB_COLD int vb_peer_error(const struct vb_peer *peer);
VB_COLD int vb_revoked_error(const struct vb_comm *comm);

// For a communicator that is revoked or has lost a member; or MPI_SUCCESS.
int vb_comm_error(struct vb_comm *comm);

// Why a receive or probe of that rank, or of any, cannot expect a message; or MPI_SUCCESS.
int vb_source_error(struct vb_comm *comm, int rank);
