#include "mpit/summary.h"
#include "boot/boot.h"
#include "boot/transport_table.h"
#include "core/call.h"
#include "util/call_site.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <string.h>

#define CALLS_SHOWN 12
#define ENTRIES_SHOWN 8

struct vb_time_text vb_time_text(double nanoseconds)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    size_t unit = 0;
    for (; nanoseconds >= 999.5 && unit + 1 < VB_LENGTH(units); unit++)
        nanoseconds /= 1000;
    int decimals = unit == 0 || nanoseconds >= 99.95 ? 0 : nanoseconds >= 9.995 ? 1 : 2;
    struct vb_time_text time;
    snprintf(time.text, sizeof time.text, "%.*f %s", decimals, nanoseconds, units[unit]);
    return time;
}

static double percent(double part, double whole)
{
    return whole > 0 ? 100 * part / whole : 0;
}

// `waiting` may be NULL.
static void print_spread(FILE *out, const struct vb_stats *stats, const struct vb_figure *time,
                         const struct vb_figure *waiting)
{
    fprintf(out, " %9s %9s %9s %6d %9s %6d\n", vb_time_text(time->sum / stats->ranks).text,
            waiting && waiting->sum > 0 ? vb_time_text(waiting->sum / stats->ranks).text : "",
            vb_time_text(time->least.value).text, time->least.rank,
            vb_time_text(time->most.value).text, time->most.rank);
}

static void print_totals(FILE *out, const struct vb_stats *stats, const char *ending)
{
    fprintf(out, "\nVerbatim statistics: %d rank%s on %d host%s, %s, %.0f%% of it in MPI\n",
            vb_boot.size, vb_boot.size == 1 ? "" : "s", vb_boot.host_count,
            vb_boot.host_count == 1 ? "" : "s",
            vb_time_text(stats->of_ranks->elapsed.most.value).text,
            percent(stats->of_ranks->inside.sum, stats->of_ranks->elapsed.sum));
    if (ending)
        fprintf(out, "%s\n", ending);
    if (stats->ranks == 1 && vb_boot.size > 1)
        fprintf(out, "These figures are rank %d's alone.\n", stats->lowest_rank);
    else if (stats->ranks < vb_boot.size)
        fprintf(out, "These figures cover %d of the %d ranks.\n", stats->ranks, vb_boot.size);
    fprintf(out, "\n%-28s %11s %10s %9s %9s %9s %6s %9s %6s\n", "Time of a rank", "calls", "bytes",
            "mean", "waiting", "least", "rank", "most", "rank");
    fprintf(out, "%-51s", "outside MPI");
    print_spread(out, stats, &stats->of_ranks->outside, NULL);
    fprintf(out, "%-51s", "in MPI");
    print_spread(out, stats, &stats->of_ranks->inside, &stats->of_ranks->waiting);
    fprintf(out, "%-51s", "  waiting for a partner");
    print_spread(out, stats, &stats->of_ranks->waiting, NULL);
    fprintf(out, "%-51s", "  moving data");
    print_spread(out, stats, &stats->of_ranks->moving, NULL);
}

static int by_time(const void *a, const void *b, void *functions)
{
    double first = ((const struct vb_function_figures *)functions)[*(const int *)a].time.sum;
    double second = ((const struct vb_function_figures *)functions)[*(const int *)b].time.sum;
    return (first < second) - (first > second);
}

static void print_calls(FILE *out, const struct vb_stats *stats)
{
    fputc('\n', out);
    int *used = vb_alloc(vb_call_count() * sizeof *used), count = 0;
    for (int function = 0; function < vb_call_count(); function++)
        if (stats->functions[function].calls.sum > 0 || stats->functions[function].time.sum > 0)
            used[count++] = function;
    qsort_r(used, count, sizeof *used, by_time, stats->functions);
    double other_calls = 0, other_time = 0, other_waiting = 0;
    for (int place = 0; place < count; place++) {
        int function = used[place];
        uint64_t bytes = (uint64_t)stats->functions[function].bytes.sum;
        if (place < CALLS_SHOWN) {
            fprintf(out, "  %-26s %11.0f %10s", vb_call_name(function),
                    stats->functions[function].calls.sum, bytes ? vb_size_text(bytes).text : "");
            print_spread(out, stats, &stats->functions[function].time,
                         &stats->functions[function].waiting);
        } else {
            other_calls += stats->functions[function].calls.sum;
            other_time += stats->functions[function].time.sum;
            other_waiting += stats->functions[function].waiting.sum;
        }
    }
    if (count > CALLS_SHOWN)
        fprintf(out, "  %-26s %11.0f %10s %9s %9s\n", "others", other_calls, "",
                vb_time_text(other_time / stats->ranks).text,
                vb_time_text(other_waiting / stats->ranks).text);
    free(used);
}

