#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/endpoint_lock.h"
#include "util/tsan.h"
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

// Handing a lock over moves all that it covers to another core, which can take tens of
// microseconds. So a contender lets a thread that calls without a pause go on for a turn. That is
// short unless the contender has had a long run of calls itself.
#define SHORTEST_TURN (20 * VB_MICROSECOND)
#define TURN_PER_CALL VB_MICROSECOND
#define LONGEST_TURN VB_MILLISECOND

// Each of its looks costs the holder a miss.
#define FIRST_LOOK 250
#define LONGEST_LOOK (16 * VB_MICROSECOND)

#define LONG_CALL (50 * VB_MICROSECOND)
#define GIVING_WAY (10 * VB_MICROSECOND)

struct vb_biased_lock vb_biased_lock = {.flags = VB_SLOW_CLOSED};

struct vb_endpoint_lock vb_endpoint_locks[VB_ENDPOINTS];
_Thread_local struct vb_lock_holder vb_lock_holder;

void vb_slow_flag_set(enum vb_slow_flag flag, bool on)
{
    if (on)
        atomic_fetch_or(&vb_biased_lock.flags, flag);
    else
        atomic_fetch_and(&vb_biased_lock.flags, ~(uint32_t)flag);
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

// To TSan the locks are one, since messages by way of another process order threads on different
// endpoints too.
static void note_taken(void)
{
    vb_tsan_acquire(vb_endpoint_locks);
}

// Registering takes microseconds while the process has one thread, and milliseconds afterwards.
static void begin_bias(void)
{
    if (vb_under_tsan()) // The inline ways to lock tell it nothing.
        vb_slow_flag_set(VB_SLOW_THREADS | VB_SLOW_SHADOWED, true);
    else if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0)
        atomic_store(&vb_biased_lock.owner, vb_this_thread());
    else
        vb_slow_flag_set(VB_SLOW_THREADS, true);
}

// After true, the owner cannot enter, and `entered` tells whether it is inside.
static bool try_to_bar_owner(void)
{
    if (atomic_fetch_or(&vb_biased_lock.flags, VB_SLOW_HELD) & VB_SLOW_HELD)
        return false;
    syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
    return true;
}

static void end_bias(void)
{
    for (unsigned attempt = 0; !try_to_bar_owner(); attempt++)
        back_off(attempt);
    for (unsigned attempt = 0; atomic_load(&vb_biased_lock.entered); attempt++)
        back_off(attempt);
    atomic_store(&vb_biased_lock.owner, 0);
    atomic_fetch_xor(&vb_biased_lock.flags, VB_SLOW_HELD | VB_SLOW_THREADS);
}

static bool try_biased(void)
{
    static pthread_mutex_t biasing = PTHREAD_MUTEX_INITIALIZER;
    if (atomic_load(&vb_biased_lock.owner) != vb_this_thread()) {
        pthread_mutex_lock(&biasing);
        if (!vb_is_threaded()) {
            (atomic_load(&vb_biased_lock.owner) ? end_bias : begin_bias)();
            vb_biased_lock.contenders += vb_is_threaded();
        }
        pthread_mutex_unlock(&biasing);
        return false;
    }
    vb_lock_fast();
    if (!(vb_slow_flags() & (VB_SLOW_HELD | VB_SLOW_THREADS)))
        return true;
    vb_unlock_fast();
    return false;
}

// False once the bias has ended.
VB_NOINLINE static bool take_biased(void)
{
    bool is_own = atomic_load(&vb_biased_lock.owner) == vb_this_thread();
    if (is_own && try_biased())
        return true;
    bool is_held = false;
    atomic_fetch_add(&vb_biased_lock.contenders, 1);
    for (unsigned attempt = 0; !vb_is_threaded() && !(is_held = try_biased()); attempt++)
        back_off(attempt);
    atomic_fetch_sub(&vb_biased_lock.contenders, 1);
    return is_held;
}

static void release(vb_endpoint_set set)
{
    vb_tsan_release(vb_endpoint_locks);
    VB_EACH_INDEX (index, set)
        vb_endpoint_lock_release(&vb_endpoint_locks[index]);
}

