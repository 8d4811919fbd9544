// Grids, graphs and MPI_Dims_create against plain models.
//
// run: ranks=1,6 on=shm
// run: ranks=4 on=ib
// run: ranks=4 on=tcp only=full limit=300
#include "members.h"
#include "support/random.h"

static int me, size;
static struct rng rng; // The same on all ranks.

// The least difference between the largest and the smallest of `count` factors.
static int least_spread(int rest, int count, int smallest, int largest)
{
    if (count == 0)
        return rest == 1 ? largest - smallest : INT32_MAX;
    int best = INT32_MAX;
    for (int factor = largest ? largest : 1; factor <= rest; factor++) {
        int spread = rest % factor ? INT32_MAX
                                   : least_spread(rest / factor, count - 1,
                                                  smallest ? smallest : factor, factor);
        best = spread < best ? spread : best;
    }
    return best;
}

static void check_dims(void)
{
    for (int nodes = 1; nodes <= 600; nodes++) {
        for (int count = 1; count <= 5; count++) {
            test_case("%d nodes in %d dimensions", nodes, count);
            int dims[6] = {3}, product = 1;
            CHECK_OK(MPI_Dims_create(3 * nodes, count + 1, dims));
            for (int at = 1; at <= count; product *= dims[at++])
                CHECK(at == 1 || dims[at] <= dims[at - 1]);
            CHECK(dims[0] == 3 && product == nodes);
            CHECK_EQ(dims[1] - dims[count], least_spread(nodes, count, 0, 0));
        }
    }
    test_case("large and bad shapes");
    for (int count = 2; count <= 40; count++) {
        int prime[40] = {0}, composite[40] = {0};
        CHECK_OK(MPI_Dims_create(INT32_MAX, count, prime));
        CHECK(prime[0] == INT32_MAX && prime[count - 1] == 1);
        CHECK_OK(MPI_Dims_create(2095133040, count, composite)); // No int has more divisors.
        CHECK(count < 15 || composite[0] == 19);
    }
    int tie[3] = {0}; // 20 x 18 x 14 is as even.
    CHECK_OK(MPI_Dims_create(5040, 3, tie));
    CHECK(tie[0] == 21 && tie[1] == 16 && tie[2] == 15);
    int inner_tie[5] = {0};
    CHECK_OK(MPI_Dims_create(98784, 5, inner_tie));
    CHECK_BYTES(inner_tie, ((int[]){14, 14, 9, 8, 7}), sizeof inner_tie);
    CHECK_OK(MPI_Dims_create(1, 0, NULL));
    CHECK_CLASS(MPI_Dims_create(7, 2, (int[]){2, 0}), MPI_ERR_DIMS);
    CHECK_CLASS(MPI_Dims_create(8, 2, (int[]){2, 2}), MPI_ERR_DIMS);
    CHECK_CLASS(MPI_Dims_create(8, 2, (int[]){-2, 0}), MPI_ERR_DIMS);
}

static int kind_of(MPI_Comm comm)
{
    int kind;
    CHECK_OK(MPI_Topo_test(comm, &kind));
    return kind;
}

struct grid {
    int count, dims[4], periods[4], cells;
};

static int model_rank(const struct grid *grid, const int *coords)
{
    int rank = 0;
    for (int at = 0; at < grid->count; at++) {
        int length = grid->dims[at];
        if (!grid->periods[at] && (coords[at] < 0 || coords[at] >= length))
            return MPI_PROC_NULL;
        rank = rank * length + (coords[at] + 100 * length) % length;
    }
    return rank;
}

static void check_shifts(MPI_Comm comm, const struct grid *grid, int *coords)
{
    for (int at = 0; at < grid->count; at++) {
        for (int distance = -7; distance <= 7; distance++) {
            int source, dest, rank;
            CHECK_OK(MPI_Cart_shift(comm, at, distance, &source, &dest));
            coords[at] -= distance;
            CHECK_EQ(source, model_rank(grid, coords));
            coords[at] += 2 * distance;
            CHECK_EQ(dest, model_rank(grid, coords));
            CHECK_CLASS(MPI_Cart_rank(comm, coords, &rank), dest < 0 ? MPI_ERR_ARG : MPI_SUCCESS);
            CHECK(dest < 0 || rank == dest);
            coords[at] -= distance;
        }
    }
}

