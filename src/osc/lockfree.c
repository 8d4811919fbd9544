#include "osc/lockfree.h"
#include "osc/access.h"
#include "p2p/wait.h"

// One side of an access, unchecked.
struct side {
    const void *address;
    int64_t count;
    MPI_Datatype type;
};

static VB_COLD void index_targets(struct vb_win *win)
{
    vb_lock_some(vb_bit_of(win->endpoint));
    vb_win_index_mapped(win);
    vb_unlock();
}

static VB_ALWAYS_INLINE struct vb_tally *own_tally(void)
{
    return vb_tally_peek() ?: vb_tally_search();
}

static VB_ALWAYS_INLINE struct vb_target *find(MPI_Win handle, int rank, unsigned epochs)
{
    struct vb_win *win = vb_object_of(handle, VB_KIND_WIN);
    if (vb_unlikely(!win))
        return NULL;
    if (vb_unlikely(!win->mapped_targets))
        index_targets(win);
    return vb_lockfree_find(win, rank, epochs);
}

// The memory of an array of one predefined type, or NULL.
static VB_ALWAYS_INLINE char *locate_array(struct vb_target *target, MPI_Aint displacement,
                                           struct side remote, int64_t *bytes)
{
    struct vb_short_access access = {.target = target};
    if (remote.count != (int)remote.count ||
        !vb_lockfree_locate(&access, displacement, (int)remote.count, remote.type))
        return NULL;
    *bytes = access.bytes;
    return target->mapped + access.offset;
}

static VB_ALWAYS_INLINE bool is_like(struct side side, struct side remote)
{
    return vb_is_buffer(side.address) && side.count == remote.count && side.type == remote.type;
}

static VB_ALWAYS_INLINE void note(struct vb_win *win, _Atomic uint64_t *count, int64_t amount)
{
    if (vb_unlikely(!win->accessed))
        vb_win_note_access(win);
    vb_tally_add(count, amount);
}

// What an entry point checks. With a count of 0 the handle may point anywhere.
static bool resolve(struct side side, bool is_local, struct vb_rma_buffer *buffer)
{
    struct vb_type *type = vb_type_of(side.type);
    if (side.count <= 0 || (!vb_type_is_element(type) && !vb_object_of(side.type, VB_KIND_TYPE)))
        return false;
    *buffer = (struct vb_rma_buffer){side.address, side.count, type};
    return type->committed && !vb_type_check_count(type, side.count) &&
           (!is_local || vb_is_buffer(side.address) || (!side.address && type->true_lb));
}

// Any datatypes, and any size. `sides` are the origin, the result and the target's.
static VB_NOINLINE bool access_generally(struct vb_target *target, MPI_Aint displacement,
                                         uint8_t op, const struct side sides[3], bool fetches,
                                         const void *compare)
{
    struct vb_rma_call call = {.op = op, .compare = compare};
    struct vb_rma_buffer remote;
    if (displacement < 0 || !resolve(sides[2], false, &remote) ||
        (vb_rma_sends(op) && !resolve(sides[0], true, &call.origin)) ||
        (fetches && !resolve(sides[1], true, &call.result)))
        return false;
    bool accumulates = vb_rma_accumulates(op);
    if (accumulates &&
        (vb_rma_needs_lease(target->lease, remote.type->element) ||
         (op >= VB_OP_NULL && vb_op_check_accumulate(vb_op_with_id(op), remote.type))))
        return false;
    call.target.displacement = displacement;
    call.target.count = remote.count;
    call.target.type = remote.type;
    struct vb_tally *tally = own_tally();
    int64_t bytes = tally ? vb_rma_try_mapped(target, &call) : 0;
    if (bytes == 0)
        return false;
    if (accumulates)
        note(target->win, &tally->cpu_atomics, bytes / vb_element_types[remote.type->element].size);
    else
        note(target->win, &tally->mapped_bytes, bytes);
    return true;
}

static VB_ALWAYS_INLINE bool copy(uint8_t op, struct side local, int rank, MPI_Aint displacement,
                                  struct side remote, MPI_Win win)
{
    struct vb_target *target = find(win, rank, ~0U);
    struct vb_tally *tally = target ? own_tally() : NULL;
    if (!tally)
        return false;
    int64_t bytes;
    char *memory =
        is_like(local, remote) ? locate_array(target, displacement, remote, &bytes) : NULL;
    if (vb_unlikely(!memory))
        return access_generally(target, displacement, op, (struct side[]){local, local, remote},
                                op == VB_OP_GET, NULL);
    note(target->win, &tally->mapped_bytes, bytes);
    if (op == VB_OP_PUT)
        vb_win_copy(memory, local.address, bytes);
    else
        vb_win_copy((void *)local.address, memory, bytes);
    return true;
}

