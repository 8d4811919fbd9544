// The commonest accesses between hosts: a short array of one predefined type, or one addition. Each
// is a single work request, made with none of the cursors' work.
#include "osc/rma.h"

// Where the access lies, if it is allowed and the target's adapter reaches it.
static bool locate(const struct vb_win *win, const struct vb_rma_call *call, int64_t bytes,
                   struct vb_rdma_target *remote)
{
    const struct vb_target *target = &win->targets[call->target.rank];
    const struct vb_win_descriptor *descriptor = &win->descriptors[call->target.rank];
    int64_t offset;
    if (!target->pending || !vb_peer_has_rdma(target->pending->peer) || target->mapped ||
        win->flavor == MPI_WIN_FLAVOR_DYNAMIC || !descriptor->pinned ||
        !(win->epoch | target->epoch) || vb_peers.failures ||
        __builtin_mul_overflow(call->target.displacement, target->disp_unit, &offset) ||
        offset < 0 || bytes > target->size - offset)
        return false;
    *remote = (struct vb_rdma_target){target->pending->peer, descriptor->address + offset,
                                      &descriptor->key};
    return true;
}

static bool is_like_target(const struct vb_rma_buffer *buffer, const struct vb_rma_call *call)
{
    return !buffer->type ||
           (buffer->type == call->target.type && buffer->count == call->target.count);
}

// With nothing else under way, there is no order to keep.
static bool is_lone_addition(const struct vb_pending *pending, const struct vb_rma_call *call,
                             uint64_t address)
{
    return call->op == VB_OP_SUM && call->target.count == 1 && pending->win->nic_atomics &&
           vb_element_is_int64(call->target.type->element) && address % sizeof(uint64_t) == 0 &&
           vb_list_is_empty(&pending->operations) && !pending->accumulating;
}

bool vb_try_short_access(struct vb_win *win, const struct vb_rma_call *call)
{
    const struct vb_type *type = call->target.type;
    if (call->target.rank < 0 || !vb_type_is_element(type) || !type->dense ||
        call->target.count > VB_OSC_COPY_LIMIT || !is_like_target(&call->origin, call) ||
        !is_like_target(&call->result, call))
        return false;
    int64_t bytes = call->target.count * type->size;
    struct vb_rdma_target remote;
    if (bytes <= 0 || bytes > VB_OSC_COPY_LIMIT || !locate(win, call, bytes, &remote))
        return false;
    struct vb_pending *pending = win->targets[call->target.rank].pending;
    bool copies = call->op == VB_OP_PUT || call->op == VB_OP_GET;
    if (!copies && !is_lone_addition(pending, call, remote.address))
        return false;
    win->accessed = true;
    struct vb_operation *operation = vb_operation_new(pending);
    void *origin = (void *)call->origin.address, *result = (void *)call->result.address;
    bool writes = call->op == VB_OP_PUT;
    if (copies)
        vb_operation_copy(operation, &remote, (struct iovec){writes ? origin : result, bytes},
                          writes);
    else
        vb_operation_add(operation, &remote, origin, call->result.type ? result : NULL);
    vb_operation_release(operation);
    vb_pending_throttle(pending);
    return true;
}
