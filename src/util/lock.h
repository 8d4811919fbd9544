// The library's locks. They are not recursive, and a call lets go of them only to sleep, to make
// progress or to call the user back.
//
// At first one lock covers everything. It is biased to the first application thread that takes it:
// that thread needs only plain loads and stores, and the progress thread pays for both with
// membarrier(2). A second application thread ends the bias for good, whatever the level of thread
// support. From then on each endpoint has a lock, and a thread holds a set of them. That of the
// main endpoint also covers what belongs to the process, and may be added to any other.
#pragma once

#include "util/compiler.h"
#include <pthread.h>
#include <stdatomic.h>

#define VB_ENDPOINTS 16

// A bit for each endpoint, and so for its lock.
typedef uint32_t vb_endpoint_set;
#define VB_PROCESS_LOCK ((vb_endpoint_set)1)
#define VB_ALL_ENDPOINTS (((vb_endpoint_set)1 << VB_ENDPOINTS) - 1)

static inline vb_endpoint_set vb_endpoint_bit(int index)
{
    return (vb_endpoint_set)1 << index;
}

#define VB_EACH_INDEX(index, set)                                                                  \
    for (int index##_left = (int)(set), index;                                                     \
         index##_left && ((index) = __builtin_ctz(index##_left), true);                            \
         index##_left &= index##_left - 1)

// Reasons for an MPI call to leave its short way. They share the word that the lock reads anyway.
enum vb_slow_flag {
    VB_SLOW_THREADS = 1,  // The bias has ended.
    VB_SLOW_HELD = 2,     // Another thread holds the biased lock, or is about to.
    VB_SLOW_CLOSED = 4,   // MPI is not initialised.
    VB_SLOW_OBSERVED = 8, // Statistics, a trace or the correctness checker are on.
    VB_SLOW_EVENTS = 16,  // A tool listens for events.
    VB_SLOW_DEVICE = 32,  // A buffer may be of another kind: see util/memory_kind.h.
    VB_SLOW_TAGS = 64,    // Some communicator's endpoint depends on the tag.
    // Memcheck or TSan watches the program: see util/memcheck.h and util/tsan.h.
    VB_SLOW_SHADOWED = 128,
};

VB_EXTERN struct vb_biased_lock {
    _Alignas(VB_CACHE_LINE) _Atomic uint32_t flags;
    _Atomic bool entered;        // By its owner.
    _Atomic uint32_t contenders; // One stays for good when the bias ends.
    _Atomic uintptr_t owner;     // The thread that it is biased to, or 0.
} vb_biased_lock;

static inline uint32_t vb_slow_flags(void)
{
    return atomic_load_explicit(&vb_biased_lock.flags, memory_order_acquire);
}

void vb_slow_flag_set(enum vb_slow_flag flag, bool on);

// It does not change while this thread holds a lock.
static inline bool vb_is_threaded(void)
{
    return vb_unlikely(vb_slow_flags() & VB_SLOW_THREADS);
}

static inline uintptr_t vb_this_thread(void)
{
#if defined(__x86_64__)
    uintptr_t thread_pointer;
    __asm__("mov %%fs:0, %0" : "=r"(thread_pointer));
    return thread_pointer;
#elif defined(__aarch64__)
    return (uintptr_t)__builtin_thread_pointer();
#else
    return (uintptr_t)pthread_self();
#endif
}

// True if the biased lock is now held and there is no flag. After false, call vb_lock_some().
static inline bool vb_lock_fast(void)
{
    if (vb_unlikely(atomic_load_explicit(&vb_biased_lock.owner, memory_order_relaxed) !=
                    vb_this_thread()))
        return false;
    atomic_store_explicit(&vb_biased_lock.entered, true, memory_order_relaxed);
    // The progress thread's membarrier makes it a real fence.
    atomic_signal_fence(memory_order_seq_cst);
    return vb_likely(vb_slow_flags() == 0);
}

// Only if the lock has been held ever since vb_lock_fast().
static inline void vb_unlock_fast(void)
{
    atomic_store_explicit(&vb_biased_lock.entered, false, memory_order_release);
}

// At least these. With none, the one that this thread last took by itself.
void vb_lock_some(vb_endpoint_set set);

// All of them.
static inline void vb_lock(void)
{
    if (!vb_lock_fast())
        vb_lock_some(VB_ALL_ENDPOINTS);
}

vb_endpoint_set vb_unlock_threaded(void);

// Lets go of all that this thread holds, and gives what vb_lock_some() must take to go on.
static inline vb_endpoint_set vb_unlock(void)
{
    if (vb_is_threaded())
        return vb_unlock_threaded();
    vb_unlock_fast();
    return VB_ALL_ENDPOINTS;
}

vb_endpoint_set vb_locks_held_threaded(void);

static inline vb_endpoint_set vb_locks_held(void)
{
    return vb_is_threaded() ? vb_locks_held_threaded() : VB_ALL_ENDPOINTS;
}

static inline bool vb_holds(vb_endpoint_set locks)
{
    return (vb_locks_held() & locks) == locks;
}

// The rest is for a thread that holds a lock.

void vb_borrow_process_lock(void);
void vb_return_process_lock(void);

// Adds the process's lock, without letting go of any. Whatever touches the process's state calls
// this first. It lasts until the thread lets go of its locks, or calls vb_unlock_process().
static inline void vb_lock_process(void)
{
    if (vb_is_threaded())
        vb_borrow_process_lock();
}

static inline void vb_unlock_process(void)
{
    if (vb_is_threaded())
        vb_return_process_lock();
}

// Takes all locks, for which it may let go first. Gives what vb_unlock_but() should keep
// afterwards.
vb_endpoint_set vb_lock_all(void);
void vb_unlock_but(vb_endpoint_set kept);

// Adds a lock that this thread does not hold, if it is free.
bool vb_lock_try(int index);

// Adds all the others, unless one stays busy for some tens of microseconds.
bool vb_lock_try_all(void);

bool vb_lock_is_wanted_slowly(void);

// False while there is one application thread.
static inline bool vb_lock_may_be_wanted(void)
{
    return vb_unlikely(atomic_load_explicit(&vb_biased_lock.contenders, memory_order_relaxed));
}

// Whether another thread waits for one of this thread's locks.
static inline bool vb_lock_is_wanted(void)
{
    return vb_lock_may_be_wanted() && vb_lock_is_wanted_slowly();
}

// Lets go until those threads have had a turn.
void vb_lock_give_way(void);

// The progress thread's way in and out, with all locks. It never waits: a thread that is inside
// makes progress itself.
bool vb_lock_try_in_background(void);
void vb_lock_release_in_background(void);

// Only a hint, to a thread that holds none.
bool vb_any_lock_is_held(void);
