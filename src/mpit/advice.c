// The problems that the figures can point to. Each piece of advice gives its evidence.
#include "core/call.h"
#include "mpit/steps.h"
#include "mpit/summary.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <string.h>

#define WIDTH 92

// Below these, a problem is too small to be worth the reader's time.
#define NOTABLE_DELAY (50 * VB_MILLISECOND)
#define NOTABLE_QUEUE 1000
#define NOTABLE_COUNT 100
#define NOTABLE_BYTES (64 * VB_MIB)

static double sum_of(const struct vb_stats *stats, const char *counter)
{
    return vb_stats_counter(stats, counter)->sum;
}

static struct vb_extreme most_of(const struct vb_stats *stats, const char *counter)
{
    return vb_stats_counter(stats, counter)->most;
}

static int slowest_call(const struct vb_stats *stats)
{
    int slowest = 0;
    for (int function = 0; function < vb_call_count(); function++)
        if (stats->functions[function].time.sum > stats->functions[slowest].time.sum)
            slowest = function;
    return slowest;
}

// Each of these gives a text to free, or NULL.

static char *late_rank(const struct vb_stats *stats)
{
    struct vb_extreme late = stats->of_ranks->outside.most;
    if (stats->ranks < 2)
        return NULL;
    double others = (stats->of_ranks->outside.sum - late.value) / (stats->ranks - 1);
    if (late.value - others < NOTABLE_DELAY ||
        late.value - others < stats->of_ranks->elapsed.most.value / 5)
        return NULL;
    return vb_format("Rank %d is late: it spent %s outside MPI, and the others %s on average. Most "
                     "of the time in MPI went to %s. Share the work out more evenly, or see "
                     "whether that rank's host is slow; mpirun --trace shows when it lags.",
                     late.rank, vb_time_text(late.value).text, vb_time_text(others).text,
                     vb_call_name(slowest_call(stats)));
}

// What late_rank() sees is not counted again. Differences that nobody waited for do no harm.
static char *changing_straggler(const struct vb_stats *stats)
{
    const struct vb_rank_figures *job = stats->of_ranks;
    double constant = job->outside.most.value - job->outside.sum / stats->ranks;
    double waiting = job->waiting.sum / stats->ranks;
    double notable = (double)vb_max(NOTABLE_DELAY, (int64_t)job->elapsed.most.value / 5);
    for (int kind = 0; kind < VB_STEP_KINDS && waiting - constant >= notable; kind++) {
        struct vb_straggling found = vb_steps_straggling(&job->steps[kind], stats->ranks);
        if ((found.slowest - found.mean) * found.steps - constant < notable || found.ranks[1] < 0)
            continue;
        char third[32] = "";
        if (found.ranks[2] >= 0)
            snprintf(third, sizeof third, ", in another %d", found.ranks[2]);
        return vb_format("The late rank changes from step to step: in one it is rank %d, in "
                         "another %d%s. In each of %.0f steps the slowest spent about %s outside "
                         "MPI, and the average rank %s; so ranks waited for %.0f%% of the time. "
                         "Even out the work within each step, or let ranks run ahead with "
                         "nonblocking calls. If the work is even, something takes the processors "
                         "away: bind the ranks, and look for other processes on their hosts.",
                         found.ranks[0], found.ranks[1], third, found.steps,
                         vb_time_text(found.slowest).text, vb_time_text(found.mean).text,
                         100 * job->waiting.sum / job->elapsed.sum);
    }
    return NULL;
}

// Where only one end is slow, the other was busy: with packing, or with further peers.
static bool is_slow_at_far_end(const struct vb_stats *stats, const struct vb_entry *link)
{
    for (int place = 0; place < stats->links.count; place++)
        if (stats->links.entries[place].numbers[0] == link->numbers[1])
            return true;
    return stats->links.count == VB_RANKING_MAX && stats->of_ranks->good_links.sum == 0;
}

static struct vb_time_text rate_text(double gigabits)
{
    struct vb_time_text rate;
    double number = gigabits < 1 ? 1000 * gigabits : gigabits;
    snprintf(rate.text, sizeof rate.text, number < 100 ? "%.3g %s" : "%.0f %s", number,
             gigabits < 1 ? "Mbit/s" : "Gbit/s");
    return rate;
}

static char *slow_link(const struct vb_stats *stats)
{
    for (int place = 0; place < stats->links.count; place++) {
        const struct vb_entry *link = &stats->links.entries[place];
        if (link->weight < stats->of_ranks->elapsed.most.value / 20 ||
            !is_slow_at_far_end(stats, link))
            continue;
        return vb_format(
            "A link is far below its port's rate: rank %d moved at most %s through "
            "%s, which states %s. It spent %s on large messages that both sides had "
            "started, most of it with rank %d; %.0f of %d ranks were as slow. Look for a "
            "rate limit, a slower or congested switch port, or a bad cable. "
            "verbatim-info --check measures the links between the job's hosts.",
            link->numbers[0], rate_text(link->amounts[0]).text, link->name,
            rate_text(link->amounts[1]).text, vb_time_text(link->weight).text, link->numbers[1],
            stats->ranks - stats->of_ranks->good_links.sum, stats->ranks);
    }
    return NULL;
}

static char *unexpected_flood(const struct vb_stats *stats)
{
    struct vb_extreme queue = most_of(stats, "p2p_unexpected_queue");
    if (queue.value < NOTABLE_QUEUE && sum_of(stats, "p2p_held_messages") == 0)
        return NULL;
    return vb_format("Unexpected messages pile up: rank %d had %.0f at once that no receive was "
                     "posted for. Each costs memory and a copy%s. Post receives earlier with "
                     "MPI_Irecv, or pace the senders with MPI_Ssend.",
                     queue.rank, queue.value,
                     sum_of(stats, "p2p_held_messages") > 0
                         ? ", and past VERBATIM_P2P_UNEXPECTED_BUDGET senders had to wait"
                         : "");
}

