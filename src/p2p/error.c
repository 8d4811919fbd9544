#include "p2p/error.h"

int vb_peer_error(const struct vb_peer *peer)
{
    vb_lock_process();
    return vb_fail(MPIX_ERR_PROC_FAILED, "cannot reach %s: %s", vb_peer_text(peer).text,
                   peer->main->failure);
}

int vb_revoked_error(const struct vb_comm *comm)
{
    return vb_fail(MPIX_ERR_REVOKED, "%s has been revoked. Make a new one with MPIX_Comm_shrink.",
                   vb_comm_text(comm).text);
}

int vb_comm_error(struct vb_comm *comm)
{
    if (comm->revoked)
        return vb_revoked_error(comm);
    const struct vb_group *failed = vb_comm_failed(comm);
    return failed->size ? vb_peer_error(vb_peer_get(vb_group_peer_id(failed, 0))) : MPI_SUCCESS;
}

static const struct vb_peer *unacknowledged_failure(struct vb_comm *comm)
{
    const struct vb_group *failed = vb_comm_failed(comm);
    for (int at = comm->main->acknowledged; at < failed->size; at++) {
        const struct vb_peer *peer = vb_peer_get(vb_group_peer_id(failed, at));
        if (peer->is_closed && vb_group_rank_of(comm->remote, peer->id) != MPI_UNDEFINED)
            return peer;
    }
    return NULL;
}

int vb_source_error(struct vb_comm *comm, int rank)
{
    if (comm->revoked)
        return vb_revoked_error(comm);
    if (!vb_peers.failures)
        return MPI_SUCCESS;
    const struct vb_peer *peer = rank == MPI_ANY_SOURCE
                                     ? unacknowledged_failure(comm)
                                     : vb_peer_if_known(vb_comm_peer_id(comm, rank));
    return peer && peer->is_closed ? vb_peer_error(peer) : MPI_SUCCESS;
}
