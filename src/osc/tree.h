// The binomial tree of a window's ranks, whose root is rank 0.
#pragma once

#include "comm/tree.h"

static inline int vb_win_parent_of(int rank)
{
    return vb_parent_of(rank, 2);
}

// Ranks are below 2^30. The child with the most descendants comes last.
#define VB_WIN_EACH_CHILD(child, rank, size)                                                       \
    for (int vb_step = 1, (child); !((rank)&vb_step) && ((child) = (rank) + vb_step) < (size);     \
         vb_step *= 2)