static const char *cure_for_misses(const struct vb_stats *stats, double misses)
{
    if (sum_of(stats, "ib_registration_invalidations") > misses / 2)
        return "Their memory is unmapped between messages: allocate buffers once and reuse them.";
    if (sum_of(stats, "ib_registration_evictions") > misses / 2)
        return "The cache is too small for them: raise VERBATIM_IB_CACHE_SIZE or \"ulimit -l\".";
    return "Reuse a few buffers. If the program does, the cache is off: see verbatim-info.";
}

static char *registration_misses(const struct vb_stats *stats)
{
    double misses = sum_of(stats, "ib_registration_misses");
    double hits = sum_of(stats, "ib_registration_hits");
    if (most_of(stats, "ib_registration_misses").value < NOTABLE_COUNT || misses < hits)
        return NULL;
    return vb_format("The registration cache misses: %.0f of %.0f buffers had to be registered, "
                     "each by a call into the kernel. %s",
                     misses, misses + hits, cure_for_misses(stats, misses));
}

static char *registration_failures(const struct vb_stats *stats)
{
    double failures = sum_of(stats, "ib_registration_failures");
    if (failures == 0)
        return NULL;
    return vb_format("Registration was refused %.0f times, most often to rank %d, so data was "
                     "copied. Raise the locked-memory limit with \"ulimit -l unlimited\".",
                     failures, most_of(stats, "ib_registration_failures").rank);
}

static char *uncached_copies(const struct vb_stats *stats)
{
    double copies = sum_of(stats, "ib_uncached_copies");
    if (copies < NOTABLE_COUNT)
        return NULL;
    return vb_format("%.0f buffers were copied because the registration cache could not hold them. "
                     "Allocate them with malloc, not in a shared or file mapping. If the program "
                     "does, the cache is off: see verbatim-info.",
                     copies);
}

static char *credit_stalls(const struct vb_stats *stats)
{
    double stalls = sum_of(stats, "ib_credit_stalls"), sends = sum_of(stats, "ib_sends");
    if (stalls < NOTABLE_COUNT || stalls < sends / 10)
        return NULL;
    return vb_format(
        "Senders ran out of credits %.0f times in %.0f sends, rank %d most often. Send "
        "fewer and larger messages, or raise VERBATIM_IB_BUFFERS.",
        stalls, sends, most_of(stats, "ib_credit_stalls").rank);
}

static char *packing(const struct vb_stats *stats)
{
    double packed = sum_of(stats, "p2p_ib_packed_bytes");
    if (packed < NOTABLE_BYTES || packed < sum_of(stats, "p2p_ib_zero_copy_bytes") ||
        sum_of(stats, "ib_registration_failures") > 0 ||
        sum_of(stats, "ib_uncached_copies") >= NOTABLE_COUNT)
        return NULL;
    return vb_format("%s of long messages were packed for verbs rather than sent in place, as "
                     "datatypes with small blocks are. Blocks of VERBATIM_IB_ZERO_COPY_BLOCK or "
                     "more need no copy.",
                     vb_size_text((uint64_t)packed).text);
}

static char *lossy_network(const struct vb_stats *stats)
{
    struct vb_extreme lost = most_of(stats, "ib_port_sequence_errors");
    struct vb_extreme damaged = most_of(stats, "ib_port_receive_errors");
    if (lost.value + damaged.value < NOTABLE_COUNT / 10.0)
        return NULL;
    return vb_format("The network loses packets: the port of rank %d counted %.0f losses, and that "
                     "of rank %d %.0f damaged packets. Run verbatim-info --check; on RoCE, set "
                     "VERBATIM_IB_TRAFFIC_CLASS to the site's lossless class.",
                     lost.rank, lost.value, damaged.rank, damaged.value);
}

static char *crowding(const struct vb_stats *stats)
{
    struct vb_extreme crowded = stats->of_ranks->crowded.most;
    if (crowded.value == 0)
        return NULL;
    return vb_format("Rank %d's host has more ranks than processors, so they take turns, and all "
                     "these times include that.",
                     crowded.rank);
}

static void print_wrapped(FILE *out, const char *text)
{
    for (const char *bullet = "-"; *text; bullet = " ") {
        int length = (int)strnlen(text, WIDTH);
        while (length > 0 && text[length] && text[length] != ' ')
            length--;
        length = length ? length : (int)strcspn(text, " ");
        fprintf(out, "%s %.*s\n", bullet, length, text);
        text += length + (text[length] == ' ');
    }
}

void vb_advice_print(FILE *out, const struct vb_stats *stats)
{
    static char *(*const problems[])(const struct vb_stats *) = {late_rank,
                                                                 changing_straggler,
                                                                 slow_link,
                                                                 unexpected_flood,
                                                                 registration_misses,
                                                                 registration_failures,
                                                                 uncached_copies,
                                                                 credit_stalls,
                                                                 packing,
                                                                 lossy_network,
                                                                 crowding};
    bool has_advised = false;
    fprintf(out, "\nAdvice\n");
    for (size_t index = 0; index < VB_LENGTH(problems); index++) {
        char *advice = problems[index](stats);
        if (advice) {
            print_wrapped(out, advice);
            has_advised = true;
        }
        free(advice);
    }
    if (!has_advised)
        print_wrapped(out, "The counters show no known trouble.");
}
