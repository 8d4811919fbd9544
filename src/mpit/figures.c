#include "mpit/figures.h"
#include "core/call.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <limits.h>

struct vb_stats *vb_figures_new(void)
{
    struct vb_stats *stats = VB_NEW(struct vb_stats);
    size_t size = sizeof *stats->of_ranks + vb_call_count() * sizeof *stats->functions;
    stats->count = size / sizeof *stats->all + vb_counter_count();
    stats->all = vb_alloc_zeroed(stats->count, sizeof *stats->all);
    stats->of_ranks = (struct vb_rank_figures *)stats->all;
    stats->functions = (struct vb_function_figures *)(stats->of_ranks + 1);
    stats->counters = (struct vb_figure *)(stats->functions + vb_call_count());
    return stats;
}

void vb_figures_free(struct vb_stats *stats)
{
    vb_ranking_clear(&stats->sites);
    vb_ranking_clear(&stats->pairs);
    vb_ranking_clear(&stats->links);
    free(stats->all);
    free(stats);
}

void vb_figures_attribute(struct vb_stats *stats, int rank)
{
    stats->ranks = 1;
    stats->lowest_rank = rank;
    for (struct vb_figure *figure = stats->all; figure < stats->all + stats->count; figure++)
        figure->most = figure->least = (struct vb_extreme){figure->sum, rank};
}

static void put_extreme(struct vb_bytes *bytes, struct vb_extreme extreme)
{
    vb_put_real(bytes, extreme.value);
    vb_wire_put(bytes, extreme.rank);
}

static struct vb_extreme get_extreme(struct vb_reader *reader)
{
    double value = vb_get_real(reader);
    return (struct vb_extreme){value, vb_wire_get_below(reader, INT_MAX)};
}

// Most figures are 0 on all ranks, and are left out.
struct vb_bytes vb_figures_encode(const struct vb_stats *stats)
{
    struct vb_bytes bytes = {0};
    vb_wire_put(&bytes, stats->ranks);
    vb_wire_put(&bytes, stats->lowest_rank);
    vb_ranking_put(&bytes, &stats->sites);
    vb_ranking_put(&bytes, &stats->pairs);
    vb_ranking_put(&bytes, &stats->links);
    for (size_t index = 0; index < stats->count; index++) {
        if (stats->all[index].sum == 0)
            continue;
        vb_wire_put(&bytes, (int64_t)index);
        vb_put_real(&bytes, stats->all[index].sum);
        put_extreme(&bytes, stats->all[index].most);
        put_extreme(&bytes, stats->all[index].least);
    }
    return bytes;
}

static struct vb_stats *decode(struct vb_reader *reader)
{
    struct vb_stats *stats = vb_figures_new();
    int ranks = vb_wire_get_below(reader, INT_MAX);
    vb_figures_attribute(stats, vb_wire_get_below(reader, INT_MAX));
    stats->ranks = ranks;
    vb_ranking_get(reader, &stats->sites);
    vb_ranking_get(reader, &stats->pairs);
    vb_ranking_get(reader, &stats->links);
    for (int place = 0; place < stats->sites.count; place++)
        reader->bad |= stats->sites.entries[place].numbers[0] >= vb_call_count();
    while (vb_wire_has_more(reader)) {
        struct vb_figure *figure = &stats->all[vb_wire_get_below(reader, (int64_t)stats->count)];
        figure->sum = vb_get_real(reader);
        figure->most = get_extreme(reader);
        figure->least = get_extreme(reader);
    }
    return stats;
}

// `sign` is 1 to keep the higher, and -1 the lower.
static void keep_extreme(struct vb_extreme *kept, struct vb_extreme other, int sign)
{
    if (other.value == kept->value ? other.rank < kept->rank
                                   : sign * other.value > sign * kept->value)
        *kept = other;
}

static void merge(struct vb_stats *stats, struct vb_stats *other)
{
    for (size_t index = 0; index < stats->count; index++) {
        struct vb_figure *figure = &stats->all[index];
        if (stats->ranks == 0) {
            *figure = other->all[index];
            continue;
        }
        figure->sum += other->all[index].sum;
        keep_extreme(&figure->most, other->all[index].most, 1);
        keep_extreme(&figure->least, other->all[index].least, -1);
    }
    if (stats->ranks == 0 || other->lowest_rank < stats->lowest_rank)
        stats->lowest_rank = other->lowest_rank;
    stats->ranks += other->ranks;
    vb_ranking_merge(&stats->sites, &other->sites);
    vb_ranking_merge(&stats->pairs, &other->pairs);
    vb_ranking_merge(&stats->links, &other->links);
}

void vb_figures_add(struct vb_stats *stats, struct vb_reader encoded)
{
    struct vb_stats *other = decode(&encoded);
    if (!encoded.bad && other->ranks > 0)
        merge(stats, other);
    vb_figures_free(other);
}

const struct vb_figure *vb_stats_counter(const struct vb_stats *stats, const char *name)
{
    const struct vb_counter *counter = vb_counter_find(name);
    vb_assert(counter);
    size_t index = 0;
    while (vb_counter_at(index) != counter)
        index++;
    return &stats->counters[index];
}
