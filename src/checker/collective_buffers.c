#include "checker/collective_buffers.h"
#include "core/topology.h"
#include "util/memory.h"

// How many of a side's blocks count.
struct used_blocks {
    int blocks;
    const int *neighbors; // Or NULL. The block of MPI_PROC_NULL is left alone.
    int in_place;         // 1 more than the block that holds this rank's own data already, or 0.
};

static struct vb_buffer_use *use_of(const struct vb_site *site, const char *name, bool is_written,
                                    const struct vb_blocks *all, struct used_blocks side)
{
    if (side.blocks == 0 || vb_is_in_place(all))
        return NULL;
    if (!all->counts && !side.neighbors) {
        struct vb_items whole = {all->buffer, all->count * side.blocks, all->type};
        int64_t after = all->count * side.in_place, before = side.in_place ? after - all->count : 0;
        struct vb_items parts[] = {vb_items_part(whole, 0, before),
                                   vb_items_part(whole, after, whole.count - after)};
        return vb_buffer_use_new(site, name, is_written, parts, 2);
    }
    struct vb_items *blocks = vb_realloc(NULL, (size_t)side.blocks, sizeof *blocks);
    int count = 0;
    for (int at = 0; at < side.blocks; at++)
        if (at + 1 != side.in_place && (!side.neighbors || side.neighbors[at] != MPI_PROC_NULL))
            blocks[count++] = vb_block(all, at);
    struct vb_buffer_use *use = vb_buffer_use_new(site, name, is_written, blocks, count);
    free(blocks);
    return use;
}

static bool has_destination(const struct vb_topology *topology)
{
    for (int at = 0; at < topology->destination_count; at++)
        if (topology->destinations[at] != MPI_PROC_NULL)
            return true;
    return false;
}

// Each side becomes one block.
static void join_scattered_blocks(const struct vb_comm *comm, struct vb_coll_call *call)
{
    const int64_t *counts = call->receive.counts;
    int64_t all = counts ? 0 : call->receive.count * comm->size;
    for (int rank = 0; counts && rank < comm->size; rank++)
        all += counts[rank];
    call->send.count = all;
    call->receive.count = vb_is_in_place(&call->send) ? all
                          : counts                    ? counts[comm->rank]
                                                      : call->receive.count;
    call->receive.counts = NULL;
}

struct vb_buffer_use *vb_collective_buffers(const struct vb_site *site, const struct vb_comm *comm,
                                            const struct vb_coll_call *given)
{
    struct vb_coll_call call = *given;
    const struct vb_topology *topology = comm->topology;
    bool is_root = call.root == (comm->is_inter ? MPI_ROOT : comm->rank), is_leaf = call.root >= 0;
    struct used_blocks send = {.blocks = 1}, receive = {.blocks = 1};
    switch (call.kind) {
    case VB_BARRIER:
        return NULL;
    case VB_BCAST:
        receive.blocks = is_root || is_leaf;
        return use_of(site, "buffer", !is_root, &call.receive, receive);
    case VB_GATHER:
    case VB_GATHERV:
    case VB_REDUCE:
        send.blocks = is_leaf;
        receive.blocks = !is_root ? 0 : call.kind == VB_REDUCE ? 1 : comm->remote_size;
        break;
    case VB_SCATTER:
    case VB_SCATTERV:
        send.blocks = is_root ? comm->remote_size : 0;
        receive.blocks = is_leaf;
        break;
    case VB_ALLTOALL:
    case VB_ALLTOALLV:
        send.blocks = receive.blocks = comm->remote_size;
        break;
    case VB_ALLGATHER:
    case VB_ALLGATHERV:
        receive.blocks = comm->remote_size;
        break;
    case VB_REDUCE_SCATTER:
        join_scattered_blocks(comm, &call);
        break;
    case VB_EXSCAN:
        receive.blocks = comm->rank > 0;
        break;
    case VB_NEIGHBOR_ALLGATHER:
    case VB_NEIGHBOR_ALLTOALL:
        send = call.kind == VB_NEIGHBOR_ALLGATHER
                   ? (struct used_blocks){.blocks = has_destination(topology)}
                   : (struct used_blocks){topology->destination_count, topology->destinations, 0};
        receive = (struct used_blocks){topology->source_count, topology->sources, 0};
        break;
    default:
        break;
    }
    if (vb_is_in_place(&call.send) && !call.op && call.kind != VB_ALLTOALL &&
        call.kind != VB_ALLTOALLV)
        receive.in_place = comm->rank + 1;
    struct vb_buffer_use *read = use_of(site, "sendbuf", false, &call.send, send);
    struct vb_buffer_use *written = use_of(site, "recvbuf", true, &call.receive, receive);
    if (read)
        read->next = written;
    return read ?: written;
}
