// Random splits and distributed graphs, made by routing, agree with what each rank works out alone.
//
// build: static routed.c
// run: ranks=1,2,13 on=shm
// run: ranks=6 on=mixed device=strict
// run: ranks=70 on=shm only=full limit=300
#include "members.h"
#include "support/random.h"

#define MOST 128
#define MOST_EDGES 60

static int me, size, colors[MOST], keys[MOST];

static int compare_ranks(const void *left, const void *right)
{
    int a = *(const int *)left, b = *(const int *)right;
    return keys[a] != keys[b] ? (keys[a] > keys[b]) - (keys[a] < keys[b]) : a - b;
}

// Those with our colour among the world's ranks from `first` to `end`.
static int list_part(int first, int end, int *ranks)
{
    int count = 0;
    for (int rank = first; rank < end; rank++)
        if (colors[rank] == colors[me] && colors[me] != MPI_UNDEFINED)
            ranks[count++] = rank;
    qsort(ranks, count, sizeof *ranks, compare_ranks);
    return count;
}

static void check_group(MPI_Comm comm, int (*get)(MPI_Comm, MPI_Group *), int count, int *ranks)
{
    MPI_Group world, found, expected;
    int likeness;
    CHECK_OK(MPI_Comm_group(MPI_COMM_WORLD, &world));
    CHECK_OK(MPI_Group_incl(world, count, ranks, &expected));
    CHECK_OK(get(comm, &found));
    CHECK_OK(MPI_Group_compare(found, expected, &likeness));
    CHECK_EQ(likeness, MPI_IDENT);
    CHECK_OK(MPI_Group_free(&world));
    CHECK_OK(MPI_Group_free(&found));
    CHECK_OK(MPI_Group_free(&expected));
}

// `comm` is the world, or joins its ranks below `border` to the rest.
static void check_split(struct rng *rng, MPI_Comm comm, int border)
{
    int64_t color_count = rng_between(rng, 1, 1 + rng_size(rng, size)),
            spread = rng_size(rng, INT32_MAX);
    for (int rank = 0; rank < size; rank++) {
        colors[rank] = rng_one_in(rng, 8) ? MPI_UNDEFINED : (int)rng_below(rng, color_count) * 999;
        keys[rank] = (int)rng_between(rng, -spread, spread);
    }
    int low[MOST], high[MOST], low_count = list_part(0, border, low);
    int high_count = list_part(border, size, high);
    bool is_inter = border < size, is_low = me < border;
    MPI_Comm made;
    CHECK_OK(MPI_Comm_split(comm, colors[me], keys[me], &made));
    CHECK_EQ(made != MPI_COMM_NULL, low_count && (high_count || !is_inter));
    if (made == MPI_COMM_NULL)
        return;
    check_group(made, MPI_Comm_group, is_low ? low_count : high_count, is_low ? low : high);
    if (is_inter)
        check_group(made, MPI_Comm_remote_group, is_low ? high_count : low_count,
                    is_low ? high : low);
    CHECK_OK(MPI_Barrier(made));
    CHECK_OK(MPI_Comm_free(&made));
}

struct edges {
    int count, ranks[MOST * MOST_EDGES], weights[MOST * MOST_EDGES];
};

static void add_edge(struct edges *edges, int rank, int weight)
{
    edges->ranks[edges->count] = rank;
    edges->weights[edges->count++] = weight;
}

static void check_edges(const struct edges *found, const struct edges *expected)
{
    CHECK_EQ(found->count, expected->count);
    CHECK_BYTES(found->ranks, expected->ranks, found->count * sizeof(int));
    CHECK_BYTES(found->weights, expected->weights, found->count * sizeof(int));
}

// Any rank gives any edges.
static void check_graph(struct rng *rng)
{
    static struct edges given, in, out, found_in, found_out;
    int sources[MOST_EDGES], degrees[MOST_EDGES], weighted;
    given.count = in.count = out.count = 0;
    for (int giver = 0; giver < size; giver++)
        for (int64_t left = rng_size(rng, MOST_EDGES); left > 0; left--) {
            int from = (int)rng_below(rng, size), to = (int)rng_below(rng, size);
            int weight = (int)rng_below(rng, 1000);
            if (giver == me) {
                sources[given.count] = from;
                degrees[given.count] = 1;
                add_edge(&given, to, weight);
            }
            if (from == me)
                add_edge(&out, to, weight);
            if (to == me)
                add_edge(&in, from, weight);
        }
    MPI_Comm graph;
    CHECK_OK(MPI_Dist_graph_create(MPI_COMM_WORLD, given.count, sources, degrees, given.ranks,
                                   given.weights, MPI_INFO_NULL, 0, &graph));
    CHECK_OK(MPI_Dist_graph_neighbors_count(graph, &found_in.count, &found_out.count, &weighted));
    CHECK_OK(MPI_Dist_graph_neighbors(graph, found_in.count, found_in.ranks, found_in.weights,
                                      found_out.count, found_out.ranks, found_out.weights));
    check_edges(&found_in, &in);
    check_edges(&found_out, &out);
    CHECK_OK(MPI_Comm_free(&graph));
}

static void check_intercomm(struct rng *rng)
{
    int border = (int)rng_between(rng, 1, size - 1);
    MPI_Comm side, inter;
    CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, me < border, 0, &side));
    CHECK_OK(MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, me < border ? border : 0, 0, &inter));
    check_split(rng, inter, border);
    CHECK_OK(MPI_Comm_free(&inter));
    CHECK_OK(MPI_Comm_free(&side));
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    me = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    struct rng rng = rng_stream(0);
    for (int round = 0; round < quick_or_full(15, 100); round++) {
        test_case("round %d", round);
        check_split(&rng, MPI_COMM_WORLD, size);
        check_graph(&rng);
        if (size > 1)
            check_intercomm(&rng);
    }
    return MPI_Finalize();
}
