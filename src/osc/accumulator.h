// What makes processors' accumulates at one target atomic. The target or a neighbour first takes
// the target's accumulator lock. That serves any mix of operations, counts and layouts, for one
// atomic instruction however large the data.
//
// Threads would take turns at that lock, so for a single element they use an atomic instruction on
// the element itself. They may while the lock is open: each announces itself on a line of its own,
// and then looks at the lock. Whoever takes an open lock then waits until those lines are clear.
#pragma once

#include "osc/window.h"

// The most bytes that are done under the lock at a time.
#define VB_ACCUMULATOR_CHUNK (256 * VB_KIB)

// It keeps any endpoint's lock that the caller has, since holders are brief and never wait.
VB_COLD void vb_accumulator_contend(const struct vb_win *win, struct vb_sync_block *sync);

static inline void vb_accumulator_enter(const struct vb_win *win, struct vb_sync_block *sync)
{
    if (vb_unlikely(!atomic_compare_exchange_strong_explicit(&sync->accumulator, &(int32_t){0},
                                                             win->rank + 1, memory_order_acquire,
                                                             memory_order_relaxed)))
        vb_accumulator_contend(win, sync);
}

static inline void vb_accumulator_leave(struct vb_sync_block *sync)
{
    atomic_store_explicit(&sync->accumulator, 0, memory_order_release);
}

#define VB_ACCUMULATOR_OPEN (-1)

// Opens the lock unless it is held for long, and says whether it did.
bool vb_accumulator_open(struct vb_sync_block *sync);

static inline void vb_accumulator_withdraw(VB_UNUSED struct vb_sync_block *sync,
                                           _Atomic int32_t *announcement)
{
#ifdef __SANITIZE_THREAD__ // It cannot see another process wait for us, and then free the lock.
    atomic_fetch_add_explicit(&sync->accumulator, 0, memory_order_release);
#endif
    atomic_store_explicit(announcement, 0, memory_order_release);
}

// Allows atomic instructions until the result is withdrawn. After NULL, take the lock instead.
// `line` is the calling thread's own: any number, which moves on when it meets another thread's.
static VB_ALWAYS_INLINE _Atomic int32_t *
vb_accumulator_announce(const struct vb_win *win, struct vb_sync_block *sync, unsigned *line)
{
    for (int attempt = 0; attempt < VB_ANNOUNCEMENTS; attempt++) {
        if (vb_unlikely(sync->accumulator != VB_ACCUMULATOR_OPEN) && !vb_accumulator_open(sync))
            break;
        _Atomic int32_t *announcement = &sync->announcements[*line % VB_ANNOUNCEMENTS].rank;
        if (!atomic_compare_exchange_strong(announcement, &(int32_t){0}, win->rank + 1))
            ++*line;
        else if (vb_likely(sync->accumulator == VB_ACCUMULATOR_OPEN))
            return announcement;
        else
            vb_accumulator_withdraw(sync, announcement);
    }
    return NULL;
}
