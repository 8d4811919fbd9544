#include "util/lock.h"
#include "util/clock.h"
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

struct vb_lock_state vb_lock_state = {.slow_flags = VB_SLOW_CLOSED};

void vb_slow_flag_set(enum vb_slow_flag detour, bool on)
{
    if (on)
        atomic_fetch_or(&vb_lock_state.slow_flags, detour);
    else
        atomic_fetch_and(&vb_lock_state.slow_flags, ~(uint32_t)detour);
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
static void begin_bias(void)
{
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0)
        atomic_store(&vb_lock_state.owner, vb_this_thread());
    else
        vb_slow_flag_set(VB_SLOW_THREADS, true);
}

// After true, the owner cannot enter, and `entered` tells whether it is inside.
static bool try_to_bar_owner(void)
{
    if (atomic_fetch_or(&vb_lock_state.slow_flags, VB_SLOW_HELD) & VB_SLOW_HELD)
        return false;
    syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
    return true;
}

static void end_bias(void)
{
    atomic_fetch_add(&vb_lock_state.contenders, 1);
    for (unsigned attempt = 0; !try_to_bar_owner(); attempt++)
        back_off(attempt);
    for (unsigned attempt = 0; atomic_load(&vb_lock_state.entered); attempt++)
        back_off(attempt);
    atomic_store(&vb_lock_state.owner, 0);
    atomic_fetch_xor(&vb_lock_state.slow_flags, VB_SLOW_HELD | VB_SLOW_THREADS);
    atomic_fetch_sub(&vb_lock_state.contenders, 1);
}

static bool is_biased(void)
{
    return !(vb_slow_flags() & VB_SLOW_THREADS);
}

static bool try_unbiased(void)
{
    return !atomic_load_explicit(&vb_lock_state.taken, memory_order_relaxed) &&
           !atomic_exchange_explicit(&vb_lock_state.taken, true, memory_order_acquire);
}

static bool try_either(void)
{
    static pthread_once_t beginning = PTHREAD_ONCE_INIT, ending = PTHREAD_ONCE_INIT;
    if (!is_biased())
        return try_unbiased();
    if (!vb_lock_is_own()) {
        pthread_once(&beginning, begin_bias);
        if (is_biased() && !vb_lock_is_own())
            pthread_once(&ending, end_bias);
        return false;
    }
    vb_lock_fast();
    if (!(vb_slow_flags() & (VB_SLOW_HELD | VB_SLOW_THREADS)))
        return true;
    atomic_store_explicit(&vb_lock_state.entered, false, memory_order_release);
    return false;
}

void vb_lock_slow(void)
{
    if (try_either())
        return;
    atomic_fetch_add(&vb_lock_state.contenders, 1);
    for (unsigned attempt = 0; !try_either(); attempt++)
        back_off(attempt);
    atomic_fetch_sub(&vb_lock_state.contenders, 1);
}

bool vb_lock_try_in_background(void)
{
    if (!is_biased())
        return try_unbiased();
    if (atomic_load(&vb_lock_state.entered) || !try_to_bar_owner())
        return false;
    if (!atomic_load(&vb_lock_state.entered) && is_biased())
        return true;
    vb_slow_flag_set(VB_SLOW_HELD, false);
    return false;
}

void vb_lock_release_in_background(void)
{
    if (is_biased())
        vb_slow_flag_set(VB_SLOW_HELD, false);
    else
        atomic_store_explicit(&vb_lock_state.taken, false, memory_order_release);
}
