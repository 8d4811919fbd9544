// Puts, gets and accumulates. The inline functions take the commonest cases on mapped memory;
// everything else is described as a call and given to vb_rma_start().
#pragma once

#include "dt/op.h"
#include "osc/load_store.h"
#include "osc/window.h"

struct vb_request;

// Beside the predefined operations' ids.
enum { VB_OP_PUT = 1, VB_OP_GET, VB_OP_COMPARE_SWAP };

struct vb_rma_buffer {
    const void *address;
    int64_t count;
    struct vb_type *type; // NULL if the call has no such buffer.
};

struct vb_rma_call {
    uint8_t op;
    struct vb_rma_buffer origin; // What is sent.
    struct vb_rma_buffer result; // What comes back, in a get too.
    const void *compare;
    struct {
        int rank;
        int64_t displacement, count;
        struct vb_type *type;
    } target;
};

// `request` is NULL for the calls that give none.
int vb_rma_start(struct vb_win *win, const struct vb_rma_call *call, struct vb_request **request);

VB_EXTERN uint64_t vb_osc_mapped_bytes;

// Where a dense access lies in our own address space, or NULL if it does not, or is not allowed.
static inline char *vb_win_reach(struct vb_win *win, int rank, int64_t displacement,
                                 int64_t true_lb, int64_t bytes)
{
    if (vb_unlikely(rank < 0))
        return NULL;
    const struct vb_target *target = &win->targets[rank];
    int64_t offset;
    if (vb_unlikely(!target->mapped || !(win->epoch | target->epoch) ||
                    __builtin_mul_overflow(displacement, target->disp_unit, &offset) ||
                    __builtin_add_overflow(offset, true_lb, &offset) || offset < 0 ||
                    bytes > target->size - offset))
        return NULL;
    win->accessed = true;
    return target->mapped + offset;
}

// As memmove(): programs do put from a window into the same part of it.
void vb_win_move(void *to, const void *from, size_t bytes);

static inline void vb_win_copy(void *to, const void *from, int64_t bytes)
{
    vb_osc_mapped_bytes += bytes;
    if (bytes == 8)
        __builtin_memmove(to, from, 8);
    else if (bytes > 0)
        vb_win_move(to, from, bytes);
}

// These return false, having done nothing, if the call is not one of theirs.
static inline bool vb_try_put(struct vb_win *win, const void *origin, int64_t count,
                              const struct vb_type *type, int rank, int64_t displacement)
{
    int64_t bytes = count * type->size;
    char *target = type->dense ? vb_win_reach(win, rank, displacement, type->true_lb, bytes) : NULL;
    if (vb_likely(target))
        vb_win_copy(target, vb_displace(origin, type->true_lb), bytes);
    return target;
}

static inline bool vb_try_get(struct vb_win *win, void *result, int64_t count,
                              const struct vb_type *type, int rank, int64_t displacement)
{
    int64_t bytes = count * type->size;
    char *target = type->dense ? vb_win_reach(win, rank, displacement, type->true_lb, bytes) : NULL;
    if (vb_likely(target))
        vb_win_copy(vb_displace(result, type->true_lb), target, bytes);
    return target;
}

static inline bool vb_element_is_int64(uint8_t element)
{
    const struct vb_element *about = &vb_elements[element];
    return (about->format == VB_I64 || about->format == VB_U64) &&
           (about->group == VB_GROUP_C_INTEGER || about->group == VB_GROUP_FORTRAN_INTEGER);
}

// Any other accumulate whose three sides are the same array of a predefined type.
bool vb_try_accumulate(struct vb_win *win, const struct vb_rma_call *call);

static inline bool vb_try_fetch_add(struct vb_win *win, const void *origin, void *result,
                                    const struct vb_type *type, int rank, int64_t displacement)
{
    if (vb_unlikely(win->nic_atomics || !vb_type_is_element(type) ||
                    !vb_element_is_int64(type->element)))
        return false;
    char *target = vb_win_reach(win, rank, displacement, 0, sizeof(uint64_t));
    if (vb_unlikely(!target))
        return false;
    struct vb_sync_block *sync = win->targets[rank].sync;
    uint64_t old, sum;
    memcpy(&sum, origin, sizeof sum);
    vb_accumulator_enter(win, sync);
    memcpy(&old, target, sizeof old);
    sum += old;
    memcpy(target, &sum, sizeof sum);
    vb_accumulator_leave(sync);
    memcpy(result, &old, sizeof old);
    vb_osc_cpu_atomics++;
    return true;
}
