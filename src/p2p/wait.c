// A yield gives a busy neighbour its whole time slice, while a sleeper is woken ahead of it: so
// after a long yield, waits sleep instead.
#include "p2p/wait.h"
#include "boot/boot.h"
#include "core/call.h"
#include "transport/transport.h"
#include "util/clock.h"
#include "util/setting.h"
#include <sched.h>

// Some tens of microseconds.
#define SPINS 2048
#define SPINS_PER_SYSTEM_CALL 16

// Spins that last longer put off the first yield, and statistics would change what they measure. So
// their watcher sees only some, and there are as many fewer as each takes longer.
#define SPINS_PER_WATCH 32
#define WATCHED_SPIN_COST 2

#define SERVE_EVERY 16 // Yields, between looks at the poll set.
#define BUSY_ROUNDS 16 // In which something happens, before a wait lets other threads in.
#define PROBE_INTERVAL VB_SECOND
#define FIRST_SLEEP VB_MILLISECOND
#define SLEEP_IN_TEST (200 * VB_MICROSECOND)

// A wait that has been idle for so long can afford to wake the progress thread as it ends.
#define LONG_WAIT (4 * VB_MILLISECOND)

// Ranks that only poll hand the core back sooner, and no scheduler's time slice is as short.
#define LONG_YIELD (500 * VB_MICROSECOND)

// For how many sleeps the core then counts as shared. It grows while the neighbour stays, since
// each new trial costs a time slice. The limit bounds what is lost once the neighbour has gone.
#define FEWEST_SLEEPS 4
#define MOST_SLEEPS 256
#define SAME_NEIGHBOUR_WITHIN (20 * VB_MILLISECOND)

// Nobody knows how many threads a host has. One whose yield let another run shares its core,
// perhaps with the thread that it waits for, so it yields between its spins until that stops.
#define YIELD_TO_ANOTHER (2 * VB_MICROSECOND)
#define QUICK_YIELDS 16
#define SPINS_PER_YIELD 256

// A watcher leaves vb_spin_limit at 0, which sends every idle round down the slow path. So waits
// that nobody watches need not ask.
_Atomic int vb_spin_limit;
static _Atomic int spin_limit;
static vb_idle_watcher *watch_idle;

static int64_t sleep_after = 10 * VB_MILLISECOND;
VB_SETTING(sleep_after, "P2P_SLEEP_AFTER", VB_DURATION, .live = true,
           .help = "How long a blocked call polls before it sleeps in the kernel, if no other work "
                   "wants its core.");

static _Thread_local struct {
    int sleeps, sleeps_left;
    int64_t slept_at;
    int yields_left; // Quick ones, until this thread spins without yielding again.
} sharing;

// This thread's wait, once its spins are over. Apart from the waiter, which every wait must clear.
static _Thread_local struct {
    const struct vb_waiter *waiter;
    int64_t since, last_step, next_probe;
} idle;

VB_ENDPOINT_COUNTER(
    waited, "p2p_wait_time", VB_NANOSECONDS,
    "Time in blocked calls with nothing arriving, not counting each wait's first spins.");
VB_ENDPOINT_COUNTER(sleeps, "p2p_sleeps", VB_EVENTS,
                    "Times that a blocked call slept in the kernel.");

void vb_wait_start(void)
{
    spin_limit = vb_boot.oversubscribed ? 0 : SPINS;
    vb_spin_limit = watch_idle ? 0 : spin_limit;
}

void vb_wait_watch(vb_idle_watcher *watcher)
{
    watch_idle = watcher;
    vb_wait_start();
}

// How many rounds of progress take as long as those spins.
static inline uint32_t rounds_for(uint32_t spins)
{
    return atomic_load_explicit(&vb_transports.polls_kernel, memory_order_relaxed)
               ? spins / SPINS_PER_SYSTEM_CALL
               : spins;
}

static void note_yield(int64_t start, int64_t end)
{
    sharing.yields_left =
        end - start >= YIELD_TO_ANOTHER ? QUICK_YIELDS : (int)vb_max(sharing.yields_left - 1, 0);
    if (end - start < LONG_YIELD)
        return;
    bool is_again = start - sharing.slept_at < SAME_NEIGHBOUR_WITHIN;
    sharing.sleeps = is_again ? (int)vb_min(4 * sharing.sleeps, MOST_SLEEPS) : FEWEST_SLEEPS;
    sharing.sleeps_left = sharing.sleeps;
}

static void yield(int64_t now)
{
    if (vb_lock_is_wanted()) {
        vb_lock_give_way();
        return;
    }
    // Keeping the biased lock spares the progress thread a turn that it need not take.
    bool unlocks = vb_is_threaded();
    vb_endpoint_set own = unlocks ? vb_unlock() : 0;
    sched_yield();
    note_yield(now, vb_now());
    if (unlocks)
        vb_lock_some(own);
}

