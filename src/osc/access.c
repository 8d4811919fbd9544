// Checks an access, and chooses its way to the target.
#include "osc/dynamic.h"
#include "osc/transfer.h"
#include "p2p/p2p.h"
#include <inttypes.h>

// Each block at the target costs a work request or a pinned page, so many small ones are cheaper
// packed and left to the target's processor.
#define FEW_BLOCKS 16

struct vb_operation *vb_transfer_operation(struct vb_transfer *transfer)
{
    if (!transfer->operation)
        transfer->operation = vb_operation_new(vb_traffic_to(transfer->win, transfer->rank));
    return transfer->operation;
}

static bool is_mapped(const struct vb_transfer *transfer)
{
    return transfer->win->targets[transfer->rank].mapped || transfer->rank == transfer->win->rank;
}

void vb_transfer_by_processor(struct vb_transfer *transfer, int64_t bytes)
{
    vb_osc_cpu_atomics += bytes / vb_element_types[transfer->element].size;
    if (is_mapped(transfer))
        vb_transfer_mapped(transfer, bytes);
    else
        vb_transfer_by_requests(transfer, bytes);
}

static int accumulate(struct vb_transfer *transfer, int64_t bytes)
{
    bool may_be_pinned = transfer->pinned || !transfer->in_one_region;
    if (transfer->win->nic_atomics && may_be_pinned && vb_element_is_word(transfer->element))
        return vb_transfer_by_atomics(transfer, bytes);
    vb_transfer_by_processor(transfer, bytes);
    return MPI_SUCCESS;
}

static bool try_directly(struct vb_transfer *transfer, int64_t bytes)
{
    const struct vb_cursor *remote = &transfer->remote;
    if (!vb_rdma_pays(remote) && bytes > FEW_BLOCKS * vb_cursor_block_size(remote))
        return false;
    if (vb_peer_shares_memory(vb_win_peer(transfer->win, transfer->rank)) &&
        vb_transfer_by_cma(transfer, bytes))
        return true;
    if (transfer->pinned)
        vb_transfer_by_rdma(transfer, bytes);
    return transfer->pinned;
}

static int move(struct vb_transfer *transfer)
{
    int64_t bytes = transfer->sends ? transfer->origin.size : transfer->remote.size;
    if (!vb_transfer_accumulates(transfer)) {
        if (is_mapped(transfer))
            vb_transfer_mapped(transfer, bytes);
        else if (bytes && !try_directly(transfer, bytes))
            vb_transfer_by_requests(transfer, bytes);
        return MPI_SUCCESS;
    }
    int error = accumulate(transfer, bytes);
    if (error || !transfer->fetches || bytes == transfer->remote.size)
        return error;
    transfer->op = VB_OP_NO_OP; // The origin was short, but the whole target is fetched.
    transfer->sends = false;
    return accumulate(transfer, transfer->remote.size - bytes);
}

static bool holds_same_element(const struct vb_buffer *buffer, const struct vb_type *target)
{
    if (!buffer->type || buffer->count == 0 || buffer->type->size == 0)
        return true;
    uint8_t ours = buffer->type->element, theirs = target->element;
    return ours != VB_ELEMENT_MIXED && vb_elements[ours].format == vb_elements[theirs].format &&
           vb_element_types[ours].size == vb_element_types[theirs].size;
}

static int check_types(const struct vb_access_call *call)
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

static int check_sizes(const struct vb_transfer *transfer)
{
    if (transfer->sends && transfer->origin.size > transfer->remote.size)
        return vb_fail(MPI_ERR_TRUNCATE,
                       "the origin gives %" PRId64 " bytes, but the target's count and datatype "
                       "take only %" PRId64 ". Make them match.",
                       transfer->origin.size, transfer->remote.size);
    if (transfer->fetches && transfer->remote.size > transfer->result.size)
        return vb_fail(MPI_ERR_TRUNCATE,
                       "the target's count and datatype give %" PRId64 " bytes, but the buffer "
                       "takes only %" PRId64 ". Make them match.",
                       transfer->remote.size, transfer->result.size);
    return MPI_SUCCESS;
}

static int locate(struct vb_transfer *transfer, const struct vb_access_call *call)
{
    const struct vb_target *target = &transfer->win->targets[call->target.rank];
    const struct vb_exposure *exposure = &transfer->win->exposures[call->target.rank];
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
    transfer->remote.base = vb_displace(transfer->remote.base, (int64_t)exposure->address + offset);
    transfer->in_one_region = true;
    transfer->pinned = exposure->pinned;
    transfer->key = exposure->key;
    return MPI_SUCCESS;
}

static void describe(struct vb_transfer *transfer, const struct vb_access_call *call)
{
    const struct vb_buffer *origin = &call->origin, *result = &call->result;
    transfer->element = call->target.type->element;
    transfer->sends = origin->type;
    transfer->fetches = result->type;
    transfer->result_type = result->type;
    if (origin->type)
        vb_cursor_init(&transfer->origin, origin->address, origin->count, origin->type);
    if (result->type)
        vb_cursor_init(&transfer->result, result->address, result->count, result->type);
    vb_cursor_init(&transfer->remote, NULL, call->target.count, call->target.type);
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

static int perform(struct vb_transfer *transfer, const struct vb_access_call *call)
{
    struct vb_win *win = transfer->win;
    if (call->target.rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    int error = check_epoch(win, call->target.rank);
    if (error)
        return error;
    if (vb_transfer_accumulates(transfer) && (error = check_types(call)))
        return error;
    if (!vb_type_is_element(call->target.type) || call->target.count > INT32_MAX)
        if ((error = vb_type_check_count(call->target.type, call->target.count)))
            return error;
    describe(transfer, call);
    if ((error = check_sizes(transfer)) || transfer->remote.size == 0)
        return error;
    if (vb_unlikely(win->unconfirmed))
        return vb_win_failure(win);
    if (vb_unlikely(vb_peers.failures) && vb_win_peer(win, call->target.rank)->failure)
        return vb_peer_error(vb_win_peer(win, call->target.rank));
    error = win->flavor == MPI_WIN_FLAVOR_DYNAMIC
                ? vb_dynamic_locate(transfer, call->target.displacement)
                : locate(transfer, call);
    return error ? error : move(transfer);
}

static VB_NOINLINE int access_by_cursors(struct vb_win *win, const struct vb_access_call *call,
                                         struct vb_request **request)
{
    struct vb_transfer transfer = {
        .win = win, .rank = call->target.rank, .op = call->op, .compare = call->compare};
    int error = perform(&transfer, call);
    struct vb_operation *operation = transfer.operation;
    if (request && !error)
        *request = operation ? vb_operation_request(operation) : &vb_request_finished;
    if (!operation)
        return error;
    if (transfer.fetches && !vb_cursor_is_dense(&transfer.result))
        vb_type_retain(operation->retained = transfer.result_type);
    if (error)
        vb_operation_await(operation, 0); // The caller may now reuse its buffers.
    struct vb_traffic *traffic = operation->traffic;
    vb_operation_let_go(operation);
    vb_traffic_pace(traffic);
    return error;
}

int vb_access(struct vb_win *win, const struct vb_access_call *call, struct vb_request **request)
{
    if (!request && vb_try_short_access(win, call))
        return MPI_SUCCESS;
    return access_by_cursors(win, call, request);
}
