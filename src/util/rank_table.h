// Pointers by rank, in memory that follows the ranks in use. The table of a small group, or of one
// that is well used, is an array; any other is a hash table. A zeroed table is empty.
#pragma once

#include "util/map.h"

struct vb_rank_table {
    unsigned dense_size;
    void **dense;
    struct vb_map sparse; // Of the ranks past `dense_size`.
};

// NULL if there is none, as for any negative rank.
static inline void *vb_rank_table_get(const struct vb_rank_table *table, int rank)
{
    if (vb_likely((unsigned)rank < table->dense_size))
        return table->dense[(unsigned)rank];
    return vb_map_get(&table->sparse, vb_key((unsigned)rank));
}

// The same with no loop and no call, for the short ways. It misses the few that have collided
// twice.
static inline void *vb_rank_table_peek(const struct vb_rank_table *table, int rank)
{
    if (vb_likely((unsigned)rank < table->dense_size))
        return table->dense[(unsigned)rank];
    const struct vb_map *map = &table->sparse;
    if (!map->count)
        return NULL;
    size_t at = vb_map_home(map, vb_key((unsigned)rank));
    if (map->buckets[at].key.low != (unsigned)rank)
        at = (at + 1) & (map->capacity - 1);
    return map->buckets[at].key.low == (unsigned)rank ? map->buckets[at].value : NULL;
}

// Adds or replaces; NULL removes. The group's size is the same each time, but `rank` may exceed it.
void vb_rank_table_put(struct vb_rank_table *table, int group_size, int rank, void *value);

// Visits the values of an unchanging table: start with *position = 0, and stop at NULL.
void *vb_rank_table_next(const struct vb_rank_table *table, size_t *position);

void vb_rank_table_clear(struct vb_rank_table *table);
