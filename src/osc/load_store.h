// Accumulating with a processor. Whoever does so, the target or a neighbour that maps its memory,
// first takes the target's one accumulator lock. That makes any mix of operations, counts and
// layouts atomic, for one atomic instruction however large the data.
#pragma once

#include "dt/cursor.h"
#include "osc/window.h"

VB_EXTERN uint64_t vb_osc_cpu_atomics;

// It keeps the library's lock, since holders are brief and never wait.
VB_COLD void vb_accumulator_contend(const struct vb_win *win, struct vb_sync_block *sync);

static inline bool vb_accumulator_take_from(int32_t holder, const struct vb_win *win,
                                            struct vb_sync_block *sync)
{
    return atomic_compare_exchange_strong_explicit(&sync->accumulator, &holder, win->rank + 1,
                                                   memory_order_acquire, memory_order_relaxed);
}

static inline void vb_accumulator_enter(const struct vb_win *win, struct vb_sync_block *sync)
{
    if (vb_unlikely(!vb_accumulator_take_from(0, win, sync)))
        vb_accumulator_contend(win, sync);
}

static inline void vb_accumulator_leave(struct vb_sync_block *sync)
{
    atomic_store_explicit(&sync->accumulator, 0, memory_order_release);
}

// As vb_op_accumulate(), but also for a put and for a compare-and-swap, whose operand is the new
// value followed by the expected one.
void vb_apply(uint8_t op, uint8_t element, struct vb_cursor *target, const void *operand,
              int64_t bytes);
