#include "mpit/stats.h"
#include "boot/boot.h"
#include "boot/launcher.h"
#include "generated/calls.h"
#include "mpit/summary.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/list.h"
#include "util/memory.h"
#include "util/pool.h"
#include <mpi.h>

struct open_call {
    struct vb_list link;
    struct open_call *outer; // The one whose callback made it, or NULL.
    int function;
    int64_t since; // Its time before that is counted, or was in a pause.
};

static struct vb_stats *own; // Only the sums, until it is closed.
static bool is_running;
static int64_t resumed_at, left_at;
static uint64_t *counters_at_resume;

static struct vb_pool open_call_pool;
static struct vb_list open_calls = VB_LIST_INIT(open_calls); // On all threads.
static _Thread_local struct open_call *innermost;

static void collect_counter(size_t index)
{
    const struct vb_counter *counter = vb_counter_at(index);
    double *kept = &own->counters[index].sum;
    uint64_t value = counter->gauge ? vb_gauge_peak(counter->gauge) : vb_counter_read(counter);
    if (counter->gauge)
        *kept = (double)vb_max((int64_t)*kept, (int64_t)value);
    else if (counter->type == VB_LEVEL)
        *kept = (double)value;
    else // A port's counters can be cleared.
        *kept += (double)(value - vb_min(value, counters_at_resume[index]));
}

void vb_stats_keep_peak(const struct vb_gauge *gauge)
{
    for (size_t index = 0; is_running && index < vb_counter_count(); index++)
        if (vb_counter_at(index)->gauge == gauge)
            collect_counter(index);
}

static void resume(void)
{
    for (size_t index = 0; index < vb_counter_count(); index++)
        counters_at_resume[index] = vb_counter_read(vb_counter_at(index));
    resumed_at = left_at = vb_now();
    VB_LIST_EACH (link, &open_calls)
        VB_CONTAINER(link, struct open_call, link)->since = resumed_at;
}

static void count_time(const struct open_call *call, int64_t now)
{
    own->functions[call->function].time.sum += (double)(now - call->since);
}

static void suspend(void)
{
    int64_t now = vb_now();
    if (vb_list_is_empty(&open_calls))
        own->of_ranks->outside.sum += (double)(now - left_at);
    VB_LIST_EACH (link, &open_calls)
        count_time(VB_CONTAINER(link, struct open_call, link), now);
    own->of_ranks->elapsed.sum += (double)(now - resumed_at);
    for (size_t index = 0; index < vb_counter_count(); index++)
        collect_counter(index);
}

void vb_stats_pause(bool pauses)
{
    if (!own || own->ranks || pauses != is_running)
        return;
    is_running = !pauses;
    if (pauses)
        suspend();
    else
        resume();
}

void vb_stats_start(void)
{
    own = vb_figures_new();
    counters_at_resume = vb_alloc(vb_counter_count() * sizeof *counters_at_resume);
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
}

void vb_stats_enter(const struct vb_observation *call)
{
    if (is_running)
        count_call(call);
    if (is_running && vb_list_is_empty(&open_calls))
        own->of_ranks->outside.sum += (double)(call->entered_at - left_at);
    struct open_call *open = vb_pool_get(&open_call_pool, sizeof *open);
    *open = (struct open_call){
        .outer = innermost, .function = call->function, .since = call->entered_at};
    vb_list_append(&open_calls, &open->link);
    innermost = open;
}

void vb_stats_leave(int64_t end)
{
    struct open_call *open = innermost;
    if (is_running)
        count_time(open, end);
    left_at = end;
    innermost = open->outer;
    vb_list_remove(&open->link);
    vb_pool_put(&open_call_pool, open);
}

struct vb_bytes vb_stats_close(void)
{
    vb_stats_pause(true);
    own->of_ranks->inside.sum = own->of_ranks->elapsed.sum - own->of_ranks->outside.sum;
    vb_figures_attribute(own, vb_boot.rank);
    return vb_figures_encode(own);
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