// Until the lock has been left alone from one look to the next, or its holder's turn is over.
static void await_pause(const struct vb_endpoint_lock *lock)
{
    int64_t turn = vb_min(SHORTEST_TURN + TURN_PER_CALL * vb_lock_holder.calls, LONGEST_TURN);
    vb_lock_holder.calls = 0;
    int64_t start = vb_now(), now = start;
    uint32_t seen = vb_endpoint_lock_changes(lock);
    for (int64_t gap = FIRST_LOOK; now - start < turn; gap = vb_min(2 * gap, LONGEST_LOOK)) {
        for (int64_t until = now + gap; (now = vb_now()) < until;)
            vb_cpu_relax();
        uint32_t before = seen;
        if ((seen = vb_endpoint_lock_changes(lock)) != before)
            continue;
        if (!(seen & 1))
            return;
        if (gap == LONGEST_LOOK) // Its holder may need our core.
            sched_yield();
    }
}

static bool claim_within(struct vb_endpoint_lock *lock, int64_t nanoseconds)
{
    int64_t start = vb_now();
    bool is_taken;
    for (unsigned attempt = 0;
         !(is_taken = vb_endpoint_lock_take_if_free(lock)) && vb_now() - start < nanoseconds;
         attempt++) {
        if (!atomic_load_explicit(&lock->is_claimed, memory_order_relaxed))
            atomic_store_explicit(&lock->is_claimed, true, memory_order_relaxed);
        back_off(attempt);
    }
    atomic_store_explicit(&lock->is_claimed, false, memory_order_relaxed);
    return is_taken;
}

VB_NOINLINE static void contend(struct vb_endpoint_lock *lock)
{
    atomic_fetch_add(&lock->contenders, 1);
    await_pause(lock);
    claim_within(lock, INT64_MAX);
    atomic_fetch_sub(&lock->contenders, 1);
}

static bool take_within(struct vb_endpoint_lock *lock, int64_t nanoseconds)
{
    if (vb_endpoint_lock_take_if_free(lock))
        return true;
    atomic_fetch_add(&lock->contenders, 1);
    bool is_taken = claim_within(lock, nanoseconds);
    atomic_fetch_sub(&lock->contenders, 1);
    return is_taken;
}

// Takes all, waiting only so long for each, and gives -1. Or else takes none, and gives the one
// that was not to be had.
static int take_each_within(vb_endpoint_set set, int64_t nanoseconds)
{
    for (vb_endpoint_set left = set; left;) {
        int index = 31 - __builtin_clz(left);
        if (!take_within(&vb_endpoint_locks[index], nanoseconds)) {
            release(set & ~left);
            return index;
        }
        left ^= vb_endpoint_bit(index);
    }
    return -1;
}

// It waits out a long call with no other lock in hand, so as not to stop the other threads too. Its
// patience grows, so that it gets them all in the end.
VB_NOINLINE static void take_several(vb_endpoint_set set)
{
    int busy;
    for (int64_t patience = LONG_CALL; (busy = take_each_within(set, patience)) >= 0;
         patience *= 4) {
        take_within(&vb_endpoint_locks[busy], INT64_MAX);
        release(vb_endpoint_bit(busy));
    }
}

void vb_lock_some(vb_endpoint_set set)
{
    if (!vb_is_threaded() && take_biased())
        return;
    struct vb_lock_holder *self = &vb_lock_holder;
    if (!set)
        set = self->last ?: VB_PROCESS_LOCK;
    if (set & (set - 1)) {
        take_several(set);
        self->held = set;
    } else if (!vb_lock_one_if_free(set)) {
        contend(&vb_endpoint_locks[__builtin_ctz(set)]);
        self->held = self->last = set;
    }
    note_taken();
}

vb_endpoint_set vb_unlock_threaded(void)
{
    struct vb_lock_holder *self = &vb_lock_holder;
    vb_endpoint_set held = self->held, own = held & ~self->borrowed;
    self->held = self->borrowed = 0;
    release(held);
    return own;
}

