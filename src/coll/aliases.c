#include "coll/aliases.h"
#include "coll/schedule.h"
#include "util/diagnostic.h"

static bool coincide(struct vb_items sent, struct vb_items received)
{
    return sent.buffer == received.buffer && sent.type == received.type &&
           sent.count == received.count && vb_items_bytes(sent);
}

// Compares what a rank sends to itself with where that goes, which finds the usual mistake and
// matches no correct call.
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

int vb_coll_resolve_aliases(const struct vb_comm *comm, struct vb_coll_call *call)
{
    if (comm->is_inter || vb_is_in_place(&call->send) || vb_is_in_place(&call->receive) ||
        vb_likely(!is_aliased(call, comm->rank)))
        return MPI_SUCCESS;
    // In place it has other algorithms, and no rank knows that the others would take them too.
    if (call->kind == VB_ALLTOALL || call->kind == VB_ALLTOALLV)
        return vb_fail(MPI_ERR_BUFFER,
                       "sendbuf and recvbuf overlap. Pass MPI_IN_PLACE as sendbuf.");
    bool scatters = call->kind == VB_SCATTER || call->kind == VB_SCATTERV;
    (scatters ? &call->receive : &call->send)->buffer = MPI_IN_PLACE;
    return MPI_SUCCESS;
}
