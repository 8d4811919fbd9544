// The commonest accesses between hosts: a short array of one predefined type, or one addition. Each
// is a single work request, made with none of the cursors' work.
#include "osc/transfer.h"

// Where the access lies, if it is allowed and the target's adapter reaches it.
static bool locate(const struct vb_win *win, const struct vb_access_call *call, int64_t bytes,
                   struct vb_rdma_target *remote)
{
    const struct vb_target *target = &win->targets[call->target.rank];
    const struct vb_exposure *exposure = &win->exposures[call->target.rank];
    int64_t offset;
    if (!target->traffic || !vb_peer_has_rdma(target->traffic->peer) || target->mapped ||
        win->flavor == MPI_WIN_FLAVOR_DYNAMIC || !exposure->pinned ||
        !(win->epoch | target->epoch) || vb_peers.failures ||
        __builtin_mul_overflow(call->target.displacement, target->disp_unit, &offset) ||
        offset < 0 || bytes > target->size - offset)
        return false;
    *remote =
        (struct vb_rdma_target){target->traffic->peer, exposure->address + offset, &exposure->key};
    return true;
}

static bool is_like_target(const struct vb_buffer *buffer, const struct vb_access_call *call)
{
    return !buffer->type ||
           (buffer->type == call->target.type && buffer->count == call->target.count);
}

// With nothing else under way, there is no order to keep.
static bool is_lone_addition(const struct vb_traffic *traffic, const struct vb_access_call *call,
                             uint64_t address)
{
    return call->op == VB_OP_SUM && call->target.count == 1 && traffic->win->nic_atomics &&
           vb_element_is_word(call->target.type->element) && address % sizeof(uint64_t) == 0 &&
           vb_list_is_empty(&traffic->operations) && !traffic->accumulating;
}

bool vb_try_short_access(struct vb_win *win, const struct vb_access_call *call)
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
    struct vb_traffic *traffic = win->targets[call->target.rank].traffic;
    bool copies = call->op == VB_OP_PUT || call->op == VB_OP_GET;
    if (!copies && !is_lone_addition(traffic, call, remote.address))
        return false;
    win->accessed = true;
    struct vb_operation *operation = vb_operation_new(traffic);
    void *origin = (void *)call->origin.address, *result = (void *)call->result.address;
    bool writes = call->op == VB_OP_PUT;
    if (copies)
        vb_operation_copy(operation, &remote, (struct iovec){writes ? origin : result, bytes},
                          writes);
    else
        vb_operation_add(operation, &remote, origin, call->result.type ? result : NULL);
    vb_operation_let_go(operation);
    vb_traffic_pace(traffic);
    return true;
}