static void print_sites(FILE *out, const struct vb_stats *stats)
{
    struct vb_bytes lines = {0};
    for (int place = 0; place < vb_min(stats->sites.count, ENTRIES_SHOWN); place++) {
        const struct vb_entry *site = &stats->sites.entries[place];
        vb_bytes_print(&lines, "  %-26s %9s %9s %6.0f  %s\n", vb_call_name(site->numbers[0]),
                       vb_time_text(site->weight / stats->ranks).text,
                       site->amounts[0] > 0 ? vb_time_text(site->amounts[0] / stats->ranks).text
                                            : "",
                       site->amounts[1], site->name);
    }
    char *resolved = vb_sites_resolve(vb_bytes_text(&lines));
    if (*resolved)
        fprintf(out, "\n%-28s %9s %9s %6s\n%s", "Costliest call sites", "mean", "waiting", "ranks",
                resolved);
    free(resolved);
    vb_bytes_free(&lines);
}

static void print_pairs(FILE *out, const struct vb_stats *stats)
{
    if (stats->pairs.count > 0)
        fprintf(out, "\n%-28s %11s %12s\n", "Heaviest pairs of ranks", "messages", "bytes");
    for (int place = 0; place < vb_min(stats->pairs.count, ENTRIES_SHOWN); place++) {
        const struct vb_entry *pair = &stats->pairs.entries[place];
        char ranks[32];
        snprintf(ranks, sizeof ranks, "%d to %d", pair->numbers[0], pair->numbers[1]);
        fprintf(out, "  %-26s %11.0f %12s  %s\n", ranks, pair->amounts[0],
                vb_size_text((uint64_t)pair->weight).text, pair->name);
    }
}

static void print_sizes(FILE *out, const struct vb_stats *stats)
{
    bool has_heading = false;
    for (int index = 0; index < VB_SIZE_CLASSES; index++) {
        double sends = stats->of_ranks->sizes[VB_SENDS][index].sum;
        double collectives = stats->of_ranks->sizes[VB_COLLECTIVES][index].sum;
        double one_sided = stats->of_ranks->sizes[VB_ONE_SIDED][index].sum;
        if (sends + collectives + one_sided == 0)
            continue;
        if (!has_heading)
            fprintf(out, "\n%-28s %11s %12s %12s\n", "Calls by size", "sends", "collectives",
                    "one-sided");
        has_heading = true;
        bool is_last = index == VB_SIZE_CLASSES - 1;
        uint64_t bound = index ? (uint64_t)4 << 2 * (index - is_last) : 0;
        fprintf(out, "  %-5s %-20s %11.0f %12.0f %12.0f\n", is_last ? "over" : "up to",
                vb_size_text(bound).text, sends, collectives, one_sided);
    }
}

static void print_protocol(FILE *out, const struct vb_stats *stats, const char *transport,
                           const char *protocol)
{
    char name[64];
    snprintf(name, sizeof name, "p2p_%s_%s_messages", transport, protocol);
    double messages = vb_stats_counter(stats, name)->sum;
    snprintf(name, sizeof name, "p2p_%s_%s_bytes", transport, protocol);
    if (messages > 0)
        fprintf(out, "  %-4s %-21s %11.0f %12s\n", transport, protocol, messages,
                vb_size_text((uint64_t)vb_stats_counter(stats, name)->sum).text);
}

static void print_protocols(FILE *out, const struct vb_stats *stats)
{
#define NAME_OF(name, address_words) #name,
    static const char *const transports[] = {"self", VB_TRANSPORT_TABLE(NAME_OF)};
    fprintf(out, "\n%-28s %11s %12s\n", "Protocols, collectives' too", "messages", "bytes");
    for (size_t at = 0; at < VB_LENGTH(transports); at++) {
        print_protocol(out, stats, transports[at], "eager");
        print_protocol(out, stats, transports[at], "rendezvous");
    }
}

static void print_value(FILE *out, const struct vb_counter *counter, double value)
{
    if (counter->type == VB_NANOSECONDS)
        fprintf(out, " %12s", vb_time_text(value).text);
    else if (counter->type == VB_BYTES || strstr(counter->name, "_bytes"))
        fprintf(out, " %12s", vb_size_text((uint64_t)value).text);
    else
        fprintf(out, " %12.0f", value);
}

static void print_counters(FILE *out, const struct vb_stats *stats)
{
    fprintf(out, "\n%-40s %12s %12s %6s\n", "Counters", "sum", "most", "rank");
    for (size_t index = 0; index < vb_counter_count(); index++) {
        const struct vb_counter *counter = vb_counter_at(index);
        const struct vb_figure *figure = &stats->counters[index];
        const char *name = counter->name;
        if (figure->sum == 0 || strstr(name, "_eager_") || strstr(name, "_rendezvous_"))
            continue;
        fprintf(out, "  %s%-*s", name, 38 - (int)strlen(name), counter->gauge ? "_peak" : "");
        // Ranks that share a port each see all its traffic.
        if (strstr(name, "_port_"))
            fprintf(out, " %12s", "");
        else
            print_value(out, counter, figure->sum);
        print_value(out, counter, figure->most.value);
        fprintf(out, " %6d\n", figure->most.rank);
    }
}

void vb_summary_print(FILE *out, const struct vb_stats *stats, const char *ending)
{
    print_totals(out, stats, ending);
    print_calls(out, stats);
    print_sites(out, stats);
    print_pairs(out, stats);
    print_sizes(out, stats);
    print_protocols(out, stats);
    print_counters(out, stats);
}
