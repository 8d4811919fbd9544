// It sleeps on the poll set, with the transports armed for urgent packets. Woken while the
// application makes progress itself, it stands by: it leaves the transports unarmed, so that the
// next packets interrupt nobody, and looks between naps whether the application has left MPI. Now
// and then it has the application arm them again, to learn whether urgent packets still come.
#include "p2p/progress_thread.h"
#include "p2p/progress.h"
#include "transport/peer.h"
#include "util/clock.h"
#include "util/thread.h"

// Naps double while the application stays busy in MPI.
#define FIRST_NAP (200 * VB_MICROSECOND)
#define LONGEST_NAP (4 * VB_MILLISECOND)

// The origin of a one-sided request can only wait. So while one can come, naps are as short as
// the core can afford: this many times the processor time that one costs.
#define NAP_PER_COST 50

// The least time between two interruptions of an application that serves urgent packets itself.
#define REARMING_INTERVAL (4 * VB_MILLISECOND)

// For a call that is about to return. Our waking may have taken its core.
#define TIME_TO_LEAVE (10 * VB_MICROSECOND)

// With work pending, sleeps have a limit, for a wake-up that raced with falling asleep and for
// tasks that watch shared memory.
#define FIRST_SLEEP (500 * VB_MICROSECOND)
#define LONGEST_SLEEP (250 * VB_MILLISECOND)
#define LONGEST_SLEEP_WITH_TASKS (10 * VB_MILLISECOND)
#define FOR_EVER (-1)

static pthread_t thread;
static _Atomic bool is_running;

static uint64_t turns, late_turns;
VB_COUNTER(turns, "p2p_helper_turns", VB_EVENTS,
           "Times that the progress thread made progress in the application's place.");
VB_COUNTER(late_turns, "p2p_helper_late_turns", VB_EVENTS,
           "Those of the progress thread's turns that came after a nap, and not by a wake-up.");

// Makes progress until there is none to make. Returns how long to sleep, given the last sleep.
static int64_t take_turn(int64_t last_sleep)
{
    turns++;
    vb_exclusive_work &= ~VB_EXCLUSIVE_REARMING;
    bool happened = vb_serve_events(), working = true;
    for (bool armed = false; !vb_lock_is_wanted();) {
        if (vb_progress_everywhere()) {
            happened = true;
            armed = false;
        } else if (armed) {
            break;
        } else {
            working = vb_has_work();
            vb_transports_arm(vb_endpoints_in_use(), working ? VB_WAKE_ALWAYS : VB_WAKE_URGENT);
            armed = true;
        }
    }
    if (vb_lock_is_wanted())
        return FIRST_SLEEP;
    if (!working) {
        atomic_store(&vb_watch_is_idle, true);
        return FOR_EVER;
    }
    int64_t longest = vb_has_tasks() ? LONGEST_SLEEP_WITH_TASKS : LONGEST_SLEEP;
    return happened ? FIRST_SLEEP : vb_min(vb_max(2 * last_sleep, FIRST_SLEEP), longest);
}

static bool application_is_active(void)
{
    return atomic_exchange(&vb_progress_thread.application_polled, false);
}

struct standby {
    int64_t nap, processor_time, asked_at;
    bool has_asked, looks_again;
    bool is_deaf; // An event lies unserved in the poll set, and would end every sleep at once.
    int64_t listening_since;
};

static int64_t next_nap(struct standby *standby)
{
    if (atomic_load(&vb_progress_thread.in_long_wait)) { // Its end wakes us.
        standby->nap = FIRST_NAP;
        return LONGEST_NAP;
    }
    int64_t nap = standby->nap, before = standby->processor_time;
    standby->nap = vb_min(2 * nap, LONGEST_NAP);
    if (!atomic_load(&vb_progress_thread.served_windows))
        return nap;
    // It may have left during the last nap. The cost of finding out lengthens the next.
    standby->looks_again = !standby->looks_again && !vb_any_lock_is_held();
    if (standby->looks_again)
        return FIRST_NAP;
    standby->processor_time = vb_time_by(CLOCK_THREAD_CPUTIME_ID);
    return vb_min(nap, vb_max(NAP_PER_COST * (standby->processor_time - before), FIRST_NAP));
}

// One nap, and a sleep after it if the application has armed the transports and found no work.
static enum vb_woken stand_by(struct standby *standby)
{
    int64_t now = vb_now(), nap = next_nap(standby);
    if (now - standby->asked_at >= REARMING_INTERVAL) {
        standby->asked_at = now;
        standby->has_asked = true;
        vb_exclusive_work |= VB_EXCLUSIVE_REARMING;
    }
    enum vb_woken woken = standby->is_deaf ? vb_watch_nap(nap) : vb_watch_sleep(nap);
    if (standby->has_asked && !(vb_exclusive_work & VB_EXCLUSIVE_REARMING)) {
        if (standby->is_deaf)
            standby->listening_since = vb_now();
        standby->has_asked = standby->is_deaf = false;
    }
    if (woken != VB_WOKEN_BY_TIME || !atomic_load(&vb_watch_is_idle))
        return woken;
    now = vb_now();
    woken = vb_watch_sleep(FOR_EVER);
    if (vb_now() - now >= REARMING_INTERVAL)
        standby->nap = FIRST_NAP;
    return woken;
}

// The lock costs a membarrier, and a turn arms the transports, so it is not for an application that
// has polled since our last look. After a quiet time, though, that look is too old to tell.
static bool takes_over(struct standby *standby, enum vb_woken woken)
{
    bool is_active = application_is_active();
    if (woken == VB_WOKEN_BY_EVENT) {
        standby->is_deaf = true;
        if (vb_now() - standby->listening_since >= REARMING_INTERVAL) {
            standby->nap = FIRST_NAP;
            is_active = false;
        }
    }
    if (is_active)
        return false;
    if (vb_lock_try_in_background())
        return true;
    return woken != VB_WOKEN_BY_TIME && vb_watch_nap(TIME_TO_LEAVE) == VB_WOKEN_BY_TIME &&
           !application_is_active() && vb_lock_try_in_background();
}

static void *run(VB_UNUSED void *argument)
{
    struct standby standby = {.nap = FIRST_NAP};
    int64_t sleep = FIRST_SLEEP;
    enum vb_woken woken = VB_WOKEN_BY_CALL;
    for (bool stood_by = false; atomic_load(&is_running);) {
        atomic_store(&vb_watch_is_idle, false);
        if (takes_over(&standby, woken)) {
            vb_progress_thread.holds_lock = true;
            late_turns += stood_by && woken == VB_WOKEN_BY_TIME;
            sleep = take_turn(sleep);
            vb_progress_thread.holds_lock = false;
            vb_lock_release_in_background();
            standby = (struct standby){.nap = FIRST_NAP, .listening_since = vb_now()};
            woken = vb_watch_sleep(sleep);
            if (woken != VB_WOKEN_BY_TIME)
                sleep = 0;
            stood_by = false;
        } else if (atomic_load(&is_running)) { // That nap may have used up the call to stop.
            woken = stand_by(&standby);
            stood_by = true;
        }
    }
    return NULL;
}

bool vb_progress_thread_start(void)
{
    vb_watch_open();
    if (atomic_exchange(&is_running, true))
        return true;
    if (vb_thread_start(&thread, "verbatim-helper", run, NULL))
        vb_locking_threads++;
    else
        atomic_store(&is_running, false);
    return atomic_load(&is_running);
}

void vb_progress_thread_stop(void)
{
    if (!atomic_exchange(&is_running, false))
        return;
    vb_locking_threads--;
    vb_watch_wake();
    pthread_join(thread, NULL);
}
