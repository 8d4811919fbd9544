// What a thread keeps for the accesses that it makes with no lock, and the counters that sum it.
#pragma once

#include "osc/window.h"

#define VB_TALLY_BITS 9
#define VB_TALLIES (1 << VB_TALLY_BITS)

struct vb_tally {
    _Alignas(2 * VB_CACHE_LINE) _Atomic uint64_t mapped_bytes;
    _Atomic uint64_t cpu_atomics;
    unsigned flushes;
    unsigned line; // For vb_accumulator_announce().
};

// A hash table by thread, which is faster than thread-local storage is in a library. A thread that
// ends leaves its tally to another.
VB_EXTERN struct vb_tallies {
    _Atomic uintptr_t owners[VB_TALLIES];
    struct vb_tally all[VB_TALLIES];
} vb_tallies;

static inline unsigned vb_tally_home(uintptr_t thread)
{
    return (uint64_t)thread * 0x9e3779b97f4a7c15 >> (64 - VB_TALLY_BITS);
}

// NULL if this thread has none yet, or it is not in the first place to look.
static inline struct vb_tally *vb_tally_peek(void)
{
    uintptr_t thread = vb_this_thread();
    unsigned at = vb_tally_home(thread);
    return vb_likely(vb_tallies.owners[at] == thread) ? &vb_tallies.all[at] : NULL;
}

// NULL if other threads have them all.
struct vb_tally *vb_tally_search(void);

// Only its thread writes a count.
static inline void vb_tally_add(_Atomic uint64_t *count, uint64_t amount)
{
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

// Keeps the counts of a window that leaves vb_windows.
void vb_tally_keep(const struct vb_win *win);
