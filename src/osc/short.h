// The short way of an access: an array of one predefined type, the same on all sides, to a target
// that has been used before, by loads and stores or as one work request. These take the caller's
// unchecked arguments, and return false for any other call, which osc/access.h then takes.
#pragma once

#include "osc/atomics.h"
#include "osc/load_store.h"

#define VB_SHORT_FETCH_MAX 256

struct vb_short_access {
    struct vb_win *win;
    struct vb_target *target;
    uintptr_t element;
    int64_t offset, bytes;
};

static inline bool vb_is_buffer(const void *address)
{
    return (uintptr_t)address > (uintptr_t)MPI_IN_PLACE;
}

// False unless an epoch is open to it.
static VB_ALWAYS_INLINE bool vb_short_find(struct vb_short_access *access, int rank,
                                           MPI_Datatype datatype, MPI_Win handle)
{
    struct vb_win *win = access->win = vb_object_of(handle, VB_KIND_WIN);
    access->element = (uintptr_t)datatype - VB_ELEMENT_HANDLES;
    return vb_likely(win && access->element < VB_ELEMENT_IDS &&
                     (access->target = vb_rank_table_peek(&win->targets, rank)) &&
                     (win->epoch | access->target->epoch));
}

static VB_ALWAYS_INLINE bool vb_short_locate(struct vb_short_access *access, MPI_Aint displacement,
                                             int count)
{
    const struct vb_type *type = &vb_element_types[access->element];
    access->bytes = count * type->size;
    return vb_likely(type->dense && access->bytes > 0 &&
                     vb_target_locate(access->target, displacement,
                                      (struct vb_span){0, access->bytes}, &access->offset));
}

// Entry points call this first unless they hold the biased lock, so that one thread pays nothing.
// RDMA needs the process's lock.
static inline void vb_short_lock_for(int rank, MPI_Win handle)
{
    const struct vb_win *win = vb_object_of(handle, VB_KIND_WIN);
    const struct vb_target *target = win ? vb_rank_table_peek(&win->targets, rank) : NULL;
    if (target && (target->short_rdma_max || target->lease == VB_LEASE_HELD))
        vb_lock_process();
}

static VB_ALWAYS_INLINE bool vb_short_rdma(const struct vb_short_access *access, void *local,
                                           bool writes)
{
    struct vb_target *target = access->target;
    uint64_t address = target->descriptor.address + access->offset;
    if (access->bytes > target->short_rdma_max ||
        !(writes ? vb_rdma_try_write(&target->shortcut, address, local, access->bytes)
                 : vb_rdma_try_read(&target->shortcut, address, local, access->bytes)))
        return false;
    vb_target_note_rdma(target, access->bytes, writes);
    return true;
}

static VB_ALWAYS_INLINE bool vb_short_copy(const struct vb_short_access *access, void *local,
                                           bool writes)
{
    struct vb_target *target = access->target;
    vb_win_note_access(access->win);
    if (!target->mapped)
        return vb_short_rdma(access, local, writes);
    char *memory = target->mapped + access->offset;
    access->win->counts.mapped_bytes += access->bytes;
    vb_win_copy(writes ? memory : local, writes ? local : memory, access->bytes);
    return true;
}

// A lease is held only on pinned memory. The pointers need no alignment.
static VB_ALWAYS_INLINE bool vb_short_atomic(struct vb_short_access *access, MPI_Aint displacement,
                                             uint8_t op, const void *origin, const void *compare,
                                             void *result)
{
    struct vb_target *target = access->target;
    uint64_t operand = 0, expected = 0;
    if ((op != VB_OP_NO_OP && !vb_is_buffer(origin)) ||
        !vb_target_locate(target, displacement, (struct vb_span){0, sizeof operand},
                          &access->offset))
        return false;
    uint64_t word = target->descriptor.address + access->offset;
    if (!vb_is_one_atomic(op, word))
        return false;
    vb_win_note_access(access->win);
    unsigned flags = vb_atomics_order(target, word, result, op != VB_OP_NO_OP);
    if (op != VB_OP_NO_OP)
        memcpy(&operand, origin, sizeof operand);
    if (compare)
        memcpy(&expected, compare, sizeof expected);
    if (!(compare ? vb_rdma_try_swap(&target->shortcut, word, operand, result, flags, expected)
                  : vb_rdma_try_add(&target->shortcut, word, operand, result, flags)))
        return false;
    vb_osc_nic_atomics++;
    return true;
}

static VB_ALWAYS_INLINE bool vb_short_by_adapter(struct vb_short_access *access,
                                                 MPI_Aint displacement, uintptr_t op,
                                                 const void *origin, const void *compare,
                                                 void *result)
{
    if (compare)
        return vb_short_atomic(access, displacement, VB_OP_COMPARE_SWAP, origin, compare, result);
    if (op == VB_OP_SUM)
        return vb_short_atomic(access, displacement, VB_OP_SUM, origin, NULL, result);
    return op == VB_OP_NO_OP && result &&
           vb_short_atomic(access, displacement, VB_OP_NO_OP, NULL, NULL, result);
}

