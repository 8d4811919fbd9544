#include "util/rank_table.h"
#include "util/memory.h"

// An array for so few ranks is about as small as the smallest hash table.
#define ALWAYS_DENSE 64
// An entry of a hash table takes about as much memory as this many of an array.
#define ENTRY_COST 8

static void make_dense(struct vb_rank_table *table, int size)
{
    table->dense = vb_alloc_zeroed(size, sizeof(void *));
    table->dense_size = size;
    for (int rank = 0; rank < size; rank++)
        table->dense[rank] = vb_map_remove(&table->sparse, vb_key(rank));
    if (!table->sparse.count)
        vb_map_clear(&table->sparse);
}

void vb_rank_table_put(struct vb_rank_table *table, int group_size, int rank, void *value)
{
    if (!table->dense && group_size <= ALWAYS_DENSE + ENTRY_COST * (int64_t)table->sparse.count)
        make_dense(table, group_size);
    if ((unsigned)rank < table->dense_size)
        table->dense[rank] = value;
    else if (value)
        vb_map_put(&table->sparse, vb_key(rank), value);
    else
        vb_map_remove(&table->sparse, vb_key(rank));
}

void *vb_rank_table_next(const struct vb_rank_table *table, size_t *position)
{
    while (*position < table->dense_size)
        if (table->dense[(*position)++])
            return table->dense[*position - 1];
    size_t bucket = *position - table->dense_size;
    void *value = vb_map_next(&table->sparse, &bucket);
    *position = table->dense_size + bucket;
    return value;
}

void vb_rank_table_clear(struct vb_rank_table *table)
{
    free(table->dense);
    vb_map_clear(&table->sparse);
    *table = (struct vb_rank_table){0};
}
