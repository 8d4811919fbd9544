// A signal's handler, an abort or an exit only rings a bell in the poll set, and whoever serves
// that starts a thread for the report. A process that is to die lives until the report is made. Its
// threads stop at their next MPI call, and until then run on as if the signal had come later: one
// that stopped just anywhere might hold a lock of malloc's.
#include "mpit/ending.h"
#include "boot/boot.h"
#include "boot/events.h"
#include "boot/mpirun.h"
#include "mpit/gather.h"
#include "mpit/sigterm.h"
#include "p2p/progress.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/endpoint_lock.h"
#include "util/thread.h"
#include "util/watch.h"
#include <sys/eventfd.h>
#include <unistd.h>

#define BEAT (250 * VB_MILLISECOND)
#define NAP (2 * VB_MILLISECOND)

// A program that handles SIGTERM has so long to come to MPI_Finalize, before a report is made in
// case it never does.
#define TIME_TO_FINALIZE (3 * VB_SECOND)

// A rank that cannot take part waits so many timeouts, for the others to finish without it.
#define TIMEOUTS_TO_STALL 4
#define LONGEST_REPORT (300 * VB_SECOND)

static _Atomic enum { UNREPORTED, REPORTING, FINALIZING, REPORTED } state;
static _Atomic enum vb_ending_cause own_cause;
static _Atomic bool is_dying, is_leaving; // By SIGTERM; in any way.
static _Atomic int64_t leaving_since, handled_at, beat_at;
static _Thread_local volatile int calls_open;
static _Thread_local bool is_report_thread;
static pid_t owner;

static void die_if_due(void)
{
    if (is_dying && state == REPORTED)
        vb_sigterm_die();
}

static void *report(VB_UNUSED void *argument)
{
    is_report_thread = true;
    vb_lock();
    vb_gather(&vb_early_gathering);
    state = vb_early_gathering.is_abandoned ? FINALIZING : REPORTED;
    die_if_due();
    vb_unlock();
    return NULL;
}

static void begin_report(void)
{
    if (state != UNREPORTED)
        return;
    pthread_t thread;
    state = REPORTING;
    if (vb_thread_start(&thread, "verbatim-report", report, NULL)) {
        pthread_detach(thread);
        return;
    }
    vb_warn("%s", vb_failure());
    vb_early_gathering.is_abandoned = true;
    state = REPORTED;
}

// Or else mpirun would send SIGKILL within seconds.
static void ask_for_time(void)
{
    static int64_t first_asked_at;
    first_asked_at = first_asked_at ?: beat_at;
    if (beat_at - first_asked_at >= LONGEST_REPORT)
        return;
    struct vb_bytes message = vb_wire_begin(VB_MPIRUN_NEEDS_TIME);
    vb_mpirun_send(&message);
}

static void beat(struct vb_timer *timer)
{
    beat_at = vb_now();
    vb_timer_set(timer, BEAT);
    vb_sigterm_renew();
    if (own_cause && !vb_ending.cause)
        vb_ending = (struct vb_ending){own_cause, vb_boot.rank};
    if (vb_slow_flags() & VB_SLOW_CLOSED)
        return;
    if (is_leaving || (handled_at && beat_at - handled_at >= TIME_TO_FINALIZE) ||
        vb_early_gathering.reporters.count)
        begin_report();
    die_if_due();
    if (vb_ending.cause && state != REPORTED)
        ask_for_time();
}

static struct vb_timer heart = {.expired = beat};

static void hear_bell(struct vb_watch *watch)
{
    eventfd_read(watch->fd, &(eventfd_t){0});
    if (vb_timer_is_set(&heart))
        beat(&heart);
}

static struct vb_watch bell = {.ready = hear_bell};

static void ring(enum vb_ending_cause cause)
{
    atomic_compare_exchange_strong(&own_cause, &(enum vb_ending_cause){VB_NOT_ENDING}, cause);
    eventfd_write(bell.fd, 1);
}

static void begin_leaving(enum vb_ending_cause cause)
{
    atomic_compare_exchange_strong(&leaving_since, &(int64_t){0}, vb_now());
    is_leaving = true;
    ring(cause);
}

// The heart stops while some thread is stuck with a lock.
static bool is_worth_waiting(void)
{
    int64_t now = vb_now(), since = leaving_since;
    return state != REPORTED && !(vb_slow_flags() & VB_SLOW_CLOSED) &&
           now - since < LONGEST_REPORT &&
           now - vb_max(beat_at, since) < TIMEOUTS_TO_STALL * vb_max(vb_report_timeout, BEAT);
}

static void await_report(void)
{
    struct timespec nap = vb_timespec(NAP);
    while (is_worth_waiting())
        nanosleep(&nap, NULL);
    if (is_dying)
        vb_sigterm_die();
}

static bool holds_lock(void)
{
    if (vb_is_threaded())
        return vb_lock_holder.held;
    return vb_biased_lock.owner == vb_this_thread() && vb_biased_lock.entered;
}

// The signal comes again each second, since nothing else of ours may be able to run. The library's
// own waits bear an interruption.
static void on_fatal_signal(bool must_stay)
{
    begin_leaving(VB_BY_SIGTERM);
    if (!atomic_exchange(&is_dying, true))
        vb_sigterm_repeat(VB_SECOND);
    if (!is_worth_waiting() || (must_stay && !calls_open && !holds_lock()))
        await_report();
}

// The program's handler may exit, and the lock would then never be free again.
static bool on_handled_signal(void)
{
    if (atomic_compare_exchange_strong(&handled_at, &(int64_t){0}, vb_now()))
        ring(VB_BY_SIGTERM);
    return !holds_lock();
}

// A thread that holds the lock outside a call is raising an error, and has left all in order. Under
// --with-ft, a job goes on after an exit.
static void on_departure(bool aborts)
{
    if (getpid() != owner || is_report_thread || state == FINALIZING ||
        (holds_lock() && (calls_open || vb_on_progress_thread())) ||
        (!aborts && vb_boot.fault_tolerant && !own_cause))
        return;
    if (holds_lock())
        vb_unlock();
    begin_leaving(aborts ? VB_BY_ABORT : VB_BY_EXIT);
    await_report();
}

void vb_ending_start(void)
{
    bell.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell.fd < 0)
        vb_die("cannot open a descriptor for the report. Check the limit \"ulimit -n\".");
    owner = getpid();
    vb_watch_add(&bell);
    vb_asked_early = begin_report;
    vb_boot_events.departing = on_departure;
    vb_sigterm_start((struct vb_sigterm_events){on_fatal_signal, on_handled_signal});
    beat(&heart);
}

static void stop_if_dying(void)
{
    if (vb_unlikely(is_dying)) {
        vb_unlock();
        await_report();
    }
}

void vb_ending_enter(void)
{
    stop_if_dying();
    calls_open++;
}

void vb_ending_leave(void)
{
    calls_open--;
    stop_if_dying();
    // A program that does little but call MPI would hardly ever be found without the lock.
    if (vb_unlikely(vb_sigterm_was_delayed())) {
        struct timespec nap = vb_timespec(NAP);
        vb_unlock();
        nanosleep(&nap, NULL);
        vb_lock();
    }
}

void vb_ending_finalize(void)
{
    struct timespec nap = vb_timespec(NAP);
    vb_early_gathering.is_abandoned = true;
    while (state == REPORTING) {
        vb_unlock();
        nanosleep(&nap, NULL);
        vb_lock();
    }
    state = FINALIZING;
    vb_gather(&vb_final_gathering);
    state = REPORTED;
    vb_timer_cancel(&heart);
    vb_sigterm_stop();
    die_if_due();
}
