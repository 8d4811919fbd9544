#include "coll/errors.h"
#include "boot/boot.h"
#include "coll/schedule.h"
#include <inttypes.h>

#define ADVICE "VERBATIM_COLL_CHECK=1 compares the ranks' calls."

int vb_coll_failed_upstream(struct vb_comm *comm, int rank)
{
    int error = vb_comm_error(comm);
    if (error)
        return error;
    return vb_fail(vb_boot.fault_tolerant ? MPIX_ERR_PROC_FAILED : MPI_ERR_OTHER,
                   "rank %d could not do its part in the collective: a rank has failed, or the "
                   "ranks' arguments differ. " ADVICE,
                   rank);
}

int vb_coll_size_differs(int rank, int64_t theirs, int64_t ours)
{
    if (theirs > ours)
        return vb_fail(MPI_ERR_TRUNCATE,
                       "rank %d sent more than the %" PRId64 " bytes that this rank expects in the "
                       "collective. Counts and datatypes must match; " ADVICE,
                       rank, ours);
    return vb_fail(MPI_ERR_NOT_SAME,
                   "rank %d sent %" PRId64 " bytes where this rank expects %" PRId64 " in the "
                   "collective. Counts and datatypes must match; " ADVICE,
                   rank, theirs, ours);
}

int vb_coll_sizes_differ(int rank, bool are_too_long)
{
    return vb_fail(are_too_long ? MPI_ERR_TRUNCATE : MPI_ERR_NOT_SAME,
                   "senders and receivers disagree on the size of a block of rank %d, or of one "
                   "that it passes on in the collective. Counts and datatypes must match; " ADVICE,
                   rank);
}

static bool coincide(struct vb_items sent, struct vb_items received)
{
    return sent.buffer == received.buffer && sent.type == received.type && received.count &&
           vb_items_bytes(sent);
}

// Compares what a rank sends to itself with where that goes, which finds the usual mistake and can
// refuse no correct call.
static bool is_aliased(const struct vb_coll_call *call, int rank)
{
    const struct vb_blocks *send = &call->send, *receive = &call->receive;
    switch (call->kind) {
    case VB_GATHER:
    case VB_GATHERV:
        return rank == call->root && coincide(vb_block(send, 0), vb_block(receive, rank));
    case VB_SCATTER:
    case VB_SCATTERV:
        return rank == call->root && coincide(vb_block(send, rank), vb_block(receive, 0));
    case VB_ALLGATHER:
    case VB_ALLGATHERV:
        return coincide(vb_block(send, 0), vb_block(receive, rank));
    case VB_ALLTOALL:
    case VB_ALLTOALLV:
        return coincide(vb_block(send, rank), vb_block(receive, rank));
    default:
        return call->op && send->buffer == receive->buffer && receive->type->size &&
               (receive->counts ? receive->counts[rank] : receive->count) &&
               (call->kind != VB_REDUCE || rank == call->root);
    }
}

int vb_coll_check_aliases(const struct vb_comm *comm, const struct vb_coll_call *call)
{
    if (comm->is_inter || vb_is_in_place(&call->send) || vb_is_in_place(&call->receive) ||
        vb_likely(!is_aliased(call, comm->rank)))
        return MPI_SUCCESS;
    bool scatters = call->kind == VB_SCATTER || call->kind == VB_SCATTERV;
    return vb_fail(MPI_ERR_BUFFER, "sendbuf and recvbuf overlap. Pass MPI_IN_PLACE as %s.",
                   scatters ? "recvbuf" : "sendbuf");
}
