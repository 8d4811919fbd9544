// Lists of every shape read and search as plain arrays do, and take the room that the manual says.
//
// build: unit
// run: on=host
#include "util/int_list.h"
#include "support/random.h"

#define MOST 128000

static int values[MOST], places[MOST];

static void shuffle(struct rng *rng, int *array, int count)
{
    for (int at = count - 1; at > 0; at--) {
        int other = (int)rng_below(rng, at + 1), moved = array[other];
        array[other] = array[at];
        array[at] = moved;
    }
}

// A block of a grid, with its axes in any order and either direction. Returns its size.
static int make_block(struct rng *rng, int *range)
{
    int order[] = {0, 1, 2, 3}, counts[4], strides[4], count = 1;
    values[0] = 0;
    *range = 1;
    for (int axis = 0; axis < 4; axis++) {
        int length = (int)rng_between(rng, 1, 7), step = (int)rng_between(rng, 1, 2);
        int first = (int)rng_below(rng, length);
        bool falls = rng_one_in(rng, 3);
        counts[axis] = 1 + (int)rng_below(rng, (falls ? first : length - 1 - first) / step + 1);
        strides[axis] = (falls ? -step : step) * *range;
        values[0] += first * *range;
        *range *= length;
    }
    shuffle(rng, order, 4);
    for (int *axis = order; axis < order + 4; count *= counts[*axis++])
        for (int at = count; at < count * counts[*axis]; at++)
            values[at] = values[at - count] + strides[*axis];
    return count;
}

static int drop_some(struct rng *rng, int count, int how_many)
{
    for (; how_many > 0 && count > 1; how_many--) {
        int at = (int)rng_below(rng, count--);
        memmove(values + at, values + at + 1, (count - at) * sizeof *values);
    }
    return count;
}

// Frees the list. Returns its bytes, with those of its index.
static int check_list(struct vb_int_list *list, int count, int range)
{
    struct vb_int_list *index = vb_int_list_needs_index(list) ? vb_int_list_index(list) : NULL;
    CHECK_EQ(list->count, count);
    CHECK(vb_int_list_fits(list, list->bytes) && !vb_int_list_fits(list, list->bytes - 1));
    memset(places, -1, range * sizeof *places);
    for (int place = 0; place < count; place++) {
        CHECK_EQ(vb_int_list_at(list, place), values[place]);
        places[values[place]] = place;
    }
    for (int value = -1; value <= range; value++)
        CHECK_EQ(vb_int_list_find(list, index, value),
                 value >= 0 && value < range ? places[value] : -1);
    int bytes = list->bytes + (index ? index->bytes : 0);
    free(list);
    free(index);
    return bytes;
}

static int check_values(int count, int range)
{
    return check_list(vb_int_list_new(values, count), count, range);
}

int main(void)
{
    struct rng rng = rng_stream(0);
    for (int round = 0; round < quick_or_full(3000, 100000); round++) {
        test_case("round %d", round);
        int range, count = make_block(&rng, &range);
        CHECK_EQ(check_values(count, range), 80);
        count = drop_some(&rng, count, (int)rng_size(&rng, 20));
        check_values(count, range);
        shuffle(&rng, values, (int)rng_size(&rng, count));
        check_values(count, range);
    }

    test_case("large lists");
    for (int at = 0; at < MOST; at++)
        values[at] = MOST - 1 - at;
    CHECK_EQ(check_list(vb_int_list_regular(MOST, MOST - 1, -1), MOST, MOST), 80);
    for (int at = 0; at < MOST - 2; at++)
        values[at] = at + at % 2 * 2; // It repeats to the end, but does not nest.
    CHECK_LE(check_values(MOST - 2, MOST), 2 * (32 + MOST * 17 / 8));
    for (int at = 0; at < MOST; at++)
        values[at] = at;
    int count = drop_some(&rng, MOST, 100);
    CHECK_LE(check_values(count, MOST), 80 + 100 * 56);
    shuffle(&rng, values, count);
    CHECK_LE(check_values(count, MOST), 2 * (32 + count * 17 / 8));
    return 0;
}
