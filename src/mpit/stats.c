#include "mpit/stats.h"
#include "boot/boot.h"
#include "boot/launcher.h"
#include "generated/calls.h"
#include "mpit/idle.h"
#include "mpit/reading.h"
#include "mpit/sites.h"
#include "mpit/steps.h"
#include "mpit/summary.h"
#include "mpit/traffic.h"
#include "p2p/rendezvous.h"
#include "util/call_site.h"
#include "util/clock.h"
#include "util/memory.h"
#include <string.h>

// A call finds its site once it has been open for so long, since no other thread can.
#define LONG_CALL VB_MILLISECOND

// Between two tests, a program that only spins takes no longer than so many of the quickest.
#define TESTS_PER_GAP 4
#define QUICKEST_TEST_MAX (2 * VB_MICROSECOND) // Where ranks take turns, each test yields.

struct open_call {
    struct vb_list link;
    struct open_call *outer; // The one whose callback made it, or NULL.
    const struct vb_observation *facts;
    struct vb_idle_call kind;
    int64_t since;     // Its time before that is counted, or was in a pause.
    int64_t waiting;   // From `since` to `idle_at`.
    int64_t call_time; // The rank's, at `since`.
    int64_t idle_at;
    struct vb_idleness idleness;    // At that time.
    const struct vb_waiter *waiter; // Of a wait that has been idle, or NULL.
    uintptr_t site;                 // Or 0.
};

static struct vb_stats *own; // Only its sums are kept up to date.
static bool is_running;
static struct vb_reading *readings; // Of the counters.
static int64_t counted_to;          // The rank's time, and `call_time`, are counted to there.
static int64_t call_time;           // Of all calls, which overlap if they are on several threads.
static int calls_open;

static int64_t quickest_test = QUICKEST_TEST_MAX; // Of the idle ones.
static bool last_call_was_idle_test;

static struct vb_pool open_call_pool;
static struct vb_list open_calls = VB_LIST_INIT(open_calls); // On all threads.
static _Thread_local struct open_call *innermost;

static uint64_t outside_time(void)
{
    double left = is_running && !calls_open ? (double)(vb_now() - counted_to) : 0;
    return own ? (uint64_t)(own->of_ranks->outside.sum + left) : 0;
}

static uint64_t waiting_time(void)
{
    return own ? (uint64_t)own->of_ranks->waiting.sum : 0;
}

static uint64_t moving_time(void)
{
    return own ? (uint64_t)own->of_ranks->moving.sum : 0;
}

VB_COMPUTED_COUNTER(outside_time, "stats_outside_time", VB_NANOSECONDS,
                    "Time outside MPI. Needs VERBATIM_STATS=1.");
VB_COMPUTED_COUNTER(waiting_time, "stats_waiting_time", VB_NANOSECONDS,
                    "Time in MPI waiting for a partner that had not come. Needs VERBATIM_STATS=1.");
VB_COMPUTED_COUNTER(moving_time, "stats_moving_time", VB_NANOSECONDS,
                    "Time in MPI moving data, or otherwise not waiting. Needs VERBATIM_STATS=1.");

static void count_rank_time(int64_t now)
{
    struct vb_rank_figures *rank = own->of_ranks;
    (calls_open ? &rank->inside : &rank->outside)->sum += (double)(now - counted_to);
    call_time += calls_open * (now - counted_to);
    counted_to = now;
}

static void count_idle_time(struct open_call *call, int64_t now)
{
    if (call->idleness.reason == VB_WAITING)
        call->waiting += now - call->idle_at;
    if (call->idleness.link)
        vb_traffic_add_link_time(call->idleness.link, now - call->idle_at);
    call->idle_at = now;
}

static void note_idle(enum vb_idle_event event, const struct vb_waiter *waiter)
{
    struct open_call *call = innermost;
    if (call)
        call->waiter = event == VB_WAIT_ENDS ? NULL : waiter;
    if (!call || !is_running)
        return;
    // A test that finds nothing is idle from its start to its end.
    if (!waiter && vb_call_polls(call->facts->function)) {
        call->idleness = vb_idle_judge(&call->kind, NULL, call->idle_at = call->since);
        return;
    }
    // The wait for a lock is made of many, with pauses between them.
    bool was_interrupted = event != VB_IDLE_GOES_ON && !call->kind.takes_lock;
    if (was_interrupted)
        call->idleness = (struct vb_idleness){.reason = VB_NOT_IDLE};
    if (event != VB_WAIT_ENDS) {
        int64_t now = vb_now();
        count_idle_time(call, now);
        call->idleness = vb_idle_judge(&call->kind, waiter, now);
        if (!call->site && now - call->since >= LONG_CALL)
            call->site = vb_call_site();
    }
    vb_idle_tell_neighbours(&call->kind, call->idleness.reason != VB_WAITING);
}

