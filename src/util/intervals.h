// Sets of address ranges, which may overlap. Each call takes time in the logarithm of their number.
#pragma once

#include "util/compiler.h"

struct vb_interval {
    uintptr_t start, end; // Fixed while it is in a set.
    uintptr_t reach;      // The greatest `end` here and below.
    struct vb_interval *left, *right;
};

// A zeroed set is empty.
struct vb_intervals {
    struct vb_interval *root;
};

void vb_intervals_add(struct vb_intervals *set, struct vb_interval *interval);
void vb_intervals_remove(struct vb_intervals *set, struct vb_interval *interval);

// In order of start: the first after `previous` that holds all of a range, or NULL. `previous` is
// NULL to begin with.
struct vb_interval *vb_intervals_holding(const struct vb_intervals *set, uintptr_t start,
                                         uintptr_t end, const struct vb_interval *previous);

// The same for those that hold any of it.
static inline struct vb_interval *vb_intervals_overlapping(const struct vb_intervals *set,
                                                           uintptr_t start, uintptr_t end,
                                                           const struct vb_interval *previous)
{
    return vb_intervals_holding(set, end - 1, start + 1, previous);
}
