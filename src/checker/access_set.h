// One-sided accesses that are under way at one target, and which of them conflict.
#pragma once

#include "checker/footprint.h"
#include "checker/sites.h"
#include "util/intervals.h"
#include "util/list.h"

// Only accesses with the same one are compared. The epoch after a window's nth fence has
// VB_UNDER_FENCE + n. A lock is itself a read or a write of one byte.
enum { VB_OF_LOCK, VB_UNDER_LOCK, VB_UNDER_START, VB_UNDER_FENCE };

// It holds no pointers and no padding.
struct vb_access_facts {
    int64_t epoch;
    uint32_t serial;     // If its request will complete it; else 0.
    uint8_t op, element; // As in osc/rma.h.
    uint8_t origin_polls, is_nocheck;
};

struct vb_open_access {
    struct vb_list link; // For its owner.
    int origin;          // In boot/directory.h.
    const struct vb_site *site;
    struct vb_access_facts facts;
    size_t count;
    struct vb_access_range {
        struct vb_interval bytes;
        struct vb_open_access *access;
    } ranges[];
};

// A zeroed set is empty.
struct vb_access_set {
    struct vb_intervals by_class[3];
    bool target_polls;     // It has called MPI_Win_sync.
    bool promises_same_op; // By the hint accumulate_ops.
};

struct vb_clash {
    enum { VB_NO_CLASH, VB_MIXED_OPERATIONS, VB_CONFLICT } kind;
    const struct vb_open_access *other;
    struct vb_run bytes; // Some that both have.
};

// The worst with any access in the set.
struct vb_clash vb_access_set_compare(const struct vb_access_set *set,
                                      const struct vb_open_access *access);

// False if the process's sets are full.
bool vb_access_set_add(struct vb_access_set *set, struct vb_open_access *access);
void vb_access_set_remove(struct vb_access_set *set, struct vb_open_access *access);