// The data may now move on this thread, or another, before an idle call looks again.
static void note_match(const struct vb_transfer *receive)
{
    if (!is_running)
        return;
    vb_traffic_add_match(receive);
    VB_LIST_EACH (link, &open_calls) {
        struct open_call *call = VB_CONTAINER(link, struct open_call, link);
        if (call->waiter && call->waiter->idle_rounds && call->idleness.reason == VB_WAITING) {
            count_idle_time(call, vb_now());
            call->idleness.reason = VB_MOVING;
        }
    }
}

// It counts for `calls` calls at its site.
static void count_time(struct open_call *call, int64_t now, double calls)
{
    struct vb_function_figures *function = &own->functions[call->facts->function];
    double time = (double)(now - call->since), waiting = (double)call->waiting;
    function->time.sum += time;
    function->waiting.sum += waiting;
    // It shares the rank's time with the calls that were open beside it.
    double share = time / (double)vb_max(call_time - call->call_time, 1);
    own->of_ranks->waiting.sum += share * waiting;
    own->of_ranks->moving.sum += share * (time - waiting);
    if (calls > 0)
        vb_sites_add(call->site, call->facts->function, calls * time, calls * waiting);
}

// The statistics' own counters are shown in other ways.
static void each_reading(void visit(struct vb_reading *))
{
    for (size_t index = 0; index < vb_counter_count(); index++)
        if (strncmp(readings[index].counter->name, "stats_", strlen("stats_")) != 0)
            visit(&readings[index]);
}

static void resume(void)
{
    each_reading(vb_reading_start);
    counted_to = vb_now();
    last_call_was_idle_test = false;
    VB_LIST_EACH (link, &open_calls) {
        struct open_call *call = VB_CONTAINER(link, struct open_call, link);
        call->since = call->idle_at = counted_to;
        call->waiting = 0;
        call->call_time = call_time;
    }
}

static void suspend(void)
{
    int64_t now = vb_now();
    count_rank_time(now);
    VB_LIST_EACH (link, &open_calls) {
        struct open_call *call = VB_CONTAINER(link, struct open_call, link);
        count_idle_time(call, now);
        count_time(call, now, call->site != 0);
    }
    each_reading(vb_reading_stop);
}

void vb_stats_pause(bool pauses)
{
    if (!own || pauses != is_running)
        return;
    is_running = !pauses;
    vb_traffic_pause(pauses);
    if (pauses)
        suspend();
    else
        resume();
}

void vb_stats_start(void)
{
    own = vb_figures_new();
    readings = vb_alloc(vb_counter_count() * sizeof *readings);
    for (size_t index = 0; index < vb_counter_count(); index++) {
        const struct vb_counter *counter = vb_counter_at(index);
        readings[index] =
            (struct vb_reading){.gauge = counter->gauge,
                                .counter = counter,
                                .reads = counter->gauge              ? VB_READS_PEAK
                                         : counter->type == VB_LEVEL ? VB_READS_LEVEL
                                                                     : VB_READS_GROWTH};
    }
    each_reading(vb_reading_open);
    vb_steps_start();
    vb_rendezvous_watch(note_match);
    vb_wait_watch(note_idle);
    vb_stats_pause(false);
}

static int size_class(uint64_t size)
{
    int index = size > 0;
    while (index < VB_SIZE_CLASSES - 1 && size > (uint64_t)4 << 2 * index)
        index++;
    return index;
}

// VB_TRAFFIC_KINDS for a call that sends nothing.
static enum vb_traffic_kind traffic_kind(const struct vb_observation *call, int64_t size)
{
    if (call->ranks[VB_OUTGOING] == MPI_PROC_NULL || !call->owner)
        return VB_TRAFFIC_KINDS;
    if (call->ranks[VB_OUTGOING] != MPI_UNDEFINED && call->tags[VB_OUTGOING] != MPI_UNDEFINED)
        return VB_SENDS;
    if (size == 0 || call->tags[VB_INCOMING] != MPI_UNDEFINED || vb_call_packs(call->function))
        return VB_TRAFFIC_KINDS;
    if (call->owner->kind == VB_KIND_WIN)
        return VB_ONE_SIDED;
    return call->owner->kind == VB_KIND_COMM ? VB_COLLECTIVES : VB_TRAFFIC_KINDS;
}