static void check_slice(MPI_Comm comm, const struct grid *grid, const int *own, const int *remain)
{
    struct members expected = {0};
    int kept = 0, found;
    for (int rank = 0; rank < grid->cells; rank++) {
        int coords[4];
        bool in_slice = true;
        CHECK_OK(MPI_Cart_coords(comm, rank, 4, coords));
        CHECK_EQ(model_rank(grid, coords), rank);
        for (int at = 0; at < grid->count; at++)
            in_slice &= remain[at] || coords[at] == own[at];
        if (in_slice)
            expected.labels[expected.count++] = rank;
    }
    MPI_Comm slice;
    int dims[4], periods[4], coords[4];
    CHECK_OK(MPI_Cart_sub(comm, remain, &slice));
    CHECK_OK(MPI_Cart_get(slice, 4, dims, periods, coords));
    for (int at = 0; at < grid->count; kept += remain[at++])
        CHECK(!remain[at] || (dims[kept] == grid->dims[at] && periods[kept] == grid->periods[at] &&
                              coords[kept] == own[at]));
    CHECK_OK(MPI_Cartdim_get(slice, &found));
    CHECK_EQ(found, kept);
    check_and_free(slice, me, expected);
}

static void check_grid(void)
{
    struct grid grid = {.count = (int)rng_below(&rng, 5), .cells = 1};
    int remain[4], mapped;
    for (int at = 0; at < grid.count; grid.cells *= grid.dims[at++]) {
        grid.dims[at] = (int)rng_between(&rng, 1, size / grid.cells);
        grid.periods[at] = rng_one_in(&rng, 2);
        remain[at] = rng_one_in(&rng, 2);
    }
    MPI_Comm made, comm;
    CHECK_OK(MPI_Cart_create(MPI_COMM_WORLD, grid.count, grid.dims, grid.periods, 1, &made));
    CHECK_OK(MPI_Cart_map(MPI_COMM_WORLD, grid.count, grid.dims, grid.periods, &mapped));
    CHECK_EQ(mapped, me < grid.cells ? me : MPI_UNDEFINED);
    CHECK_EQ(made == MPI_COMM_NULL, me >= grid.cells);
    if (made == MPI_COMM_NULL)
        return;
    CHECK_OK(MPI_Comm_dup(made, &comm));
    CHECK_OK(MPI_Comm_free(&made));
    CHECK_EQ(kind_of(comm), MPI_CART);
    int coords[4];
    CHECK_OK(MPI_Cart_coords(comm, me, 4, coords));
    check_shifts(comm, &grid, coords);
    check_slice(comm, &grid, coords, remain);
    check_and_free(comm, me, members_from(0, grid.cells));
}

static void check_graph(void)
{
    int nodes = (int)rng_between(&rng, 0, size), ends[MOST_RANKS], edges[3 * MOST_RANKS], count = 0;
    for (int node = 0; node < nodes; ends[node++] = count)
        for (int64_t more = rng_below(&rng, 4); more > 0; more--)
            edges[count++] = (int)rng_below(&rng, nodes);
    MPI_Comm comm;
    CHECK_OK(MPI_Graph_create(MPI_COMM_WORLD, nodes, ends, edges, 0, &comm));
    CHECK_EQ(comm == MPI_COMM_NULL, me >= nodes);
    if (comm == MPI_COMM_NULL)
        return;
    int found_ends[MOST_RANKS], found[3 * MOST_RANKS], found_nodes, found_count;
    CHECK_EQ(kind_of(comm), MPI_GRAPH);
    CHECK_OK(MPI_Graphdims_get(comm, &found_nodes, &found_count));
    CHECK(found_nodes == nodes && found_count == count);
    CHECK_OK(MPI_Graph_get(comm, nodes, count, found_ends, found));
    CHECK_BYTES(found_ends, ends, nodes * sizeof(int));
    CHECK_BYTES(found, edges, count * sizeof(int));
    for (int node = 0, start = 0; node < nodes; start = ends[node++]) {
        CHECK_OK(MPI_Graph_neighbors_count(comm, node, &found_count));
        CHECK_EQ(found_count, ends[node] - start);
        CHECK_OK(MPI_Graph_neighbors(comm, node, 3, found));
        CHECK_BYTES(found, edges + start, found_count * sizeof(int));
    }
    check_and_free(comm, me, members_from(0, nodes));
}

enum { EDGES = 24 };

// An edge's weight is its number.
struct side {
    int count, ranks[EDGES], weights[EDGES];
};

