// Which algorithm a collective takes. Every rank must reach the same answer, so it depends only on
// what all of them know.
#pragma once

#include "coll/coll.h"
#include "util/lock.h"

enum vb_algorithm {
    VB_AUTO,
    VB_LINEAR,
    VB_BINOMIAL,
    VB_KNOMIAL,
    VB_DISSEMINATION,
    VB_RECURSIVE_DOUBLING,
    VB_RECURSIVE_HALVING,
    VB_RING,
    VB_BRUCK,
    VB_PAIRWISE,
    VB_SCATTER_ALLGATHER,
    VB_SCATTER_RING,
    VB_REDUCE_SCATTER_GATHER,
    VB_REDUCE_SCATTER_ALLGATHER,
    VB_PIPELINED,
    VB_TWO_LEVEL,
    VB_SHARED,
    VB_INTERGROUP,
    VB_ALGORITHMS
};

struct vb_algorithm_list {
    const char *name;                    // "allreduce"
    const char *const *algorithm_names;  // The setting's choices, ending with NULL.
    const enum vb_algorithm *algorithms; // The same, in order.
};

// Whether all ranks of a call know one message size. In most v forms each knows only its own.
#define VB_HAS_SIZE(kind)                                                                          \
    ((kind) != VB_BARRIER && (kind) != VB_GATHERV && (kind) != VB_SCATTERV &&                      \
     (kind) != VB_ALLTOALLV)

// A collective's setting: one algorithm for all calls, or else rules, or neither.
struct vb_coll_setting {
    int64_t choice;
    struct vb_rules *rules;
};

VB_EXTERN struct vb_coll_setting vb_coll_settings[VB_COLL_KINDS];

VB_EXTERN const struct vb_algorithm_list vb_algorithm_lists[VB_COLL_KINDS];

VB_EXTERN int64_t vb_coll_radix, vb_coll_flat_ranks; // The settings.

// The counters of the calls that took each algorithm, by endpoint.
VB_EXTERN struct vb_algorithm_uses {
    _Alignas(VB_CACHE_LINE) uint64_t of[VB_COLL_KINDS][VB_ALGORITHMS];
} vb_algorithm_uses[VB_ENDPOINTS];

static inline bool vb_is_auto(enum vb_coll_kind kind)
{
    return (vb_coll_settings[kind].choice | (int64_t)(intptr_t)vb_coll_settings[kind].rules) == 0;
}

// The best algorithm that sends messages among `size` ranks. `bytes` is the whole result for an
// allgather or a reduce-scatter, and one block otherwise.
enum vb_algorithm vb_choose_algorithm(enum vb_coll_kind kind, int size, bool on_one_host,
                                      int64_t bytes);
