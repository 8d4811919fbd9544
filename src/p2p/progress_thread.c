// The helper sleeps on the poll set. Woken while the application makes progress itself, it keeps
// out of the way: it naps, and has the application set up its next sleep. So it takes the lock, at
// the price of a membarrier, only from an application that has left MPI.
#include "p2p/progress_thread.h"
#include "ib/ib.h"
#include "p2p/progress.h"
#include "p2p/start.h"
#include "p2p/transfer.h"
#include "util/clock.h"
#include "util/counter.h"
#include "util/lock.h"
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

struct vb_progress_thread vb_progress_thread;

static pthread_t thread;
static _Atomic bool is_running;

static uint64_t turns;
VB_COUNTER(turns, "p2p_helper_turns", VB_EVENTS,
           "Times that the helper thread made progress in the application's place.");

static bool has_work(void)
{
    return vb_has_sleepers() || vb_has_tasks() || vb_packet_has_backlog() ||
           !vb_list_is_empty(&vb_transfers_in_flight) || (vb_verbs_are_open && vb_ib_is_busy());
}

bool vb_rearm_transports(void)
{
    atomic_store(&vb_progress_thread.wants_rearming, false);
    bool happened = vb_watch_serve();
    if (has_work())
        vb_watch_note_work();
    else
        vb_transports_arm(
            VB_WAKE_URGENT); // The next round takes what came before, or rouses the helper.
    return happened;
}

// Makes progress until there is none to make. Returns how long to sleep, given the last sleep.
static int64_t take_turn(int64_t last_sleep)
{
    turns++;
    atomic_store(&vb_progress_thread.wants_rearming, false);
    bool happened = vb_watch_serve(), working = true;
    for (bool armed = false; !vb_lock_is_wanted();) {
        if (vb_progress()) {
            happened = true;
            armed = false;
        } else if (armed) {
            break;
        } else {
            working = has_work();
            vb_transports_arm(working ? VB_WAKE_ALWAYS : VB_WAKE_URGENT);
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

// Asks the application to arm the transports, and sleeps if it does so and finds no work.
static void ask_for_relief(int64_t nap)
{
    atomic_store(&vb_watch_is_idle, true);
    atomic_store(&vb_progress_thread.wants_rearming, true);
    if (!vb_watch_nap(nap) && !atomic_load(&vb_progress_thread.wants_rearming))
        vb_watch_sleep(FOR_EVER);
}

static void *run(VB_UNUSED void *unused)
{
    int64_t nap = FIRST_NAP, sleep = FIRST_SLEEP;
    bool has_napped = false;
    while (atomic_load(&is_running)) {
        atomic_store(&vb_watch_is_idle, false);
        if (!application_is_active() && vb_lock_try_in_background()) {
            vb_progress_thread.holds_lock = true;
            sleep = take_turn(sleep);
            vb_progress_thread.holds_lock = false;
            vb_lock_release_in_background();
            if (vb_watch_sleep(sleep))
                sleep = 0;
            nap = FIRST_NAP;
            has_napped = false;
        } else if (has_napped) {
            ask_for_relief(nap);
            has_napped = false;
        } else {
            vb_watch_nap(nap);
            nap = vb_min(2 * nap, LONGEST_NAP);
            has_napped = true;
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
