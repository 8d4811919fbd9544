// Checks an access, and chooses its way to the target.
#include "osc/dynamic.h"
#include "osc/rma.h"
#include "p2p/p2p.h"
#include <inttypes.h>

// Each block at the target costs a work request or a pinned page, so many small ones are cheaper
// packed and left to the target's processor.
#define FEW_BLOCKS 16

struct vb_operation *vb_rma_operation(struct vb_rma *rma)
{
    if (!rma->operation)
        rma->operation = vb_operation_new(vb_pending_to(rma->win, rma->rank));
    return rma->operation;
}

static bool is_mapped(const struct vb_rma *rma)
{
    return rma->win->targets[rma->rank].mapped || rma->rank == rma->win->rank;
}

void vb_rma_by_processor(struct vb_rma *rma, int64_t bytes)
{
    vb_osc_cpu_atomics += bytes / vb_element_types[rma->element].size;
    if (is_mapped(rma))
        vb_rma_mapped(rma, bytes);
    else
        vb_rma_by_am(rma, bytes);
}

static int accumulate(struct vb_rma *rma, int64_t bytes)
{
    bool may_be_pinned = rma->pinned || !rma->in_one_region;
    if (rma->win->nic_atomics && may_be_pinned && vb_element_is_int64(rma->element))
        return vb_rma_by_atomics(rma, bytes);
    vb_rma_by_processor(rma, bytes);
    return MPI_SUCCESS;
}

static bool try_directly(struct vb_rma *rma, int64_t bytes)
{
    const struct vb_cursor *remote = &rma->remote;
    if (!vb_rdma_pays(remote) && bytes > FEW_BLOCKS * vb_cursor_block_size(remote))
        return false;
    if (vb_peer_shares_memory(vb_win_peer(rma->win, rma->rank)) && vb_rma_by_cma(rma, bytes))
        return true;
    if (rma->pinned)
        vb_rma_by_rdma(rma, bytes);
    return rma->pinned;
}

static int move(struct vb_rma *rma)
{
    int64_t bytes = rma->sends ? rma->origin.size : rma->remote.size;
    if (!vb_rma_accumulates(rma)) {
        if (is_mapped(rma))
            vb_rma_mapped(rma, bytes);
        else if (bytes && !try_directly(rma, bytes))
            vb_rma_by_am(rma, bytes);
        return MPI_SUCCESS;
    }
    int error = accumulate(rma, bytes);
    if (error || !rma->fetches || bytes == rma->remote.size)
        return error;
    rma->op = VB_OP_NO_OP; // The origin was short, but the whole target is fetched.
    rma->sends = false;
    return accumulate(rma, rma->remote.size - bytes);
}

static bool holds_same_element(const struct vb_rma_buffer *buffer, const struct vb_type *target)
{
    if (!buffer->type || buffer->count == 0 || buffer->type->size == 0)
        return true;
    uint8_t ours = buffer->type->element, theirs = target->element;
    return ours != VB_ELEMENT_MIXED && vb_elements[ours].format == vb_elements[theirs].format &&
           vb_element_types[ours].size == vb_element_types[theirs].size;
}

static int check_types(const struct vb_rma_call *call)
{
    if (call->target.type->size == 0)
        return MPI_SUCCESS;
    if (call->target.type->element == VB_ELEMENT_MIXED ||
        !holds_same_element(&call->origin, call->target.type) ||
        !holds_same_element(&call->result, call->target.type))
        return vb_fail(MPI_ERR_TYPE, "the datatypes of an accumulate must all be made of one and "
                                     "the same predefined type. Use one call for each.");
    return MPI_SUCCESS;
}

static int check_sizes(const struct vb_rma *rma)
{
    if (rma->sends && rma->origin.size > rma->remote.size)
        return vb_fail(MPI_ERR_TRUNCATE,
                       "the origin gives %" PRId64 " bytes, but the target's count and datatype "
                       "take only %" PRId64 ". Make them match.",
                       rma->origin.size, rma->remote.size);
    if (rma->fetches && rma->remote.size > rma->result.size)
        return vb_fail(MPI_ERR_TRUNCATE,
                       "the target's count and datatype give %" PRId64 " bytes, but the buffer "
                       "takes only %" PRId64 ". Make them match.",
                       rma->remote.size, rma->result.size);
    return MPI_SUCCESS;
}