// The poller's last look before it sleeps. True if it found anything, or must go on polling while
// another thread is in a long call.
static bool arm_and_poll(void)
{
    vb_unlock_process();
    vb_endpoint_set own = vb_locks_held();
    if (!vb_lock_try_all())
        return true;
    vb_transports_arm(vb_poller_endpoints() & vb_endpoints_in_use(), VB_WAKE_ALWAYS);
    bool happened = vb_progress_everywhere();
    vb_unlock_but(own);
    return happened;
}

// True if something happened.
static bool sleep_for(vb_endpoint_set endpoints, const struct vb_request *request, int64_t limit)
{
    int call = vb_current_call();
    vb_sleeping_call = call;
    bool happened = vb_sleep_announce(endpoints, request) && arm_and_poll();
    enum vb_woken woken = vb_sleep(happened ? 0 : limit);
    if (woken == VB_WOKEN_BY_EVENT)
        vb_serve_events();
    if (sharing.sleeps_left && !--sharing.sleeps_left)
        sharing.slept_at = vb_now();
    atomic_compare_exchange_strong(&vb_sleeping_call, &call, 0);
    return happened || woken != VB_WOKEN_BY_TIME;
}

static bool probe_if_due(int64_t now, int64_t *due, struct vb_peer *peer)
{
    bool is_due = *due && now >= *due;
    if (is_due || !*due)
        *due = now + PROBE_INTERVAL;
    if (is_due && !vb_probe_awaited_peers(peer))
        *due = now + PROBE_INTERVAL / 100;
    return is_due;
}

static void note_long_wait(struct vb_waiter *waiter)
{
    waiter->is_long = waiter->is_slow = true;
    atomic_store(&vb_progress_thread.in_long_wait, true);
}

// A long wait may leave the transports unarmed and the progress thread in a nap. The thread arms
// them, since that takes a further round, which could undo the caller's condition.
void vb_wait_end_slowly(const struct vb_waiter *waiter)
{
    if (watch_idle)
        watch_idle(VB_WAIT_ENDS, waiter);
    vb_poller_resign();
    if (idle.waiter == waiter) {
        idle.waiter = NULL;
        vb_blocked_call_end();
    }
    if (waiter->counted)
        atomic_fetch_sub(waiter->sleepers, 1);
    if (!waiter->is_long)
        return;
    atomic_store(&vb_progress_thread.in_long_wait, false);
    atomic_store(&vb_progress_thread.application_polled, false);
    vb_watch_wake();
}

static vb_endpoint_set others_of(const struct vb_endpoint *endpoint, const struct vb_waiter *waiter)
{
    vb_endpoint_set all = waiter->also | (waiter->request ? vb_endpoints_of(waiter->request) : 0);
    return all & vb_endpoints_in_use() & ~vb_bit_of(endpoint);
}

// The first call only announces the sleep, so that the caller tests its condition once more.
static void sleep_step(struct vb_endpoint *endpoint, struct vb_waiter *waiter, int64_t idle_for)
{
    if (waiter->sleepers && !waiter->counted) {
        atomic_fetch_add(waiter->sleepers, 1);
        waiter->counted = true;
        return;
    }
    sleeps[endpoint->index].value++;
    if (idle_for >= LONG_WAIT)
        note_long_wait(waiter);
    if (waiter->peer)
        waiter->peer->sleepers++;
    // A call that holds all locks may depend on the process's state too.
    vb_endpoint_set endpoints =
        vb_bit_of(endpoint) | others_of(endpoint, waiter) | (vb_locks_held() & VB_PROCESS_LOCK);
    if (sleep_for(endpoints, waiter->request,
                  vb_min(vb_max(idle_for - sleep_after, FIRST_SLEEP), PROBE_INTERVAL)))
        waiter->idle_rounds = 0;
    if (waiter->peer)
        waiter->peer->sleepers--;
}

VB_NOINLINE static void idle_step(struct vb_endpoint *endpoint, struct vb_waiter *waiter,
                                  uint32_t idle_steps)
{
    int64_t now = vb_now();
    if (idle_steps == 0 || idle.waiter != waiter)
        idle.since = idle.last_step = now;
    if (idle.waiter != waiter) { // A callback may have waited within this wait.
        idle.waiter = waiter;
        idle.next_probe = 0;
        vb_blocked_call_begin((struct vb_blocked_call){
            &waiter->peer, waiter->request, waiter->explain, waiter->subject, waiter->awaits_data});
    }
    if (vb_boot.oversubscribed && spin_limit) // A spawn has brought more ranks.
        vb_wait_start();
    waited[endpoint->index].value += now - idle.last_step;
    idle.last_step = now;
    waiter->is_slow = true;
    if (probe_if_due(now, &idle.next_probe, waiter->peer))
        return;
    bool has_threads = vb_is_threaded();
    if ((has_threads && !vb_poller_claim()) || now - idle.since >= sleep_after ||
        sharing.sleeps_left || vb_boot.is_fetching) {
        sleep_step(endpoint, waiter, now - idle.since);
        int64_t woken_at = vb_now();
        waited[endpoint->index].value += woken_at - now;
        idle.last_step = woken_at;
    } else if (has_threads && vb_progress_on(vb_awaited_endpoints() & ~vb_bit_of(endpoint))) {
        idle.since = now;
    } else if (idle_steps % SERVE_EVERY != (spin_limit ? 0 : SERVE_EVERY - 1) ||
               !vb_serve_events()) {
        yield(now);
    }
}

