// The short ways (see p2p/eager.h), for a few bytes on a segment that is ready. They only spin: if
// a rank is late, the general way goes on from the same round or step.
#pragma once

#include "coll/state.h"
#include "p2p/eager.h"

// NULL unless the call may take a short way, as far as the communicator and the settings go.
static VB_ALWAYS_INLINE struct vb_shared_coll *vb_short_segment(MPI_Comm handle,
                                                                enum vb_coll_kind kind)
{
    const struct vb_comm *comm = vb_comm_of(handle);
    struct vb_coll_state *state = comm ? comm->coll : NULL;
    bool is_ready = state && state->is_ready && vb_is_auto(kind);
    return vb_likely(is_ready && vb_shared_is_usable(&state->shared)) ? &state->shared : NULL;
}

static VB_ALWAYS_INLINE bool vb_short_count(const struct vb_shared_coll *shared,
                                            enum vb_coll_kind kind)
{
    shared->uses->of[kind][VB_SHARED]++;
    return true;
}

static VB_ALWAYS_INLINE bool vb_barrier_short(MPI_Comm handle)
{
    struct vb_shared_coll *shared = vb_short_segment(handle, VB_BARRIER);
    return shared && shared->size <= VB_FLAT_RANKS &&
           vb_shared_arrive(shared, NULL, NULL, NULL, 0, 0, true) &&
           vb_short_count(shared, VB_BARRIER);
}

static VB_ALWAYS_INLINE bool vb_allreduce_short(const void *send, void *receive, int count,
                                                MPI_Datatype datatype, MPI_Op op, MPI_Comm handle)
{
    uint64_t bytes = vb_short_unit(datatype) * (unsigned)count;
    struct vb_shared_coll *shared =
        bytes - 1 < sizeof(uint64_t) ? vb_short_segment(handle, VB_ALLREDUCE) : NULL;
    if (vb_unlikely(!shared || shared->size > VB_FLAT_RANKS || !send || send == receive ||
                    (uintptr_t)receive <= (uintptr_t)MPI_IN_PLACE ||
                    (uintptr_t)op - VB_OP_NULL >= VB_OP_IDS))
        return false;
    vb_kernel *kernel = vb_op_kernel(vb_op_of(op), VB_ELEMENT_ID(datatype));
    const void *own = send == MPI_IN_PLACE ? receive : send;
    return kernel && vb_shared_arrive(shared, kernel, own, receive, count, bytes, true) &&
           vb_short_count(shared, VB_ALLREDUCE);
}

static VB_ALWAYS_INLINE bool vb_bcast_short(void *buffer, int count, MPI_Datatype datatype,
                                            int root, MPI_Comm handle)
{
    int64_t bytes = (int64_t)vb_short_unit(datatype) * count;
    struct vb_shared_coll *shared =
        bytes > 0 && bytes <= VB_ONE_LINE ? vb_short_segment(handle, VB_BCAST) : NULL;
    if (vb_unlikely(!shared || (unsigned)root >= (unsigned)shared->size ||
                    (uintptr_t)buffer <= (uintptr_t)MPI_IN_PLACE))
        return false;
    uint64_t step = shared->step + 1;
    if (root == shared->rank) {
        if (!vb_shared_has_room(shared, step))
            return false;
        vb_copy_short(vb_shared_claim(shared, step, bytes), buffer, bytes);
        vb_shared_post(shared, step, bytes);
    } else {
        struct vb_slot *slot = vb_shared_await_slot(shared, root, true);
        if (!slot || slot->total != bytes)
            return false;
        vb_copy_short(buffer, vb_slot_data(slot, bytes), bytes);
    }
    vb_shared_finish_call(shared, bytes);
    return vb_short_count(shared, VB_BCAST);
}