static int locate(struct vb_rma *rma, const struct vb_rma_call *call)
{
    const struct vb_target *target = &rma->win->targets[call->target.rank];
    const struct vb_win_descriptor *descriptor = &rma->win->descriptors[call->target.rank];
    struct vb_span span = vb_type_span(call->target.type, call->target.count);
    int64_t offset, first;
    bool overflows =
        __builtin_mul_overflow(call->target.displacement, target->disp_unit, &offset) ||
        __builtin_add_overflow(offset, span.offset, &first);
    if (overflows || first < 0 || span.bytes > target->size - first)
        return vb_fail(MPI_ERR_RMA_RANGE,
                       "%" PRId64 " bytes at displacement %" PRId64 " lie outside rank %d's "
                       "window, which has %" PRId64 " bytes. Displacements count in the target's "
                       "unit of %" PRId64 " bytes.",
                       span.bytes, call->target.displacement, call->target.rank, target->size,
                       target->disp_unit);
    rma->remote.base = vb_displace(rma->remote.base, (int64_t)descriptor->address + offset);
    rma->in_one_region = true;
    rma->pinned = descriptor->pinned;
    rma->key = descriptor->key;
    return MPI_SUCCESS;
}

static void describe(struct vb_rma *rma, const struct vb_rma_call *call)
{
    const struct vb_rma_buffer *origin = &call->origin, *result = &call->result;
    rma->element = call->target.type->element;
    rma->sends = origin->type;
    rma->fetches = result->type;
    rma->result_type = result->type;
    if (origin->type)
        vb_cursor_init(&rma->origin, origin->address, origin->count, origin->type);
    if (result->type)
        vb_cursor_init(&rma->result, result->address, result->count, result->type);
    vb_cursor_init(&rma->remote, NULL, call->target.count, call->target.type);
}

static int check_epoch(struct vb_win *win, int rank)
{
    if (win->epoch | win->targets[rank].epoch) {
        win->accessed = true;
        return MPI_SUCCESS;
    }
    if (win->started.open)
        return vb_fail(MPI_ERR_RMA_SYNC, "rank %d is not in the group given to MPI_Win_start.",
                       rank);
    return vb_fail(
        MPI_ERR_RMA_SYNC,
        "no access epoch is open to rank %d. Call MPI_Win_fence, MPI_Win_start, MPI_Win_lock or "
        "MPI_Win_lock_all first.",
        rank);
}

static int perform(struct vb_rma *rma, const struct vb_rma_call *call)
{
    struct vb_win *win = rma->win;
    if (call->target.rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    int error = check_epoch(win, call->target.rank);
    if (error)
        return error;
    if (vb_rma_accumulates(rma) && (error = check_types(call)))
        return error;
    if (!vb_type_is_element(call->target.type) || call->target.count > INT32_MAX)
        if ((error = vb_type_check_count(call->target.type, call->target.count)))
            return error;
    describe(rma, call);
    if ((error = check_sizes(rma)) || rma->remote.size == 0)
        return error;
    if (vb_unlikely(win->unconfirmed))
        return vb_win_failure(win);
    if (vb_unlikely(vb_peers.failures) && vb_win_peer(win, call->target.rank)->failure)
        return vb_peer_error(vb_win_peer(win, call->target.rank));
    error = win->flavor == MPI_WIN_FLAVOR_DYNAMIC
                ? vb_dynamic_locate(rma, call->target.displacement)
                : locate(rma, call);
    return error ? error : move(rma);
}

static VB_NOINLINE int access_by_cursors(struct vb_win *win, const struct vb_rma_call *call,
                                         struct vb_request **request)
{
    struct vb_rma rma = {
        .win = win, .rank = call->target.rank, .op = call->op, .compare = call->compare};
    int error = perform(&rma, call);
    struct vb_operation *operation = rma.operation;
    if (request && !error)
        *request = operation ? vb_operation_request(operation) : &vb_request_finished;
    if (!operation)
        return error;
    if (rma.fetches && !vb_cursor_is_dense(&rma.result))
        vb_type_retain(operation->retained = rma.result_type);
    if (error)
        vb_operation_await(operation, 0); // The caller may now reuse its buffers.
    struct vb_pending *pending = operation->pending;
    vb_operation_release(operation);
    vb_pending_throttle(pending);
    return error;
}

int vb_rma_start(struct vb_win *win, const struct vb_rma_call *call, struct vb_request **request)
{
    if (!request && vb_try_short_access(win, call))
        return MPI_SUCCESS;
    return access_by_cursors(win, call, request);
}
