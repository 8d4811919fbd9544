// The bytes that some data take up, exactly: as runs in order of address.
#pragma once

#include "coll/schedule.h"

#define VB_FOOTPRINT_MOST_RUNS (2 << 20)

struct vb_footprint {
    struct vb_run {
        uintptr_t start, end;
    } * runs; // They neither touch nor overlap.
    size_t count;
    bool is_made;
    bool overlaps_itself;
    uintptr_t doubled; // The first byte that it then has twice.
};

// Data of too many runs gets none.
struct vb_footprint vb_footprint_make(const struct vb_items *blocks, int count);

// The same for so many bytes of data.
struct vb_footprint vb_footprint_of_first(struct vb_items block, int64_t bytes);

// About how many runs it takes to make one.
int64_t vb_footprint_cost(const struct vb_items *blocks, int count);

// Whether they have a byte in common; `first` is then the lowest.
bool vb_footprints_overlap(const struct vb_footprint *one, const struct vb_footprint *other,
                           uintptr_t *first);

void vb_footprint_free(struct vb_footprint *footprint);
