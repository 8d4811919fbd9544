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

static bool is_scatter(const struct vb_coll_call *call)
{
    return call->kind == VB_SCATTER || call->kind == VB_SCATTERV;
}

// Whether this rank gathers or scatters with its single block at the start of the array, where
// another rank's block lies.
static bool takes_foreign_block(const struct vb_coll_call *call, const struct vb_comm *comm)
{
    bool is_rooted = is_scatter(call) || call->kind == VB_GATHER || call->kind == VB_GATHERV;
    if (is_rooted ? comm->rank != call->root
                  : call->kind != VB_ALLGATHER && call->kind != VB_ALLGATHERV)
        return false;
    const struct vb_blocks *one = is_scatter(call) ? &call->receive : &call->send;
    const struct vb_blocks *all = is_scatter(call) ? &call->send : &call->receive;
    for (int rank = 0; rank < comm->size; rank++)
        if (coincide(vb_block(one, 0), vb_block(all, rank)))
            return true;
    return false;
}

static int fail_overlap(const struct vb_coll_call *call)
{
    return vb_fail(MPI_ERR_BUFFER, "sendbuf and recvbuf overlap. Pass MPI_IN_PLACE as %s.",
                   is_scatter(call) ? "recvbuf" : "sendbuf");
}

int vb_coll_resolve_aliases(const struct vb_comm *comm, struct vb_coll_call *call,
                            bool is_persistent)
{
    if (comm->is_inter || vb_is_in_place(&call->send) || vb_is_in_place(&call->receive))
        return MPI_SUCCESS;
    if (vb_likely(!is_aliased(call, comm->rank))) {
        if (vb_likely(call->send.buffer != call->receive.buffer ||
                      !takes_foreign_block(call, comm)))
            return MPI_SUCCESS;
        if (is_persistent || is_scatter(call))
            return fail_overlap(call);
        struct vb_items own = vb_block(&call->receive, comm->rank);
        int error = vb_copy(own.buffer, own.count, own.type, call->send.buffer, call->send.count,
                            call->send.type);
        if (error)
            return error;
    }
    // In place it has other algorithms, and no rank knows that the others would take them too.
    if (call->kind == VB_ALLTOALL || call->kind == VB_ALLTOALLV)
        return fail_overlap(call);
    (is_scatter(call) ? &call->receive : &call->send)->buffer = MPI_IN_PLACE;
    return MPI_SUCCESS;
}
