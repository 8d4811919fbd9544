#include "mpit/stats.h"
#include "boot/boot.h"
#include "boot/launcher.h"
#include "coll/coll.h"
#include "core/comm.h"
#include "dt/op.h"
#include "dt/type.h"
#include "generated/calls.h"
#include "mpit/summary.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/memory.h"

// This rank's figures, in one array so that one reduction combines them.
static uint64_t *figures;
static size_t figure_count;
static uint64_t *calls, *times, *bytes, *sizes, *counters;
enum { ELAPSED, INSIDE, OUTSIDE, TOTALS };

static int64_t started_at, left_at;
static int calls_open; // On all threads, with those from callbacks.

static uint64_t own_value(size_t index)
{
    const struct vb_counter *counter = vb_counter_at(index);
    if (counter->gauge)
        return vb_max((int64_t)counters[index], (int64_t)vb_gauge_peak(counter->gauge));
    uint64_t value = vb_counter_read(counter);
    return counter->type == VB_LEVEL ? value : value - vb_min(value, counters[index]);
}

void vb_stats_start(void)
{
    size_t functions = vb_call_count(), classes = (size_t)VB_TRAFFIC_KINDS * VB_SIZE_CLASSES;
    figure_count = TOTALS + 3 * functions + classes + vb_counter_count();
    figures = vb_alloc_zeroed(figure_count, sizeof *figures);
    calls = figures + TOTALS;
    times = calls + functions;
    bytes = times + functions;
    sizes = bytes + functions;
    counters = sizes + classes;
    for (size_t index = 0; index < vb_counter_count(); index++)
        counters[index] = own_value(index); // A port has counted since its host started.
    started_at = left_at = vb_now();
}

void vb_stats_keep_peak(const struct vb_gauge *gauge)
{
    for (size_t index = 0; figures && index < vb_counter_count(); index++)
        if (vb_counter_at(index)->gauge == gauge)
            counters[index] = own_value(index);
}

void vb_stats_enter(int64_t now)
{
    if (calls_open++ == 0)
        figures[OUTSIDE] += now - left_at;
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

void vb_stats_leave(const struct vb_observation *call, int64_t start, int64_t end)
{
    if (--calls_open == 0)
        left_at = end;
    int64_t size = call->bytes[call->bytes[VB_OUTGOING] ? VB_OUTGOING : VB_INCOMING];
    enum vb_traffic_kind kind = traffic_kind(call, size);
    calls[call->function]++;
    times[call->function] += end - start;
    if (kind == VB_TRAFFIC_KINDS)
        return;
    if (kind == VB_SENDS && call->bytes[VB_OUTGOING] == 0)
        size = 0;
    bytes[call->function] += size;
    sizes[kind * VB_SIZE_CLASSES + size_class(size)]++;
}

static void close_figures(void)
{
    int64_t now = vb_now();
    vb_stats_enter(now);
    figures[ELAPSED] = now - started_at;
    figures[INSIDE] = figures[ELAPSED] - figures[OUTSIDE];
    for (size_t index = 0; index < vb_counter_count(); index++)
        counters[index] = own_value(index);
}

static bool reduce(struct vb_comm *all, void *values, MPI_Datatype type, MPI_Op op)
{
    return vb_allreduce(MPI_IN_PLACE, values, (int64_t)figure_count, vb_type_of(type), vb_op_of(op),
                        all) == MPI_SUCCESS;
}

// NULL if the ranks cannot all be reached.
static struct vb_figure *combine(struct vb_comm *all)
{
    double *sums = vb_alloc(figure_count * sizeof *sums);
    struct vb_extreme *most = vb_alloc_zeroed(2 * figure_count, sizeof *most);
    struct vb_extreme *least = most + figure_count;
    for (size_t at = 0; at < figure_count; at++) {
        sums[at] = most[at].value = least[at].value = (double)figures[at];
        most[at].rank = least[at].rank = vb_boot.rank;
    }
    // Each is tried whatever became of the last, as other ranks may have seen no failure.
    int failures = 0;
    if (all) {
        failures += !reduce(all, sums, MPI_DOUBLE, MPI_SUM);
        failures += !reduce(all, most, MPI_DOUBLE_INT, MPI_MAXLOC);
        failures += !reduce(all, least, MPI_DOUBLE_INT, MPI_MINLOC);
    }
    struct vb_figure *combined = failures ? NULL : vb_alloc(figure_count * sizeof *combined);
    for (size_t at = 0; combined && at < figure_count; at++)
        combined[at] = (struct vb_figure){sums[at], most[at], least[at]};
    free(sums);
    free(most);
    return combined;
}

static void print(const struct vb_figure *combined, int ranks)
{
    struct vb_stats stats = {.ranks = ranks,
                             .elapsed = &combined[ELAPSED],
                             .inside = &combined[INSIDE],
                             .outside = &combined[OUTSIDE],
                             .calls = &combined[calls - figures],
                             .times = &combined[times - figures],
                             .bytes = &combined[bytes - figures],
                             .counters = &combined[counters - figures]};
    for (int kind = 0; kind < VB_TRAFFIC_KINDS; kind++)
        stats.sizes[kind] = &combined[sizes - figures + kind * VB_SIZE_CLASSES];
    sigset_t mask = vb_block_signals(); // Or a profiler's timer loses lines to a full pipe.
    fflush(stdout);
    vb_summary_print(stderr, &stats);
    vb_advice_print(stderr, &stats);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

void vb_stats_report(struct vb_comm *all)
{
    close_figures();
    struct vb_figure *combined = all ? combine(all) : NULL;
    int ranks = combined ? all->size : 1;
    if (!combined)
        combined = combine(NULL);
    if (vb_boot.rank == 0)
        print(combined, ranks);
    free(combined);
}
