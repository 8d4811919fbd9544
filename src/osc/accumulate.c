// Accumulates. A single addition, fetch or compare-and-swap of an aligned 64-bit integer in pinned
// memory goes to the target's adapter, while osc/lease.h allows. All else is left to a processor.
#include "osc/atomics.h"
#include "osc/lease.h"
#include "osc/load_store.h"

#define WORD ((int64_t)sizeof(uint64_t))

static uint64_t first_address(struct vb_cursor cursor)
{
    return (uintptr_t)vb_cursor_next(&cursor, WORD).iov_base;
}

static void by_adapter(struct vb_rma *rma)
{
    struct vb_rdma_target word = {rma->target->peer, first_address(rma->remote), &rma->memory.key};
    struct vb_rdma_atomic atomic = {.swaps = rma->op == VB_OP_COMPARE_SWAP};
    if (vb_rma_sends(rma->op))
        vb_cursor_pack(&rma->origin, &atomic.operand, WORD);
    memcpy(&atomic.expected, rma->compare, WORD);
    if (rma->fetches)
        atomic.old = vb_cursor_next(&rma->result, WORD).iov_base;
    unsigned flags =
        vb_atomics_order(rma->target, word.address, rma->fetches, vb_rma_sends(rma->op));
    struct vb_operation *operation = vb_rma_operation(rma);
    operation->kind = VB_OPERATION_ATOMIC;
    vb_rdma_atomic(&word, &atomic, flags, &operation->completion);
    vb_osc_nic_atomics++;
}

static bool suits_adapter(const struct vb_rma *rma)
{
    return rma->remote.size == WORD && rma->memory.pinned &&
           vb_is_one_atomic(rma->op, first_address(rma->remote));
}

int vb_rma_accumulate(struct vb_rma *rma, int64_t bytes)
{
    struct vb_target *target = rma->target;
    if (bytes == 0)
        return MPI_SUCCESS;
    if (vb_rma_needs_lease(target->lease, rma->element)) {
        bool suits = suits_adapter(rma);
        int error = suits && target->lease == VB_LEASE_UNTRIED ? vb_lease_take(target) : 0;
        if (suits && target->lease == VB_LEASE_HELD) {
            by_adapter(rma);
            return MPI_SUCCESS;
        }
        if (error || (error = vb_lease_give_up(target)))
            return error;
    }
    target->win->counts.cpu_atomics += bytes / vb_element_types[rma->element].size;
    if (!vb_rma_by_load_store(rma, bytes))
        vb_rma_by_am(rma, bytes);
    return MPI_SUCCESS;
}