bool vb_put_lockfree(const void *origin, int64_t origin_count, MPI_Datatype origin_type, int rank,
                     MPI_Aint displacement, int64_t count, MPI_Datatype type, MPI_Win win)
{
    return copy(VB_OP_PUT, (struct side){origin, origin_count, origin_type}, rank, displacement,
                (struct side){NULL, count, type}, win);
}

bool vb_get_lockfree(void *result, int64_t result_count, MPI_Datatype result_type, int rank,
                     MPI_Aint displacement, int64_t count, MPI_Datatype type, MPI_Win win)
{
    return copy(VB_OP_GET, (struct side){result, result_count, result_type}, rank, displacement,
                (struct side){NULL, count, type}, win);
}

struct update {
    uint8_t op;
    bool adds;         // Integers, for which the processor has an instruction.
    vb_kernel *kernel; // Of any other operation that computes.
    const void *origin, *compare;
    void *result; // Or NULL.
};

#define DEFINE_UPDATE(bits)                                                                        \
    static VB_ALWAYS_INLINE void update_##bits(void *memory, struct update how)                    \
    {                                                                                              \
        _Atomic uint##bits##_t *element = memory;                                                  \
        uint##bits##_t operand = 0, old, next;                                                     \
        if (how.op != VB_OP_NO_OP)                                                                 \
            memcpy(&operand, how.origin, sizeof operand);                                          \
        if (how.adds) {                                                                            \
            old = atomic_fetch_add(element, operand);                                              \
        } else if (how.compare) {                                                                  \
            memcpy(&old, how.compare, sizeof old);                                                 \
            atomic_compare_exchange_strong(element, &old, operand);                                \
        } else if (how.op == VB_OP_REPLACE) {                                                      \
            old = atomic_exchange(element, operand);                                               \
        } else {                                                                                   \
            old = atomic_load(element);                                                            \
            while (how.kernel && (how.kernel(&operand, &old, &next, 1),                            \
                                  !atomic_compare_exchange_weak(element, &old, next)))             \
                continue;                                                                          \
        }                                                                                          \
        if (how.result)                                                                            \
            memcpy(how.result, &old, sizeof old);                                                  \
    }
DEFINE_UPDATE(8)
DEFINE_UPDATE(16)
DEFINE_UPDATE(32)
DEFINE_UPDATE(64)

// One aligned element of up to 8 bytes, by an atomic instruction.
static VB_ALWAYS_INLINE bool update_one(struct vb_target *target, MPI_Aint displacement,
                                        struct side remote, struct update how)
{
    int64_t bytes;
    char *memory = locate_array(target, displacement, remote, &bytes);
    uint8_t element = VB_ELEMENT_ID(remote.type);
    if (!memory || bytes > 8 || (bytes | (intptr_t)memory) & (bytes - 1) ||
        vb_rma_needs_lease(target->lease, element))
        return false;
    how.adds = how.op == VB_OP_SUM && vb_elements[element].group == VB_GROUP_C_INTEGER;
    if (!how.adds && !how.compare && how.op != VB_OP_REPLACE && how.op != VB_OP_NO_OP &&
        !(how.kernel = vb_op_kernel(vb_op_with_id(how.op), element)))
        return false;
    struct vb_tally *tally = own_tally();
    _Atomic int32_t *announcement =
        tally ? vb_accumulator_announce(target->win, target->sync, &tally->line) : NULL;
    if (!announcement)
        return false;
    if (bytes == 8)
        update_64(memory, how);
    else if (bytes == 4)
        update_32(memory, how);
    else if (bytes == 2)
        update_16(memory, how);
    else
        update_8(memory, how);
    vb_accumulator_withdraw(target->sync, announcement);
    note(target->win, &tally->cpu_atomics, 1);
    return true;
}

// `result.address` is NULL if nothing is fetched.
static VB_ALWAYS_INLINE bool update(uint8_t op, struct side origin, const void *compare,
                                    struct side result, int rank, MPI_Aint displacement,
                                    struct side remote, MPI_Win win)
{
    struct vb_target *target = find(win, rank, ~0U);
    struct update how = {
        .op = op, .origin = origin.address, .compare = compare, .result = (void *)result.address};
    if (!target)
        return false;
    if (vb_likely(remote.count == 1 && (op == VB_OP_NO_OP || is_like(origin, remote)) &&
                  (!how.result || is_like(result, remote)) &&
                  update_one(target, displacement, remote, how)))
        return true;
    return access_generally(target, displacement, op, (struct side[]){origin, result, remote},
                            how.result, compare);
}

