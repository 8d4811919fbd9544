// MPI_Dims_create: of all ways to factor a number, one whose largest and smallest factors differ
// least; among those, the one whose smallest factors are largest.
#include "comm/topology.h"
#include "util/diagnostic.h"
#include <limits.h>
#include <string.h>

#define MOST_FACTORS 31    // Above 1, in an int.
#define MOST_DIVISORS 1600 // Of an int.

struct search {
    int divisors[MOST_DIVISORS], divisor_count; // Ascending.
    int count;
    int trial[MOST_FACTORS], best[MOST_FACTORS]; // Descending.
    int best_spread;
};

static void list_divisors(struct search *search, int number)
{
    int count = 0;
    for (int divisor = 1; divisor <= number / divisor; divisor++)
        if (number % divisor == 0)
            search->divisors[count++] = divisor;
    for (int at = count - 1; at >= 0; at--)
        if (number / search->divisors[at] != search->divisors[at])
            search->divisors[count++] = number / search->divisors[at];
    search->divisor_count = count;
}

// Stops growing once it is past any int.
static int64_t power(int64_t base, int exponent)
{
    int64_t result = 1;
    while (exponent-- > 0 && result <= INT_MAX)
        result *= base;
    return result;
}

static bool is_better(const struct search *search)
{
    int at = search->count - 1, spread = search->trial[0] - search->trial[at];
    if (spread != search->best_spread)
        return spread < search->best_spread;
    while (at > 0 && search->trial[at] == search->best[at])
        at--;
    return search->trial[at] > search->best[at];
}

static void place_factor(struct search *search, int depth, int rest, int largest)
{
    if (depth == search->count) {
        if (is_better(search)) {
            search->best_spread = search->trial[0] - search->trial[depth - 1];
            memcpy(search->best, search->trial, sizeof search->best);
        }
        return;
    }
    int left = search->count - depth;
    for (int at = 0; at < search->divisor_count && search->divisors[at] <= largest; at++) {
        int factor = search->trial[depth] = search->divisors[at];
        if (rest % factor != 0 || power(factor, left) < rest)
            continue;
        // To do as well, every later factor must be at least this.
        int64_t least = (int64_t)search->trial[0] - search->best_spread;
        if (least > 1 && power(least, left - 1) > rest / factor)
            return;
        place_factor(search, depth + 1, rest / factor, factor);
    }
}

int vb_dims_create(int nodes, int count, int *dimensions)
{
    if (count < 0)
        return vb_fail(MPI_ERR_DIMS, "ndims is %d, which is negative.", count);
    if (nodes <= 0)
        return vb_fail(MPI_ERR_DIMS, "nnodes is %d, but must be positive.", nodes);
    int rest = nodes, open = 0;
    for (int at = 0; at < count; at++) {
        if (dimensions[at] < 0)
            return vb_fail(MPI_ERR_DIMS, "dims[%d] is %d, which is negative.", at, dimensions[at]);
        if (dimensions[at] == 0)
            open++;
        else if (rest % dimensions[at] == 0)
            rest /= dimensions[at];
        else
            return vb_fail(MPI_ERR_DIMS, "the dimensions given do not divide %d nodes.", nodes);
    }
    if (open == 0 && rest != 1)
        return vb_fail(MPI_ERR_DIMS, "the dimensions given make %d nodes, not %d, and none is 0.",
                       nodes / rest, nodes);
    if (open == 0)
        return MPI_SUCCESS;

    struct search search = {.count = (int)vb_min(open, MOST_FACTORS), .best_spread = INT_MAX};
    list_divisors(&search, rest);
    place_factor(&search, 0, rest, rest);
    for (int at = 0, used = 0; at < count; at++)
        if (dimensions[at] == 0)
            dimensions[at] = used < search.count ? search.best[used++] : 1;
    return MPI_SUCCESS;
}
