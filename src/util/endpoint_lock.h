// The locks of util/lock.h once the bias has ended, as far as the hot entry points have them
// inline.
#pragma once

#include "util/lock.h"

VB_EXTERN struct vb_endpoint_lock {
    _Alignas(2 * VB_CACHE_LINE) _Atomic uint32_t changes; // Odd while it is held.
    _Atomic uint32_t contenders;
    _Atomic bool is_claimed; // A contender is to have it next.
} vb_endpoint_locks[VB_ENDPOINTS];

// Each use from a library is a call, so what a hot call needs is in one place.
VB_EXTERN _Thread_local struct vb_lock_holder {
    vb_endpoint_set held;
    vb_endpoint_set borrowed; // The process's lock, or none.
    vb_endpoint_set last;
    uint16_t function; // core/call.h
    int64_t calls;     // Since it last had to wait.
} vb_lock_holder;

static inline uint32_t vb_endpoint_lock_changes(const struct vb_endpoint_lock *lock)
{
    return atomic_load_explicit(&lock->changes, memory_order_relaxed);
}

static inline bool vb_endpoint_lock_take_if_free(struct vb_endpoint_lock *lock)
{
    return !(vb_endpoint_lock_changes(lock) & 1) &&
           !(atomic_fetch_or_explicit(&lock->changes, 1, memory_order_acquire) & 1);
}

static inline bool vb_endpoint_lock_try(struct vb_endpoint_lock *lock)
{
    return !atomic_load_explicit(&lock->is_claimed, memory_order_relaxed) &&
           vb_endpoint_lock_take_if_free(lock);
}

static inline void vb_endpoint_lock_release(struct vb_endpoint_lock *lock)
{
    atomic_store_explicit(&lock->changes, vb_endpoint_lock_changes(lock) + 1, memory_order_release);
}

// For a thread that holds none. False unless the set has one lock, and that is free.
static VB_ALWAYS_INLINE bool vb_lock_one_if_free(vb_endpoint_set set)
{
    if (vb_unlikely(!set || (set & (set - 1)) ||
                    !vb_endpoint_lock_try(&vb_endpoint_locks[__builtin_ctz(set)])))
        return false;
    vb_lock_holder.held = vb_lock_holder.last = set;
    vb_lock_holder.calls++;
    return true;
}