vb_endpoint_set vb_locks_held_threaded(void)
{
    return vb_lock_holder.held;
}

void vb_borrow_process_lock(void)
{
    struct vb_lock_holder *self = &vb_lock_holder;
    if (self->held & VB_PROCESS_LOCK)
        return;
    vb_assert(self->held);
    if (!vb_endpoint_lock_try(&vb_endpoint_locks[0]))
        contend(&vb_endpoint_locks[0]);
    self->held |= self->borrowed = VB_PROCESS_LOCK;
    note_taken();
}

void vb_return_process_lock(void)
{
    struct vb_lock_holder *self = &vb_lock_holder;
    release(self->borrowed);
    self->held &= ~self->borrowed;
    self->borrowed = 0;
}

vb_endpoint_set vb_lock_all(void)
{
    if (vb_holds(VB_ALL_ENDPOINTS) && !(vb_is_threaded() && vb_lock_holder.borrowed))
        return VB_ALL_ENDPOINTS;
    vb_endpoint_set own = vb_unlock();
    vb_lock_some(VB_ALL_ENDPOINTS);
    return own;
}

void vb_unlock_but(vb_endpoint_set kept)
{
    if (!vb_is_threaded())
        return;
    struct vb_lock_holder *self = &vb_lock_holder;
    release(self->held & ~kept);
    self->held &= kept;
    self->borrowed &= kept;
}

bool vb_lock_try_all(void)
{
    if (!vb_is_threaded())
        return true;
    if (take_each_within(VB_ALL_ENDPOINTS & ~vb_lock_holder.held, LONG_CALL) >= 0)
        return false;
    vb_lock_holder.held = VB_ALL_ENDPOINTS;
    vb_lock_holder.borrowed = 0;
    note_taken();
    return true;
}

bool vb_lock_try(int index)
{
    if (!vb_endpoint_lock_try(&vb_endpoint_locks[index]))
        return false;
    vb_lock_holder.held |= vb_endpoint_bit(index);
    note_taken();
    return true;
}

static bool is_any_wanted(vb_endpoint_set set)
{
    VB_EACH_INDEX (index, set)
        if (atomic_load_explicit(&vb_endpoint_locks[index].contenders, memory_order_relaxed))
            return true;
    return false;
}

bool vb_lock_is_wanted_slowly(void)
{
    return !vb_is_threaded() || is_any_wanted(vb_lock_holder.held);
}

// Several locks may have many users, who show only as they collide with us.
void vb_lock_give_way(void)
{
    vb_endpoint_set own = vb_unlock();
    bool has_several = own & (own - 1);
    int64_t start = vb_now();
    do
        sched_yield();
    while (vb_now() - start < (is_any_wanted(own) ? 3 * LONGEST_LOOK
                               : has_several      ? GIVING_WAY
                                                  : 0));
    vb_lock_some(own);
}

bool vb_lock_try_in_background(void)
{
    if (vb_is_threaded()) {
        int index = 0;
        while (index < VB_ENDPOINTS && vb_lock_try(index))
            index++;
        if (index < VB_ENDPOINTS)
            vb_unlock_threaded();
        return index == VB_ENDPOINTS;
    }
    if (atomic_load(&vb_biased_lock.entered) || !try_to_bar_owner())
        return false;
    if (!atomic_load(&vb_biased_lock.entered) && !vb_is_threaded())
        return true;
    vb_slow_flag_set(VB_SLOW_HELD, false);
    return false;
}

void vb_lock_release_in_background(void)
{
    if (vb_is_threaded())
        vb_unlock_threaded();
    else
        vb_slow_flag_set(VB_SLOW_HELD, false);
}

bool vb_any_lock_is_held(void)
{
    if (!vb_is_threaded())
        return atomic_load_explicit(&vb_biased_lock.entered, memory_order_relaxed);
    uint32_t changes = 0;
    for (int index = 0; index < VB_ENDPOINTS; index++)
        changes |= vb_endpoint_lock_changes(&vb_endpoint_locks[index]);
    return changes & 1;
}