static bool is_predefined(MPI_Op op)
{
    uintptr_t index = (uintptr_t)op - VB_OP_NULL;
    return index < VB_OP_IDS && vb_predefined_ops[index].name;
}

bool vb_accumulate_lockfree(const void *origin, int64_t origin_count, MPI_Datatype origin_type,
                            int rank, MPI_Aint displacement, int64_t count, MPI_Datatype type,
                            MPI_Op op, MPI_Win win)
{
    return is_predefined(op) && op != MPI_NO_OP &&
           update((uintptr_t)op, (struct side){origin, origin_count, origin_type}, NULL,
                  (struct side){0}, rank, displacement, (struct side){NULL, count, type}, win);
}

bool vb_get_accumulate_lockfree(const void *origin, int64_t origin_count, MPI_Datatype origin_type,
                                void *result, int64_t result_count, MPI_Datatype result_type,
                                int rank, MPI_Aint displacement, int64_t count, MPI_Datatype type,
                                MPI_Op op, MPI_Win win)
{
    return is_predefined(op) && result &&
           update((uintptr_t)op, (struct side){origin, origin_count, origin_type}, NULL,
                  (struct side){result, result_count, result_type}, rank, displacement,
                  (struct side){NULL, count, type}, win);
}

bool vb_fetch_and_op_lockfree(const void *origin, void *result, MPI_Datatype type, int rank,
                              MPI_Aint displacement, MPI_Op op, MPI_Win win)
{
    return vb_type_is_element(vb_type_of(type)) && is_predefined(op) && result &&
           update((uintptr_t)op, (struct side){origin, 1, type}, NULL,
                  (struct side){result, 1, type}, rank, displacement, (struct side){NULL, 1, type},
                  win);
}

bool vb_compare_and_swap_lockfree(const void *origin, const void *compare, void *result,
                                  MPI_Datatype type, int rank, MPI_Aint displacement, MPI_Win win)
{
    return vb_type_is_element(vb_type_of(type)) && vb_rma_can_compare(vb_type_of(type)) &&
           vb_is_buffer(compare) && result &&
           update(VB_OP_COMPARE_SWAP, (struct side){origin, 1, type}, compare,
                  (struct side){result, 1, type}, rank, displacement, (struct side){NULL, 1, type},
                  win);
}

// Whoever holds the lock makes progress itself, or soon lets go.
static VB_NOINLINE void make_progress(struct vb_win *win)
{
    if (!vb_lock_try(win->endpoint->index))
        return;
    vb_progress_or_yield(win->endpoint, NULL);
    vb_unlock();
}

// A program may spin on flushes while a peer waits for it.
static VB_ALWAYS_INLINE bool finish_flush(struct vb_win *win, bool fences)
{
    struct vb_tally *tally = own_tally();
    if (!tally)
        return false;
    if (++tally->flushes % VB_MAPPED_POLL_PERIOD == 0)
        make_progress(win);
    if (fences)
        atomic_thread_fence(memory_order_seq_cst);
    return true;
}

// Only the adapter's atomics can be under way to a mapped target.
static VB_ALWAYS_INLINE bool flush(int rank, MPI_Win win, bool fences)
{
    struct vb_target *target = find(win, rank, VB_EPOCH_PASSIVE);
    return target && (target->lease == VB_LEASE_NONE || target->lease == VB_LEASE_UNTRIED) &&
           finish_flush(target->win, fences);
}

bool vb_flush_lockfree(int rank, MPI_Win win)
{
    return flush(rank, win, true);
}

bool vb_flush_local_lockfree(int rank, MPI_Win win)
{
    return flush(rank, win, false);
}

bool vb_sync_lockfree(MPI_Win handle)
{
    struct vb_win *win = vb_object_of(handle, VB_KIND_WIN);
    return win && win->all_mapped && !win->has_failed && finish_flush(win, true);
}

bool vb_flush_all_lockfree(MPI_Win handle)
{
    struct vb_win *win = vb_object_of(handle, VB_KIND_WIN);
    return win && (win->locks || win->epoch == VB_EPOCH_LOCK_ALL) && vb_sync_lockfree(handle);
}
