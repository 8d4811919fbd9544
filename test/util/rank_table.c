// A rank table agrees with a plain array, and is an array itself only when small or well used.
//
// build: unit
// run: on=host
#include "util/rank_table.h"
#include "support/random.h"

#define BEYOND 20 // Ranks past the group's size, as the ids of other jobs are.

static void check_against_array(int size, int used, struct rng *rng)
{
    test_case("%d of %d ranks", used, size);
    void **model = test_alloc((size + BEYOND) * sizeof *model);
    struct vb_rank_table table = {0};
    int stride = (size + BEYOND) / used, count = 0;
    for (int step = 0; step < 20 * used; step++) {
        int rank = (int)rng_below(rng, used) * stride;
        void *value = rng_one_in(rng, 4) ? NULL : &model[rank];
        count += !!value - !!model[rank];
        vb_rank_table_put(&table, size, rank, model[rank] = value);
        int asked = rng_one_in(rng, 2) ? rank : (int)rng_below(rng, size + BEYOND);
        CHECK_EQ(vb_rank_table_get(&table, asked), model[asked]);
        void *peeked = vb_rank_table_peek(&table, asked);
        CHECK(!peeked || peeked == model[asked]);
        CHECK(!vb_rank_table_get(&table, -1 - asked) && !vb_rank_table_peek(&table, -1 - asked));
    }
    if (size <= 64 || used >= size / 2)
        CHECK_EQ(table.dense_size, size);
    else if (used < size / 16)
        CHECK_EQ(table.dense_size, 0);
    size_t position = 0;
    for (void **value; (value = vb_rank_table_next(&table, &position)); count--) {
        CHECK_EQ(*value, value);
        *value = NULL;
    }
    CHECK_EQ(count, 0);
    vb_rank_table_clear(&table);
    CHECK(!vb_rank_table_get(&table, 0));
    free(model);
}

// A stencil's ranks keep the short way in a large job.
static void check_neighbours_are_found_at_once(void)
{
    enum { SIDE = 50, SIZE = SIDE * SIDE * SIDE };
    static const int steps[] = {1, -1, SIDE, -SIDE, SIDE * SIDE, -SIDE * SIDE};
    int found = 0, asked = 0;
    for (int rank = SIDE * SIDE; rank < SIZE - SIDE * SIDE; rank += 97) {
        struct vb_rank_table table = {0};
        for (size_t at = 0; at < LENGTH(steps); at++)
            vb_rank_table_put(&table, SIZE, rank + steps[at], &table);
        for (size_t at = 0; at < LENGTH(steps); at++, asked++)
            found += vb_rank_table_peek(&table, rank + steps[at]) != NULL;
        vb_rank_table_clear(&table);
    }
    CHECK_GE(found, asked * 9 / 10);
}

int main(void)
{
    struct rng rng = rng_stream(0);
    for (int size = 1; size <= 1 << 17; size = 3 * size + 1)
        for (int used = 1; used <= size + BEYOND && used < 5000; used = 4 * used + 1)
            check_against_array(size, used, &rng);
    check_neighbours_are_found_at_once();
    return 0;
}
