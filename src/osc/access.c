// Checks an access, and chooses its way to the target.
#include "osc/access.h"
#include "osc/am.h"
#include "osc/describe.h"
#include "osc/dynamic.h"
#include "osc/load_store.h"
#include "p2p/p2p.h"
#include <inttypes.h>

// Up to here, a put or get goes in active messages rather than wait for the target's keys.
#define KEYLESS_MAX (64 * VB_KIB)

static int move(struct vb_rma *rma)
{
    int64_t bytes = vb_rma_sends(rma->op) ? rma->origin.size : rma->remote.size;
    if (!vb_rma_accumulates(rma->op)) {
        if (bytes == 0 || vb_rma_by_load_store(rma, bytes))
            rma->target->win->counts.mapped_bytes += bytes;
        else if (!vb_rma_put_get(rma, bytes))
            vb_rma_by_am(rma, bytes);
        return MPI_SUCCESS;
    }
    int error = vb_rma_accumulate(rma, bytes);
    if (error || !rma->fetches || bytes == rma->remote.size)
        return error;
    rma->op = VB_OP_NO_OP; // The origin was short, but the whole target is fetched.
    return vb_rma_accumulate(rma, rma->remote.size - bytes);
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
    if (rma->origin.size > rma->remote.size)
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
    const struct vb_win_descriptor *its = &rma->target->descriptor;
    struct vb_span span = vb_type_span(call->target.type, call->target.count);
    int64_t offset;
    if (!vb_target_locate(rma->target, call->target.displacement, span, &offset))
        return vb_fail(MPI_ERR_RMA_RANGE,
                       "%" PRId64 " bytes at displacement %" PRId64 " lie outside rank %d's "
                       "window, which has %" PRId64 " bytes. Displacements count in the target's "
                       "unit of %" PRId64 " bytes.",
                       span.bytes, call->target.displacement, call->target.rank, its->size,
                       its->disp_unit);
    rma->remote.base = vb_displace(rma->remote.base, (int64_t)its->address + offset);
    rma->in_one_attachment = true;
    rma->memory = (struct vb_attachment){its->address, its->address + its->size, its->key,
                                         its->pinned, its->is_host_memory};
    return MPI_SUCCESS;
}

// An access need not wait for the target's descriptor if it is surely within bounds, and if active
// messages suit it.
VB_COLD static int meet_target(const struct vb_rma *rma, const struct vb_rma_call *call)
{
    struct vb_target *target = rma->target;
    vb_target_ask_description(target);
    bool wants_keys = vb_rma_accumulates(rma->op) ? vb_rma_needs_lease(target->lease, rma->element)
                                                  : rma->remote.size > KEYLESS_MAX;
    bool fits =
        vb_target_locate(target, call->target.displacement,
                         vb_type_span(call->target.type, call->target.count), &(int64_t){0});
    return fits && !wants_keys ? MPI_SUCCESS : vb_target_describe(target);
}

static void describe(struct vb_rma *rma, const struct vb_rma_call *call)
{
    const struct vb_rma_buffer *origin = &call->origin, *result = &call->result;
    if (rma->op == VB_OP_COMPARE_SWAP)
        vb_copy(rma->compare, 1, origin->type, call->compare, 1, origin->type);
    if (origin->type)
        vb_cursor_init(&rma->origin, origin->address, origin->count, origin->type);
    if (result->type)
        vb_cursor_init(&rma->result, result->address, result->count, result->type);
    vb_cursor_init(&rma->remote, NULL, call->target.count, call->target.type);
}

static int refuse_access(const struct vb_win *win, int rank)
{
    if (win->started.open)
        return vb_fail(MPI_ERR_RMA_SYNC, "rank %d is not in the group given to MPI_Win_start.",
                       rank);
    return vb_fail(
        MPI_ERR_RMA_SYNC,
        "no access epoch is open to rank %d. Call MPI_Win_fence, MPI_Win_start, MPI_Win_lock or "
        "MPI_Win_lock_all first.",
        rank);
}

static VB_ALWAYS_INLINE int prepare(struct vb_rma *rma, const struct vb_rma_call *call)
{
    int error;
    if (vb_rma_accumulates(rma->op) && (error = check_types(call)))
        return error;
    if (!vb_type_is_element(call->target.type) || call->target.count > INT32_MAX)
        if ((error = vb_type_check_count(call->target.type, call->target.count)))
            return error;
    describe(rma, call);
    return check_sizes(rma);
}

static int perform(struct vb_rma *rma, const struct vb_rma_call *call)
{
    struct vb_target *target = rma->target;
    struct vb_win *win = target->win;
    if (!(win->epoch | target->epoch))
        return refuse_access(win, target->rank);
    if (!win->accessed)
        vb_win_note_access(win);
    int error = prepare(rma, call);
    if (error || rma->remote.size == 0)
        return error;
    if (vb_unlikely(win->unconfirmed))
        return vb_win_failure(win);
    if (vb_unlikely(target->peer->failure))
        return vb_peer_error(target->peer);
    if (win->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        error = vb_dynamic_locate(rma, call->target.displacement);
    else if (vb_likely(target->is_described) || !(error = meet_target(rma, call)))
        error = locate(rma, call);
    return error ? error : move(rma);
}

int vb_rma_start(struct vb_win *win, const struct vb_rma_call *call, struct vb_request **request)
{
    struct vb_rma rma = {
        .op = call->op, .element = call->target.type->element, .fetches = call->result.type};
    int error = MPI_SUCCESS;
    if (call->target.rank != MPI_PROC_NULL) {
        rma.target = vb_target_of(win, call->target.rank);
        error = perform(&rma, call);
    }
    struct vb_operation *operation = rma.operation;
    if (request && !error)
        *request = operation ? vb_operation_request(operation) : &vb_request_finished;
    if (!operation)
        return error;
    if (!vb_cursor_is_dense(&rma.result))
        vb_type_retain(operation->retained = call->result.type);
    else if (operation->queued && !vb_cursor_is_dense(&rma.origin))
        vb_type_retain(operation->retained = call->origin.type);
    if (error)
        vb_operation_await(operation, 0); // The caller may now reuse its buffers.
    vb_operation_release(operation);
    if (vb_target_backlog(rma.target) > VB_OPERATIONS_MAX)
        vb_target_await(rma.target, VB_OPERATIONS_MAX / 2);
    return error;
}

int64_t vb_rma_try_mapped(struct vb_target *target, const struct vb_rma_call *call)
{
    struct vb_rma rma = {.target = target,
                         .op = call->op,
                         .element = call->target.type->element,
                         .fetches = call->result.type};
    if (prepare(&rma, call) || rma.remote.size == 0 ||
        (vb_rma_sends(rma.op) && rma.origin.size < rma.remote.size) || locate(&rma, call))
        return 0;
    vb_rma_by_load_store(&rma, rma.remote.size);
    return rma.remote.size;
}
