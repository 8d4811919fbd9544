// It sleeps on the poll set. Woken while the application makes progress itself, it keeps out of the
// way: it naps, and has the application set up its next sleep. So it takes the lock, at the price
// of a membarrier, only from an application that has left MPI.
#include "p2p/progress_thread.h"
#include "p2p/progress.h"
#include "transport/transport.h"
#include "util/clock.h"
#include "util/thread.h"

// Naps double while the application stays busy in MPI; they bound how long work waits once it has
// left.
#define FIRST_NAP (200 * VB_MICROSECOND)
#define LONGEST_NAP (4 * VB_MILLISECOND)

// With work pending, sleeps have a limit, for a wake-up that raced with falling asleep and for
// tasks that watch shared memory.
#define FIRST_SLEEP (500 * VB_MICROSECOND)
#define LONGEST_SLEEP (250 * VB_MILLISECOND)
#define LONGEST_SLEEP_WITH_TASKS (10 * VB_MILLISECOND)
#define FOR_EVER (-1)

static pthread_t thread;
static _Atomic bool is_running;

static uint64_t turns;
VB_COUNTER(turns, "p2p_helper_turns", VB_EVENTS,
           "Times that the progress thread made progress in the application's place.");

// Makes progress until there is none to make. Returns how long to sleep, given the last sleep.
static int64_t take_turn(struct vb_endpoint *endpoint, int64_t last_sleep)
{
    turns++;
    atomic_store(&vb_progress_thread.wants_rearming, false);
    bool happened = vb_watch_serve(), working = true;
    for (bool armed = false; !vb_lock_is_wanted(&endpoint->lock);) {
        if (vb_progress(endpoint)) {
            happened = true;
            armed = false;
        } else if (armed) {
            break;
        } else {
            working = vb_has_work(endpoint);
            vb_transports_arm(working ? VB_WAKE_ALWAYS : VB_WAKE_URGENT);
            armed = true;
        }
    }
    if (vb_lock_is_wanted(&endpoint->lock))
        return FIRST_SLEEP;
    if (!working) {
        atomic_store(&vb_watch_is_idle, true);
        return FOR_EVER;
    }
    int64_t longest = vb_list_is_empty(&endpoint->tasks) ? LONGEST_SLEEP : LONGEST_SLEEP_WITH_TASKS;
    return happened ? FIRST_SLEEP : vb_min(vb_max(2 * last_sleep, FIRST_SLEEP), longest);
}

static bool application_is_active(void)
{
    return atomic_exchange(&vb_progress_thread.application_polled, false);
}

// Asks the application to arm the transports, and sleeps if it does so and finds no work.
static void ask_for_rearming(int64_t nap)
{
    atomic_store(&vb_watch_is_idle, true);
    atomic_store(&vb_progress_thread.wants_rearming, true);
    if (!vb_watch_nap(nap) && !atomic_load(&vb_progress_thread.wants_rearming))
        vb_watch_sleep(FOR_EVER);
}

static void *run(void *argument)
{
    struct vb_endpoint *endpoint = argument;
    int64_t nap = FIRST_NAP, sleep = FIRST_SLEEP;
    bool has_napped = false;
    while (atomic_load(&is_running)) {
        atomic_store(&vb_watch_is_idle, false);
        if (!application_is_active() && vb_lock_try_in_background(&endpoint->lock)) {
            vb_progress_thread.holds_lock = true;
            sleep = take_turn(endpoint, sleep);
            vb_progress_thread.holds_lock = false;
            vb_lock_release_in_background(&endpoint->lock);
            if (vb_watch_sleep(sleep))
                sleep = 0;
            nap = FIRST_NAP;
            has_napped = false;
        } else if (has_napped) {
            ask_for_rearming(nap);
            has_napped = false;
        } else {
            vb_watch_nap(nap);
            nap = vb_min(2 * nap, LONGEST_NAP);
            has_napped = true;
        }
    }
    return NULL;
}

bool vb_progress_thread_start(struct vb_endpoint *endpoint)
{
    vb_watch_open();
    if (atomic_exchange(&is_running, true))
        return true;
    if (vb_thread_start(&thread, "verbatim-helper", run, endpoint))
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
