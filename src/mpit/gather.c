// The ranks form a tree. Each merges the figures of those beneath it, and takes over the children
// of one that is silent. The lowest rank that answers leads: it prints, and writes the trace. Each
// other rank follows some lower one until it hears that this is done, since the first rank to end
// may get the rest killed.
#include "mpit/gather.h"
#include "boot/boot.h"
#include "mpit/arrows.h"
#include "mpit/operations.h"
#include "mpit/stats.h"
#include "mpit/timeline.h"
#include "mpit/trace.h"
#include "util/diagnostic.h"
#include "util/memory.h"

#define FANOUT 16
#define MOST_RUNS_NAMED 12

struct vb_wanted vb_wanted;

// What has come from some ranks.
struct harvest {
    struct vb_bytes figures;
    struct vb_bytes missing; // The ranks that were silent, by vb_wire_put().
};

struct reporters {
    struct vb_reporter **all;
    size_t count;
};

static void add_ranks(struct reporters *reporters, struct vb_gathering *gathering, int64_t first,
                      int64_t end)
{
    end = vb_min(end, vb_boot.size);
    if (first < end)
        reporters->all = vb_realloc(reporters->all, reporters->count + end - first, sizeof(void *));
    for (int64_t rank = first; rank < end; rank++)
        if (rank != vb_boot.rank)
            reporters->all[reporters->count++] = vb_reporter_for(gathering, (int)rank);
}

static void add_children(struct reporters *reporters, struct vb_gathering *gathering, int64_t rank)
{
    add_ranks(reporters, gathering, FANOUT * rank + 1, FANOUT * rank + 1 + FANOUT);
}

static void ask_all(struct reporters reporters, enum vb_question question)
{
    for (size_t index = 0; index < reporters.count; index++)
        vb_reporter_ask(reporters.all[index], question, 0);
    vb_reporters_await(reporters.all, reporters.count);
}

static void merge(struct harvest *harvest, struct vb_reader answer)
{
    size_t size;
    const char *bytes = vb_wire_get_bytes(&answer, &size);
    vb_bytes_append(&harvest->missing, bytes, size);
    if (vb_wanted.stats)
        vb_stats_merge(&harvest->figures, answer);
}

// From those ranks and all beneath them, but for this one's part of the tree. It frees the list.
// Lower ranks are met only by a leader, which has found them silent.
static void collect(struct harvest *harvest, struct vb_gathering *gathering, struct reporters level)
{
    while (level.count && !gathering->is_over && !gathering->is_abandoned) {
        struct reporters orphans = {0};
        for (size_t index = 0; index < level.count; index++)
            vb_reporter_ask(
                level.all[index],
                level.all[index]->rank < vb_boot.rank ? VB_ASK_TO_FOLLOW : VB_ASK_FIGURES, 0);
        vb_reporters_await(level.all, level.count);
        for (size_t index = 0; index < level.count; index++) {
            struct vb_reporter *reporter = level.all[index];
            if (reporter->is_answered && reporter->question == VB_ASK_FIGURES) {
                merge(harvest, vb_bytes_reader(&reporter->answer));
            } else {
                vb_wire_put(&harvest->missing, reporter->rank);
                add_children(&orphans, gathering, reporter->rank);
            }
            vb_bytes_free(&reporter->answer);
        }
        free(level.all);
        level = orphans;
    }
    free(level.all);
}

static struct vb_reporter *parent_in(struct vb_gathering *gathering)
{
    return vb_reporter_for(gathering, (vb_boot.rank - 1) / FANOUT);
}

// A rank that lives and is nearer to the leader, or NULL. A whole host may be silent, so the ranks
// are tried in growing numbers.
static struct vb_reporter *find_superior(struct vb_gathering *gathering)
{
    if (vb_boot.rank > 0 && !vb_reporter_is_silent(parent_in(gathering)))
        return parent_in(gathering);
    struct vb_reporter *found = NULL;
    for (int64_t first = 0, end = FANOUT; !found && first < vb_boot.rank;
         first = end, end *= FANOUT) {
        struct reporters lower = {0};
        add_ranks(&lower, gathering, first, vb_min(end, vb_boot.rank));
        ask_all(lower, VB_ASK_PRESENCE);
        for (size_t index = 0; !found && index < lower.count; index++)
            found = vb_reporter_is_silent(lower.all[index]) ? NULL : lower.all[index];
        free(lower.all);
    }
    // A higher one leads if this rank was silent for too long.
    if (!found && gathering->leader >= 0)
        found = vb_reporter_for(gathering, gathering->leader);
    return found && !vb_reporter_is_silent(found) ? found : NULL;
}

// "ranks 3, 8-15, which did not answer", or nothing.
static void name_missing(struct vb_bytes *text, const bool *is_missing)
{
    struct vb_bytes names = {0};
    int count = 0, runs = 0;
    for (int rank = 0, first = 0; rank < vb_boot.size; rank++) {
        count += is_missing[rank];
        if (!is_missing[rank])
            first = rank + 1;
        if (!is_missing[rank] || is_missing[rank + 1] || ++runs > MOST_RUNS_NAMED)
            continue;
        vb_bytes_print(&names, "%s%d", runs > 1 ? ", " : "", first);
        if (rank > first)
            vb_bytes_print(&names, "-%d", rank);
    }
    if (count)
        vb_bytes_print(text, "rank%s %s%s, which did not answer", count > 1 ? "s" : "",
                       vb_bytes_text(&names), runs > MOST_RUNS_NAMED ? " and more" : "");
    vb_bytes_free(&names);
}

