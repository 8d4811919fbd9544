// Access to memory that this process maps.
#pragma once

#include "osc/accumulator.h"
#include "osc/rma.h"

// As vb_op_accumulate(), but also for a put and for a compare-and-swap, whose operand is the new
// value followed by the expected one.
void vb_apply(uint8_t op, uint8_t element, struct vb_cursor *target, const void *operand,
              int64_t bytes);

// As memmove(): programs do put from a window into the same part of it.
void vb_win_move(void *to, const void *from, size_t bytes);

static VB_ALWAYS_INLINE void vb_win_copy(void *to, const void *from, int64_t bytes)
{
    if (vb_likely(bytes == 8))
        memmove(to, from, 8);
    else if (bytes == 4)
        memmove(to, from, 4);
    else
        vb_win_move(to, from, bytes);
}

// Our own attachments in a dynamic window count too.
static inline bool vb_target_is_mapped(const struct vb_target *target)
{
    return target->mapped || target->rank == target->win->rank;
}

// Takes any access, needs no lock and counts nothing. False, having done nothing, unless the target
// is mapped.
bool vb_rma_by_load_store(struct vb_rma *rma, int64_t bytes);
