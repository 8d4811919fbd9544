#include "coll/call_signature.h"
#include "coll/choose.h"
#include "core/topology.h"

struct vb_call_signature vb_call_signature_of(const struct vb_comm_layout *layout,
                                              const struct vb_coll_call *call,
                                              enum vb_coll_form form, int function)
{
    struct vb_call_signature signature = {
        .function = function,
        .kind = call->kind,
        .form = form,
        .algorithm = layout->spans_jobs ? 0 : (int32_t)vb_coll_settings[call->kind].choice,
        .root = vb_coll_has_root(call->kind) ? call->root : 0};
    if (call->op && signature.root != MPI_PROC_NULL) {
        signature.op = call->op->id;
        signature.commutative = call->op->commutative;
        signature.element = function || vb_op_is_user(call->op) ? 0 : call->receive.type->element;
    }
    return signature;
}

static struct vb_signature of_any_type(int64_t bytes)
{
    return (struct vb_signature){.bytes = bytes,
                                 .copies = bytes,
                                 .run_elements = {VB_ELEMENT_BYTE},
                                 .run_count = bytes > 0,
                                 .is_packed = true};
}

static struct vb_signature of_block(const struct vb_call_signature *signature,
                                    const struct vb_blocks *blocks, int index)
{
    if (!signature->function)
        return of_any_type(vb_block_bytes(blocks, index));
    return vb_signature_of(blocks->counts ? blocks->counts[index] : blocks->count,
                           blocks->types ? blocks->types[index] : blocks->type);
}

// Several edges between two ranks need not pair up in their order, so only their sum counts.
static struct vb_signature of_edges(const struct vb_call_signature *signature,
                                    const struct vb_blocks *blocks, bool one_block,
                                    const int *ranks, int count, int rank)
{
    struct vb_signature data = {0};
    for (int index = 0, edges = 0; index < count; index++)
        if (ranks[index] == rank) {
            struct vb_signature edge = of_block(signature, blocks, one_block ? 0 : index);
            data = edges++ ? of_any_type(data.bytes + edge.bytes) : edge;
        }
    return data;
}

static void set_rooted_data(struct vb_call_signature *signature,
                            const struct vb_comm_layout *layout, const struct vb_coll_call *call,
                            int rank)
{
    bool outwards = call->kind != VB_GATHER && call->kind != VB_GATHERV && call->kind != VB_REDUCE;
    bool scatters = outwards && call->kind != VB_BCAST;
    const struct vb_blocks *at_root = scatters ? &call->send : &call->receive;
    const struct vb_blocks *at_others = outwards ? &call->receive : &call->send;
    if (call->root == (layout->remote_size ? MPI_ROOT : layout->rank))
        *(outwards ? &signature->sends : &signature->expects) = of_block(signature, at_root, rank);
    if (call->root == rank)
        *(outwards ? &signature->expects : &signature->sends) =
            vb_is_in_place(at_others) ? of_block(signature, at_root, rank)
                                      : of_block(signature, at_others, 0);
}

void vb_call_signature_set_data(struct vb_call_signature *signature,
                                const struct vb_comm_layout *layout,
                                const struct vb_coll_call *call, int rank)
{
    const struct vb_blocks *send = &call->send, *receive = &call->receive;
    const struct vb_topology *topology = layout->topology;
    if (vb_coll_has_root(call->kind)) {
        set_rooted_data(signature, layout, call, rank);
    } else if (call->kind == VB_NEIGHBOR_ALLGATHER || call->kind == VB_NEIGHBOR_ALLTOALL) {
        signature->sends = of_edges(signature, send, call->kind == VB_NEIGHBOR_ALLGATHER,
                                    topology->destinations, topology->destination_count, rank);
        signature->expects =
            of_edges(signature, receive, false, topology->sources, topology->source_count, rank);
    } else if (call->kind == VB_ALLGATHER || call->kind == VB_ALLGATHERV) {
        signature->sends = vb_is_in_place(send) ? of_block(signature, receive, layout->rank)
                                                : of_block(signature, send, 0);
        signature->expects = of_block(signature, receive, rank);
    } else if (call->kind == VB_ALLTOALL || call->kind == VB_ALLTOALLV) {
        signature->sends = of_block(signature, vb_is_in_place(send) ? receive : send, rank);
        signature->expects = of_block(signature, receive, rank);
    } else if (call->kind == VB_REDUCE_SCATTER && layout->remote_size) {
        int64_t bytes = vb_blocks_bytes(receive, layout->size);
        struct vb_blocks all =
            vb_blocks(NULL, bytes ? bytes / receive->type->size : 0, receive->type);
        signature->sends = signature->expects = of_block(signature, &all, 0);
    } else if (call->kind != VB_BARRIER) {
        signature->sends = of_block(signature, receive, rank);
        signature->expects = of_block(signature, receive, layout->rank);
    }
    signature->bytes_sent = signature->sends.bytes;
    signature->bytes_expected = signature->expects.bytes;
}

bool vb_coll_is_regular(const struct vb_comm_layout *layout, const struct vb_coll_call *call)
{
    bool varies = call->kind == VB_GATHERV || call->kind == VB_SCATTERV ||
                  call->kind == VB_NEIGHBOR_ALLGATHER || call->kind == VB_NEIGHBOR_ALLTOALL ||
                  call->receive.counts;
    return call->kind == VB_BARRIER || !(varies || layout->remote_size);
}

// All but the root have data on one side only.
void vb_call_signature_set_regular_data(struct vb_call_signature *signature,
                                        const struct vb_comm_layout *layout,
                                        const struct vb_coll_call *call)
{
    bool has_root = vb_coll_has_root(call->kind);
    vb_call_signature_set_data(signature, layout, call, has_root ? call->root : layout->rank);
    if (!has_root || call->root == layout->rank)
        return;
    signature->sends = signature->expects =
        signature->bytes_sent ? signature->sends : signature->expects;
    signature->bytes_sent = signature->bytes_expected = signature->sends.bytes;
}
