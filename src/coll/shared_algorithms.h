// Blocking collectives on a segment: flags and slots, with no messages. All return an error class.
#pragma once

#include "coll/pairwise.h"
#include "coll/schedule.h"
#include "coll/shared.h"
#include "dt/arithmetic.h"

// Up to this many ranks, each reads from all others. Beyond, data goes up and down a tree.
#define VB_FLAT_RANKS VB_PAIRWISE_MAX

// Whether vb_shared_run() takes the call, on a segment of all `size` ranks.
static inline bool vb_shared_serves(int size, const struct vb_coll_call *call)
{
    switch (call->kind) {
    case VB_BARRIER:
    case VB_BCAST:
        return true;
    case VB_REDUCE:
    case VB_ALLREDUCE:
        return !vb_op_is_user(call->op);
    case VB_ALLGATHER:
        return call->receive.count * call->receive.type->size <= VB_SLOT_BYTES;
    case VB_ALLTOALL:
        return call->receive.count * call->receive.type->size * (size - 1) <= VB_SLOT_BYTES;
    default:
        return false;
    }
}

int vb_shared_run(struct vb_shared_coll *shared, const struct vb_coll_call *call);

// Roots are numbered as on the segment. Operations are predefined.
int vb_shared_bcast(struct vb_shared_coll *shared, struct vb_items data, int root);
int vb_shared_reduce(struct vb_shared_coll *shared, const struct vb_op *op, struct vb_items own,
                     char *result, int root);
int vb_shared_allreduce(struct vb_shared_coll *shared, const struct vb_op *op, struct vb_items own,
                        char *result);

// Keeps in step with a broadcast after an error. From its root, the others learn of that.
void vb_shared_bcast_failure(struct vb_shared_coll *shared, int root);

static inline bool vb_arrivals_serve(const struct vb_shared_coll *shared, int64_t bytes)
{
    return bytes <= (int64_t)sizeof(uint64_t) && shared->size <= VB_FLAT_RANKS &&
           vb_shared_is_usable(shared);
}

static VB_ALWAYS_INLINE int vb_arrivals_await(struct vb_shared_coll *shared)
{
    const struct vb_arrival *arrival = shared->arrivals;
    uint64_t round = shared->round;
    for (int member = 0, size = shared->size; member < size; member++, arrival++)
        if (vb_unlikely(!vb_shared_await(shared, member, &arrival->round, round)))
            return shared->error;
    return MPI_SUCCESS;
}

static VB_ALWAYS_INLINE int vb_arrivals_barrier(struct vb_shared_coll *shared)
{
    vb_shared_store(shared, &shared->arrivals[shared->rank].round, ++shared->round);
    return vb_arrivals_await(shared);
}

void vb_arrivals_combine(const struct vb_shared_coll *shared, vb_kernel *kernel, uint8_t element,
                         int64_t count, void *result);

// Of `count` packed elements, which fill `bytes`.
static VB_ALWAYS_INLINE int vb_arrivals_allreduce(struct vb_shared_coll *shared,
                                                  const struct vb_op *op, uint8_t element,
                                                  int64_t count, int64_t bytes, const void *own,
                                                  void *result)
{
    struct vb_arrival *arrivals = shared->arrivals, *ours = &arrivals[shared->rank];
    uint64_t parity = ++shared->round % 2;
    if (vb_likely(bytes == sizeof(uint64_t)))
        memcpy(&ours->values[parity], own, sizeof(uint64_t));
    else
        memcpy(&ours->values[parity], own, bytes);
    vb_shared_store(shared, &ours->round, shared->round);
    vb_kernel *kernel = vb_arithmetic_kernel(op->id, element); // While the line is on its way.
    int error = vb_arrivals_await(shared);
    if (vb_unlikely(error))
        return error;
    if (shared->size == 2)
        kernel(&arrivals[0].values[parity], &arrivals[1].values[parity], result, count);
    else
        vb_arrivals_combine(shared, kernel, element, count, result);
    return MPI_SUCCESS;
}