// Rearmings are milliseconds apart, so a busy wait needs no clock.
static void note_activity(struct vb_waiter *waiter)
{
    waiter->idle_rounds = 0;
    if (!waiter->first_rearming)
        waiter->first_rearming = vb_progress_thread.rearmings;
    else if (vb_unlikely(vb_progress_thread.rearmings - waiter->first_rearming >= 2) &&
             !waiter->is_long)
        note_long_wait(waiter);
}

VB_NOINLINE static bool progress_on_all(struct vb_endpoint *endpoint,
                                        const struct vb_waiter *waiter)
{
    if (!waiter->also && !(waiter->request && waiter->request->kind->spans_endpoints))
        return vb_progress(endpoint);
    bool happened = vb_progress(endpoint);
    vb_endpoint_set others = others_of(endpoint, waiter);
    return (others && vb_progress_on(others)) || happened;
}

// The last spin is a yield, since a thread that goes on to sleep would make none.
VB_NOINLINE static void spin_among_threads(const struct vb_waiter *waiter)
{
    if (vb_lock_is_wanted()) {
        vb_lock_give_way();
    } else if (!sharing.sleeps_left &&
               waiter->idle_rounds % rounds_for(sharing.yields_left ? SPINS_PER_YIELD : SPINS) ==
                   0) {
        yield(vb_now());
    }
}

typedef void resting_step(struct vb_endpoint *, struct vb_waiter *, uint32_t idle_steps);

// After an idle round, of which the first `rounds` only spin. False if this one has.
static VB_ALWAYS_INLINE bool rest_after(uint32_t rounds, struct vb_endpoint *endpoint,
                                        struct vb_waiter *waiter, resting_step *step)
{
    if (waiter->idle_rounds > rounds)
        step(endpoint, waiter, waiter->idle_rounds - 1 - rounds);
    else if (vb_unlikely(vb_boot.is_fetching))
        step(endpoint, waiter, 0); // The launcher may need this core to answer.
    else if (vb_lock_may_be_wanted())
        spin_among_threads(waiter);
    else
        return false;
    return true;
}

// The first ones all are, for short waits.
static bool is_watched(uint32_t round)
{
    return round <= rounds_for(SPINS_PER_WATCH) / 4 + 1 || round % rounds_for(SPINS_PER_WATCH) == 0;
}

VB_NOINLINE static void slow_step(struct vb_endpoint *endpoint, struct vb_waiter *waiter,
                                  uint32_t idle_steps)
{
    if (vb_likely(!watch_idle)) {
        idle_step(endpoint, waiter, idle_steps);
        return;
    }
    waiter->is_slow = true;
    if (is_watched(waiter->idle_rounds))
        watch_idle(waiter->idle_rounds == 1 ? VB_IDLE_BEGINS : VB_IDLE_GOES_ON, waiter);
    if (rest_after(rounds_for(spin_limit / WATCHED_SPIN_COST), endpoint, waiter, idle_step))
        watch_idle(VB_IDLE_GOES_ON, waiter);
}

void vb_wait_step(struct vb_endpoint *endpoint, struct vb_waiter *waiter)
{
    if (vb_unlikely(vb_peers.endpoints) ? progress_on_all(endpoint, waiter)
                                        : vb_progress(endpoint)) {
        note_activity(waiter);
        if (vb_lock_is_wanted() && ++waiter->busy_rounds % BUSY_ROUNDS == 0)
            vb_lock_give_way();
    } else {
        waiter->idle_rounds++;
        rest_after(rounds_for(vb_spin_limit), endpoint, waiter, slow_step);
    }
}

void vb_progress_or_yield(struct vb_endpoint *endpoint, struct vb_peer *peer)
{
    probe_if_due(vb_now_roughly(), &endpoint->next_probe, peer);
    if (vb_progress(endpoint)) {
        endpoint->idle_tests = 0;
        return;
    }
    bool long_idle = ++endpoint->idle_tests % rounds_for(SPINS) == 0;
    if (long_idle && vb_serve_events())
        return;
    if (!long_idle && vb_spin_limit && !vb_lock_is_wanted())
        return;
    if (vb_unlikely(watch_idle)) {
        watch_idle(VB_IDLE_BEGINS, NULL);
        if (!long_idle && spin_limit && !vb_lock_is_wanted())
            return;
    }
    if (!sharing.sleeps_left || vb_lock_is_wanted()) {
        yield(vb_now());
    } else if (long_idle) {
        sleep_for(vb_bit_of(endpoint), NULL, SLEEP_IN_TEST);
        vb_poller_resign();
    }
}
