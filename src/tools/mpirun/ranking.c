// Every order that --rank-by names sorts by a rank's host, its object there, and its turn among
// that object's ranks. They differ in which of the three counts first.
#include "tools/mpirun/placement.h"
#include "util/diagnostic.h"
#include "util/memory.h"

struct ranked {
    int keys[3];
    struct placed_rank rank;
};

static int compare(const void *one, const void *other)
{
    const int *keys[] = {((const struct ranked *)one)->keys, ((const struct ranked *)other)->keys};
    return (keys[0][0] - keys[1][0]) ?: (keys[0][1] - keys[1][1]) ?: keys[0][2] - keys[1][2];
}

static int object_of(const struct placed_rank *rank, enum level level)
{
    return rank->first_processor < 0
               ? 0
               : host_machine(rank->host)->processors[rank->first_processor].ends[level];
}

bool ranking_reorder(struct placed_rank *ranks, int count)
{
    struct rank_rule rule = ranks->mapping->rank;
    enum level level = rule.object == LEVEL_COUNT ? ranks->mapping->map.object : rule.object;
    if (rule.kind == RANK_AS_MAPPED)
        return true;
    if (ranks->wants_share && level && rule.kind != RANK_BY_FILLING)
        return vb_fail(false, "--rank-by %s needs \"--map-by %s\" or --bind-to", level_names[level],
                       level_names[level]);
    struct ranked *all = vb_alloc_zeroed((size_t)count, sizeof *all);
    for (int index = 0; index < count; index++)
        all[index] = (struct ranked){
            {ranks[index].host_order, object_of(&ranks[index], level), index}, ranks[index]};
    qsort(all, (size_t)count, sizeof *all, compare);
    for (int index = 0, host = -1, object = -1, turn = 0; index < count; index++) {
        int *keys = all[index].keys;
        turn = keys[0] == host && keys[1] == object ? turn + 1 : 0;
        host = keys[0];
        object = keys[1];
        keys[0] = rule.kind == RANK_BY_SPAN ? turn : host;
        keys[1] = rule.kind == RANK_BY_SPAN ? host : rule.kind == RANK_IN_TURN ? turn : object;
        keys[2] = rule.kind == RANK_BY_FILLING ? turn : object;
    }
    qsort(all, (size_t)count, sizeof *all, compare);
    for (int index = 0; index < count; index++)
        ranks[index] = all[index].rank;
    free(all);
    return true;
}
