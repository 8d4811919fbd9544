// The pairwise order of a reduction, which all its forms within a host keep, so that they round
// alike. The total of a range of members is that of its first half with that of its second.
//
// Recursive doubling and halving have this order by nature, if the halves are those of a vb_fold:
// six members give ((0 1) (2 3)) (4 5).
#pragma once

#include "dt/op.h"

#define VB_PAIRWISE_MAX 16

struct vb_range {
    int first, count;
};

// Of two or more.
static inline void vb_range_halve(struct vb_range range, struct vb_range halves[2])
{
    int power = 1 << (31 - __builtin_clz(range.count));
    int half = (int)vb_min(power, range.count - power / 2);
    halves[0] = (struct vb_range){range.first, half};
    halves[1] = (struct vb_range){range.first + half, range.count - half};
}

static inline bool vb_range_has(struct vb_range range, int member)
{
    return (unsigned)(member - range.first) < (unsigned)range.count;
}

// Who computes the range's total, on the way to `root`.
static inline int vb_range_owner(struct vb_range range, int root)
{
    return vb_range_has(range, root) ? root : range.first;
}

// Combines from 2 to VB_PAIRWISE_MAX operands, each of `count` packed elements of `size` bytes in
// the host's memory. `to` may be one of them. Their list may be overwritten.
void vb_combine_pairwise(vb_kernel *kernel, const char **operands, int operand_count, int64_t count,
                         int size, char *to);

// The same for operands of at most `stride` bytes, with room in `subtotals` for half as many.
static VB_ALWAYS_INLINE void vb_combine_chunks(vb_kernel *kernel, const char **operands, int left,
                                               int64_t count, char *subtotals, size_t stride,
                                               char *to)
{
    // NOLINTBEGIN(clang-analyzer-core.CallAndMessage): it does not know that there are two or more.
    while (left > 2) { // The first ones pair up, until a power of two is left.
        int pairs = left - (1 << (31 - __builtin_clz(left - 1)));
        left -= pairs;
        for (ptrdiff_t at = 0; at < left; at++) {
            if (at < pairs)
                kernel(operands[2 * at], operands[2 * at + 1], subtotals + at * stride, count);
            operands[at] = at < pairs ? subtotals + at * stride : operands[at + pairs];
        }
    }
    kernel(operands[0], operands[1], to, count);
    // NOLINTEND(clang-analyzer-core.CallAndMessage)
}