static void count_call(const struct vb_observation *call)
{
    int64_t size = call->bytes[call->bytes[VB_OUTGOING] ? VB_OUTGOING : VB_INCOMING];
    enum vb_traffic_kind kind = traffic_kind(call, size);
    own->functions[call->function].calls.sum++;
    if (kind == VB_TRAFFIC_KINDS)
        return;
    if (kind == VB_SENDS && call->bytes[VB_OUTGOING] == 0)
        size = 0;
    own->functions[call->function].bytes.sum += (double)size;
    own->of_ranks->sizes[kind][size_class(size)].sum++;
    if (kind == VB_ONE_SIDED)
        vb_traffic_add_access(call, size);
}

void vb_stats_enter(const struct vb_observation *facts)
{
    struct open_call *call = vb_pool_get(&open_call_pool, sizeof *call);
    *call = (struct open_call){.outer = innermost,
                               .facts = facts,
                               .kind = vb_idle_call_of(facts),
                               .since = facts->entered_at};
    if (is_running) {
        // The program's own part of a spin on tests is no computing.
        if (last_call_was_idle_test && vb_call_polls(facts->function) &&
            call->since - counted_to <= TESTS_PER_GAP * quickest_test)
            call->since = counted_to;
        count_rank_time(call->since);
        call->call_time = call_time;
        count_call(facts);
        vb_steps_note(own->of_ranks, facts);
        vb_idle_tell_neighbours(&call->kind, true);
    }
    vb_list_append(&open_calls, &call->link);
    calls_open++;
    innermost = call;
}

void vb_stats_leave(int64_t end)
{
    struct open_call *call = innermost;
    if (is_running) {
        last_call_was_idle_test = call->idleness.reason && call->idle_at == call->since &&
                                  vb_call_polls(call->facts->function);
        if (last_call_was_idle_test) {
            count_idle_time(call, end);
            quickest_test = vb_min(quickest_test, end - call->facts->entered_at);
        }
        double calls = vb_sites_sample(end - call->since);
        if (calls > 0 && !call->site)
            call->site = vb_call_site();
        count_rank_time(end);
        count_time(call, end, calls);
    }
    vb_idle_tell_neighbours(&call->kind, false);
    calls_open--;
    innermost = call->outer;
    vb_list_remove(&call->link);
    vb_pool_put(&open_call_pool, call);
}

struct vb_bytes vb_stats_snapshot(void)
{
    bool was_paused = !is_running;
    vb_stats_pause(true);
    struct vb_rank_figures *rank = own->of_ranks;
    rank->elapsed.sum = rank->inside.sum + rank->outside.sum;
    rank->crowded.sum = vb_boot.oversubscribed;
    for (size_t index = 0; index < vb_counter_count(); index++)
        own->counters[index].sum = (double)readings[index].value;
    rank->good_links.sum = 0;
    vb_ranking_clear(&own->sites);
    vb_ranking_clear(&own->pairs);
    vb_ranking_clear(&own->links);
    vb_sites_rank(&own->sites);
    vb_traffic_rank(own);
    vb_figures_attribute(own, vb_boot.rank);
    struct vb_bytes figures = vb_figures_encode(own);
    vb_stats_pause(was_paused);
    return figures;
}

void vb_stats_merge(struct vb_bytes *into, struct vb_reader other)
{
    struct vb_stats *stats = vb_figures_new();
    vb_figures_add(stats, vb_bytes_reader(into));
    vb_figures_add(stats, other);
    vb_bytes_free(into);
    *into = vb_figures_encode(stats);
    vb_figures_free(stats);
}

void vb_stats_print(struct vb_reader merged, const char *ending)
{
    struct vb_stats *stats = vb_figures_new();
    vb_figures_add(stats, merged);
    sigset_t mask = vb_block_signals(); // Or a profiler's timer loses lines to a full pipe.
    if (!ending) // Else the program may be inside printf, and hold the stream.
        fflush(stdout);
    if (stats->ranks > 0) {
        vb_summary_print(stderr, stats, ending);
        vb_advice_print(stderr, stats);
    }
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    vb_figures_free(stats);
}