// `result` may be NULL. With `compare`, it is a compare-and-swap whose `op` is MPI_REPLACE.
static VB_ALWAYS_INLINE bool vb_short_update(struct vb_short_access *access, MPI_Aint displacement,
                                             int count, MPI_Op handle, const void *origin,
                                             const void *compare, void *result)
{
    struct vb_target *target = access->target;
    uintptr_t op = (uintptr_t)handle;
    uint8_t lease = target->lease;
    if (vb_rma_needs_lease(lease, access->element))
        return lease == VB_LEASE_HELD && count == 1 &&
               vb_short_by_adapter(access, displacement, op, origin, compare, result);
    if (!vb_short_locate(access, displacement, count) ||
        (compare && !vb_rma_can_compare(&vb_element_types[access->element])) ||
        op - VB_OP_NULL >= VB_OP_IDS || (op == VB_OP_NO_OP ? !result : !vb_is_buffer(origin)))
        return false;
    bool computes = op != VB_OP_REPLACE && op != VB_OP_NO_OP;
    vb_kernel *kernel = computes ? vb_op_kernel(vb_op_with_id(op), access->element) : NULL;
    if (!target->mapped || (computes && !kernel) ||
        access->bytes > (result ? VB_SHORT_FETCH_MAX : VB_ACCUMULATOR_CHUNK))
        return false;
    char *memory = target->mapped + access->offset;
    char old[VB_SHORT_FETCH_MAX]; // So that the result may be the origin's own variable.
    vb_win_note_access(access->win);
    access->win->counts.cpu_atomics += count;
    vb_accumulator_enter(access->win, target->sync);
    if (result)
        vb_win_copy(old, memory, access->bytes);
    if (kernel)
        kernel(origin, memory, memory, count);
    else if (op == VB_OP_REPLACE && (!compare || memcmp(memory, compare, access->bytes) == 0))
        vb_win_copy(memory, origin, access->bytes);
    vb_accumulator_leave(target->sync);
    if (result)
        vb_win_copy(result, old, access->bytes);
    return true;
}

static VB_ALWAYS_INLINE bool vb_put_short(const void *origin, int origin_count,
                                          MPI_Datatype origin_type, int rank, MPI_Aint displacement,
                                          int count, MPI_Datatype type, MPI_Win win)
{
    struct vb_short_access access;
    return vb_is_buffer(origin) && origin_count == count && origin_type == type &&
           vb_short_find(&access, rank, type, win) &&
           vb_short_locate(&access, displacement, count) &&
           vb_short_copy(&access, (void *)origin, true);
}

static VB_ALWAYS_INLINE bool vb_get_short(void *result, int result_count, MPI_Datatype result_type,
                                          int rank, MPI_Aint displacement, int count,
                                          MPI_Datatype type, MPI_Win win)
{
    struct vb_short_access access;
    return vb_is_buffer(result) && result_count == count && result_type == type &&
           vb_short_find(&access, rank, type, win) &&
           vb_short_locate(&access, displacement, count) && vb_short_copy(&access, result, false);
}

static VB_ALWAYS_INLINE bool vb_accumulate_short(const void *origin, int origin_count,
                                                 MPI_Datatype origin_type, int rank,
                                                 MPI_Aint displacement, int count,
                                                 MPI_Datatype type, MPI_Op op, MPI_Win win)
{
    struct vb_short_access access;
    return origin_count == count && origin_type == type &&
           vb_short_find(&access, rank, type, win) &&
           vb_short_update(&access, displacement, count, op, origin, NULL, NULL);
}

static VB_ALWAYS_INLINE bool vb_get_accumulate_short(const void *origin, int origin_count,
                                                     MPI_Datatype origin_type, void *result,
                                                     int result_count, MPI_Datatype result_type,
                                                     int rank, MPI_Aint displacement, int count,
                                                     MPI_Datatype type, MPI_Op op, MPI_Win win)
{
    struct vb_short_access access;
    return (op == MPI_NO_OP || (origin_count == count && origin_type == type)) &&
           vb_is_buffer(result) && result_count == count && result_type == type &&
           vb_short_find(&access, rank, type, win) &&
           vb_short_update(&access, displacement, count, op, origin, NULL, result);
}

static VB_ALWAYS_INLINE bool vb_fetch_and_op_short(const void *origin, void *result,
                                                   MPI_Datatype type, int rank,
                                                   MPI_Aint displacement, MPI_Op op, MPI_Win win)
{
    return vb_get_accumulate_short(origin, 1, type, result, 1, type, rank, displacement, 1, type,
                                   op, win);
}

static VB_ALWAYS_INLINE bool vb_compare_and_swap_short(const void *origin, const void *compare,
                                                       void *result, MPI_Datatype type, int rank,
                                                       MPI_Aint displacement, MPI_Win win)
{
    struct vb_short_access access;
    return vb_is_buffer(compare) && vb_is_buffer(result) &&
           vb_short_find(&access, rank, type, win) &&
           vb_short_update(&access, displacement, 1, MPI_REPLACE, origin, compare, result);
}
