#include "util/lock.h"
#include "util/clock.h"
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

void vb_lock_set_flag(struct vb_lock *lock, enum vb_slow_flag flag, bool on)
{
    if (on)
        atomic_fetch_or(&lock->flags, flag);
    else
        atomic_fetch_and(&lock->flags, ~(uint32_t)flag);
}

// Holders are brief and wake nobody, so a contender spins, then yields, then naps.
static void back_off(unsigned attempt)
{
    if (attempt < 64) {
        vb_cpu_relax();
    } else if (attempt < 1024) {
        sched_yield();
    } else {
        struct timespec nap = vb_timespec(50 * VB_MICROSECOND);
        nanosleep(&nap, NULL);
    }
}

// Registering takes microseconds while the process has one thread, and milliseconds afterwards.
static void begin_bias(struct vb_lock *lock)
{
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0)
        atomic_store(&lock->owner, vb_this_thread());
    else
        vb_lock_set_flag(lock, VB_SLOW_THREADS, true);
}

// After true, the owner cannot enter, and `entered` tells whether it is inside.
static bool try_to_bar_owner(struct vb_lock *lock)
{
    if (atomic_fetch_or(&lock->flags, VB_SLOW_HELD) & VB_SLOW_HELD)
        return false;
    syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
    return true;
}

static void end_bias(struct vb_lock *lock)
{
    atomic_fetch_add(&lock->contenders, 1);
    for (unsigned attempt = 0; !try_to_bar_owner(lock); attempt++)
        back_off(attempt);
    for (unsigned attempt = 0; atomic_load(&lock->entered); attempt++)
        back_off(attempt);
    atomic_store(&lock->owner, 0);
    atomic_fetch_xor(&lock->flags, VB_SLOW_HELD | VB_SLOW_THREADS);
    atomic_fetch_sub(&lock->contenders, 1);
}

static bool is_biased(struct vb_lock *lock)
{
    return !(vb_lock_flags(lock) & VB_SLOW_THREADS);
}

static bool try_unbiased(struct vb_lock *lock)
{
    return !atomic_load_explicit(&lock->taken, memory_order_relaxed) &&
           !atomic_exchange_explicit(&lock->taken, true, memory_order_acquire);
}

static bool try_either(struct vb_lock *lock)
{
    static pthread_mutex_t biasing = PTHREAD_MUTEX_INITIALIZER;
    if (!is_biased(lock))
        return try_unbiased(lock);
    if (!vb_lock_is_own(lock)) {
        pthread_mutex_lock(&biasing);
        if (is_biased(lock))
            (atomic_load(&lock->owner) ? end_bias : begin_bias)(lock);
        pthread_mutex_unlock(&biasing);
        return false;
    }
    vb_lock_fast(lock);
    if (!(vb_lock_flags(lock) & (VB_SLOW_HELD | VB_SLOW_THREADS)))
        return true;
    atomic_store_explicit(&lock->entered, false, memory_order_release);
    return false;
}

void vb_lock_slow(struct vb_lock *lock)
{
    if (try_either(lock))
        return;
    atomic_fetch_add(&lock->contenders, 1);
    for (unsigned attempt = 0; !try_either(lock); attempt++)
        back_off(attempt);
    atomic_fetch_sub(&lock->contenders, 1);
}

bool vb_lock_try_in_background(struct vb_lock *lock)
{
    if (!is_biased(lock))
        return try_unbiased(lock);
    if (atomic_load(&lock->entered) || !try_to_bar_owner(lock))
        return false;
    if (!atomic_load(&lock->entered) && is_biased(lock))
        return true;
    vb_lock_set_flag(lock, VB_SLOW_HELD, false);
    return false;
}

void vb_lock_release_in_background(struct vb_lock *lock)
{
    if (is_biased(lock))
        vb_lock_set_flag(lock, VB_SLOW_HELD, false);
    else
        atomic_store_explicit(&lock->taken, false, memory_order_release);
}