static void describe_ending(struct vb_bytes *text)
{
    if (vb_ending.cause == VB_BY_SIGTERM)
        vb_bytes_print(text, "The job got SIGTERM");
    else
        vb_bytes_print(text, "Rank %d %s", vb_ending.rank,
                       vb_ending.cause == VB_BY_ABORT ? "aborted the job"
                                                      : "exited without MPI_Finalize");
}

static void print_stats(struct vb_reader figures, const char *ending, const char *missing)
{
    struct vb_bytes note = {0};
    if (ending)
        vb_bytes_print(&note, "%s, and calls that were open count up to then.%s", ending,
                       *missing ? "\n" : "");
    if (*missing)
        vb_bytes_print(&note, "The figures lack %s.", missing);
    vb_unlock();
    vb_stats_print(figures, vb_bytes_size(&note) ? vb_bytes_text(&note) : NULL);
    vb_lock();
    vb_bytes_free(&note);
}

static void publish(struct vb_gathering *gathering, const struct harvest *harvest)
{
    bool *is_missing = vb_alloc_zeroed((size_t)vb_boot.size + 1, sizeof *is_missing);
    for (struct vb_reader list = vb_bytes_reader(&harvest->missing); vb_wire_has_more(&list);)
        is_missing[vb_wire_get_below(&list, vb_boot.size)] = true;
    struct vb_bytes missing = {0}, cause = {0};
    name_missing(&missing, is_missing);
    describe_ending(&cause);
    const char *ending = gathering == &vb_early_gathering ? vb_bytes_text(&cause) : NULL;
    if (vb_wanted.stats)
        print_stats(vb_bytes_reader(&harvest->figures), ending, vb_bytes_text(&missing));
    if (vb_wanted.trace && vb_bytes_size(&missing))
        vb_warn("the trace lacks %s.", vb_bytes_text(&missing));
    if (vb_wanted.trace)
        vb_timeline_write(gathering, is_missing, ending);
    vb_bytes_free(&missing);
    vb_bytes_free(&cause);
    free(is_missing);
}

static void add_unfinished(void)
{
    vb_operations_add_unfinished();
    vb_arrows_add_unfinished();
}

// In the end, the only open call is the one that makes the report.
static struct harvest own_harvest(bool is_early)
{
    if (vb_wanted.trace)
        vb_trace_snapshot(is_early ? add_unfinished : vb_arrows_add_unfinished);
    return (struct harvest){.figures =
                                vb_wanted.stats ? vb_stats_snapshot() : (struct vb_bytes){0}};
}

static struct vb_bytes encode(const struct harvest *harvest)
{
    struct vb_bytes bytes = {0};
    vb_wire_put_bytes(&bytes, vb_bytes_front(&harvest->missing), vb_bytes_size(&harvest->missing));
    vb_wire_put_rest(&bytes, vb_bytes_reader(&harvest->figures));
    return bytes;
}

// A rank that saw us end without having heard this would look for another leader.
static void spread_end(struct vb_gathering *gathering)
{
    struct reporters unaware = {0};
    size_t position = 0;
    gathering->is_over = true;
    for (struct vb_reporter *reporter; (reporter = vb_map_next(&gathering->reporters, &position));)
        if (!reporter->has_ended)
            add_ranks(&unaware, gathering, reporter->rank, reporter->rank + 1);
    ask_all(unaware, VB_ASK_TO_END);
    free(unaware.all);
}

void vb_gather(struct vb_gathering *gathering)
{
    struct harvest harvest = own_harvest(gathering == &vb_early_gathering);
    if (vb_boot.rank > 0) // It may have got no signal.
        vb_reporter_ask(parent_in(gathering), VB_ASK_PRESENCE, 0);
    struct reporters children = {0}, top = {0};
    add_children(&children, gathering, vb_boot.rank);
    collect(&harvest, gathering, children);
    vb_gathering_offer(gathering, encode(&harvest));
    for (struct vb_reporter *superior;
         !gathering->is_over && !gathering->is_abandoned && (superior = find_superior(gathering));)
        vb_reporter_follow(superior);
    add_ranks(&top, gathering, 0, !gathering->is_over);
    collect(&harvest, gathering, top);
    if (!gathering->is_over && !gathering->is_abandoned)
        publish(gathering, &harvest);
    if (!gathering->is_abandoned)
        spread_end(gathering);
    vb_bytes_free(&harvest.figures);
    vb_bytes_free(&harvest.missing);
}

void vb_gather_alone(void)
{
    struct harvest harvest = own_harvest(false);
    if (vb_wanted.stats && vb_boot.rank == 0)
        print_stats(vb_bytes_reader(&harvest.figures), NULL, "");
    if (vb_wanted.trace)
        vb_timeline_write(&vb_final_gathering, NULL, NULL);
    vb_bytes_free(&harvest.figures);
}
