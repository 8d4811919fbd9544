// The way into and out of an MPI call, for the generated entry points.
#pragma once

#include "core/call.h"
#include "core/endpoint.h"
#include "core/errhandler.h"

#define VB_EXPORT __attribute__((visibility("default")))

// A foreign ABI's library has the same entry points, hidden and under other names.
#ifndef VB_ENTRY
#define VB_ENTRY VB_EXPORT
// Weak, so that a profiling tool can define the name itself.
#define VB_PROFILED(name)                                                                          \
    VB_EXPORT extern __typeof__(P##name) name __attribute__((weak, alias("P" #name)))
#endif

enum {
    VB_CALL_ANYTIME = 1, // Allowed while MPI is not initialised.
    VB_CALL_IO = 2,      // Errors go to the file, or else to MPI_FILE_NULL.
};

struct vb_call {
    struct vb_observation facts;
    int flags;
    int error;        // The first one. Later checks then do nothing.
    uint8_t observed; // A bit for each observer that has seen it enter.
    bool is_parallel; // It holds only some locks, and so frees no object that could be blamed.
    struct vb_errhandler *handler; // An argument that hears of this call's errors, or NULL.
    struct vb_blame owner_blame;   // Taken at the start, since the call may free its owner.
    void *arrays;                  // Converted arrays, linked through their first words.
};

// Takes those locks (api/locks.h), or all if anything unusual is on.
void vb_call_enter(struct vb_call *call, int function, int flags, vb_endpoint_set locks);

// The implementation runs if either is true. The first is for good arguments and no observer, so
// that only the second, for good arguments, costs `handles`.
bool vb_call_begin(struct vb_call *call);
VB_COLD bool vb_call_observe(struct vb_call *call, const struct vb_handles *handles);

// Each raises any error, lets go of the locks and returns the error code.
int vb_call_leave(struct vb_call *call);
VB_COLD int vb_call_fail(int function, struct vb_object *owner, int error);

// Whether there is no reason to skip a short way, except for who holds which lock.
static inline bool vb_call_is_plain(void)
{
    return !(vb_slow_flags() & ~(uint32_t)(VB_SLOW_THREADS | VB_SLOW_HELD | VB_SLOW_TAGS));
}

// Whether it is plain, and one of several threads'.
static inline bool vb_call_is_lockfree(void)
{
    return (vb_slow_flags() & ~(uint32_t)(VB_SLOW_HELD | VB_SLOW_TAGS)) == VB_SLOW_THREADS;
}

// After vb_lock_fast() has failed. True if the locks are now held and the call needs nothing more.
static VB_ALWAYS_INLINE bool vb_call_lock_slowly(vb_endpoint_set locks)
{
    if (!vb_lock_one_if_free(locks))
        vb_lock_some(locks);
    if (vb_likely(vb_call_is_plain()))
        return true;
    vb_unlock();
    return false;
}

// As vb_unlock(), for a thread that is likely to hold just one.
static VB_ALWAYS_INLINE void vb_unlock_one(void)
{
    vb_endpoint_set held = vb_lock_holder.held;
    if (vb_unlikely(!held || (held & (held - 1)))) {
        vb_unlock();
        return;
    }
    vb_lock_holder.held = 0;
    vb_endpoint_lock_release(&vb_endpoint_locks[__builtin_ctz(held)]);
}

// Memory that lasts until the call leaves.
void *vb_call_alloc(struct vb_call *call, int64_t count, size_t size);