static void add_edge(struct side *side, int rank, int weight)
{
    side->ranks[side->count] = rank;
    side->weights[side->count++] = weight;
}

static void check_same_edges(const struct side *found, const struct side *expected, bool weighted)
{
    int balance[EDGES][MOST_RANKS] = {{0}}, zeros[EDGES][MOST_RANKS] = {{0}};
    CHECK_EQ(found->count, expected->count);
    for (int at = 0; at < found->count; at++) {
        balance[weighted ? found->weights[at] : 0][found->ranks[at]]++;
        balance[weighted ? expected->weights[at] : 0][expected->ranks[at]]--;
    }
    CHECK_BYTES(balance, zeros, sizeof zeros);
}

static void check_neighbors(MPI_Comm comm, const struct side *in, const struct side *out,
                            bool weighted)
{
    struct side sources, destinations;
    int has_weights;
    CHECK_EQ(kind_of(comm), MPI_DIST_GRAPH);
    CHECK_OK(
        MPI_Dist_graph_neighbors_count(comm, &sources.count, &destinations.count, &has_weights));
    CHECK_EQ(has_weights, weighted);
    CHECK_OK(MPI_Dist_graph_neighbors(comm, EDGES, sources.ranks, sources.weights, EDGES,
                                      destinations.ranks, destinations.weights));
    check_same_edges(&sources, in, weighted);
    check_same_edges(&destinations, out, weighted);
    int heard[EDGES];
    CHECK_OK(MPI_Neighbor_allgather(&me, 1, MPI_INT, heard, 1, MPI_INT, comm));
    CHECK_BYTES(heard, sources.ranks, sources.count * sizeof(int));
    CHECK_OK(MPI_Comm_free(&comm));
}

static const int *weights_of(const struct side *side, bool weighted)
{
    if (!weighted)
        return MPI_UNWEIGHTED;
    return side->count ? side->weights : MPI_WEIGHTS_EMPTY;
}

static void check_distributed_graph(bool weighted)
{
    struct side in = {0}, out = {0}, given = {0};
    int sources[EDGES], degrees[EDGES];
    for (int edge = (int)rng_below(&rng, EDGES) - 1; edge >= 0; edge--) {
        int from = (int)rng_below(&rng, size), to = (int)rng_below(&rng, size);
        if (from == me)
            add_edge(&out, to, edge);
        if (to == me)
            add_edge(&in, from, edge);
        if (rng_below(&rng, size) != me)
            continue;
        sources[given.count] = from;
        degrees[given.count] = 1;
        add_edge(&given, to, edge);
    }
    MPI_Comm comm;
    CHECK_OK(MPI_Dist_graph_create(MPI_COMM_WORLD, given.count, sources, degrees, given.ranks,
                                   weights_of(&given, weighted), MPI_INFO_NULL, 1, &comm));
    check_neighbors(comm, &in, &out, weighted);
    CHECK_OK(MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, in.count, in.ranks,
                                            weights_of(&in, weighted), out.count, out.ranks,
                                            weights_of(&out, weighted), MPI_INFO_NULL, 0, &comm));
    check_neighbors(comm, &in, &out, weighted);
}

static void check_refusals(void)
{
    MPI_Comm world = MPI_COMM_WORLD, made;
    int zero[] = {0, 0}, one[] = {1}, number;
    CHECK_EQ(kind_of(world), MPI_UNDEFINED);
    CHECK_CLASS(MPI_Cartdim_get(world, &number), MPI_ERR_TOPOLOGY);
    CHECK_CLASS(MPI_Graph_neighbors_count(world, 0, &number), MPI_ERR_TOPOLOGY);
    CHECK_CLASS(MPI_Cart_create(world, 2, (int[]){65536, 65536}, zero, 0, &made), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Cart_create(world, 1, zero, zero, 0, &made), MPI_ERR_DIMS);
    CHECK_CLASS(MPI_Graph_create(world, 1, one, one, 0, &made), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Dist_graph_create(world, 1, zero, one, &size, one, MPI_INFO_NULL, 0, &made),
                MPI_ERR_RANK);
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    return_errors();
    me = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    rng = rng_stream(0);
    if (size == 1)
        check_dims();
    for (int round = 0; round < (test_is_emulated() ? 4 : quick_or_full(40, 1000)); round++) {
        test_case("round %d", round);
        check_grid();
        check_graph();
        check_distributed_graph(round % 2);
    }
    check_refusals();
    CHECK_OK(MPI_Finalize());
    return 0;
}
