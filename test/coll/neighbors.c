// The neighbourhood collectives put each block in its place: on grids, where both neighbours in a
// dimension may be one rank or none, and on graphs with repeated edges and loops.
//
// run: ranks=1,2,6 on=shm
// run: ranks=4 on=shm VERBATIM_COLL_CHECK=1
// run: ranks=4 on=ib,mixed device=strict
// run: ranks=2 on=ib device=mlx5 VERBATIM_P2P_IB_EAGER_LIMIT=64
// run: ranks=4 on=ib,mixed device=real only=full
// run: ranks=4 on=tcp
#include "model.h"

#define MOST 16
#define ROOM 8 // Ints between the starts of the blocks, where those are free to choose.
#define UNTOUCHED (-1)

enum variant { GATHER_EQUAL, GATHER_VARIED, SWAP_EQUAL, SWAP_VARIED, SWAP_TYPED, VARIANTS };

// `sent_as` is the place that each source has for us among its destinations.
struct neighborhood {
    MPI_Comm comm;
    int inward, outward;
    int sources[MOST], sent_as[MOST];
};

struct blocks {
    int values[MOST * ROOM];
    int counts[MOST], starts[MOST];
    MPI_Aint offsets[MOST];
    MPI_Datatype types[MOST];
};

static int count_of(enum variant variant, int sender, int block)
{
    if (variant == GATHER_EQUAL || variant == SWAP_EQUAL)
        return 3;
    return (sender + 8 + (variant == GATHER_VARIED ? 0 : block)) % 5;
}

static void describe(struct blocks *blocks, enum variant variant, int index, int sender, int block)
{
    bool equal = variant == GATHER_EQUAL || variant == SWAP_EQUAL;
    blocks->counts[index] = count_of(variant, sender, block);
    blocks->starts[index] = equal ? 3 * index : ROOM * (MOST - 1 - index);
    blocks->offsets[index] = blocks->starts[index] * (MPI_Aint)sizeof(int);
    blocks->types[index] = MPI_INT;
    for (int at = 0; at < blocks->counts[index] && sender != MPI_PROC_NULL; at++)
        blocks->values[blocks->starts[index] + at] = 1000 * sender + 10 * block + at;
}

static int call(struct trial *trial, enum variant variant, const struct blocks *out,
                struct blocks *in)
{
    const int *first = &out->values[out->starts[0]];
    MPI_Comm comm = trial->comm;
    switch (variant) {
    case GATHER_EQUAL:
        return IN_FORM(Neighbor_allgather, neighbor_allgather, first, 3, MPI_INT, in->values, 3,
                       MPI_INT, comm);
    case GATHER_VARIED:
        return IN_FORM(Neighbor_allgatherv, neighbor_allgatherv, first, out->counts[0], MPI_INT,
                       in->values, in->counts, in->starts, MPI_INT, comm);
    case SWAP_EQUAL:
        return IN_FORM(Neighbor_alltoall, neighbor_alltoall, first, 3, MPI_INT, in->values, 3,
                       MPI_INT, comm);
    case SWAP_VARIED:
        return IN_FORM(Neighbor_alltoallv, neighbor_alltoallv, out->values, out->counts,
                       out->starts, MPI_INT, in->values, in->counts, in->starts, MPI_INT, comm);
    default:
        return IN_FORM(Neighbor_alltoallw, neighbor_alltoallw, out->values, out->counts,
                       out->offsets, out->types, in->values, in->counts, in->offsets, in->types,
                       comm);
    }
}

static void check_variant(const struct neighborhood *near, enum variant variant, enum form form)
{
    static struct trial trial;
    struct blocks out = {0}, in = {0}, expected;
    memset(in.values, UNTOUCHED, sizeof in.values);
    expected = in;
    bool gathers = variant <= GATHER_VARIED;
    for (int index = 0; index < (gathers ? 1 : near->outward); index++)
        describe(&out, variant, index, rank_in(near->comm), index);
    for (int index = 0; index < near->inward; index++)
        describe(&expected, variant, index, near->sources[index],
                 gathers ? 0 : near->sent_as[index]);
    in = expected;
    memset(in.values, UNTOUCHED, sizeof in.values);
    trial.comm = near->comm;
    trial.form = form;
    CHECK_OK(call(&trial, variant, &out, &in));
    if (form == PERSISTENT)
        CHECK_OK(MPI_Start(&trial.request));
    if (form != BLOCKING)
        CHECK_OK(MPI_Wait(&trial.request, MPI_STATUS_IGNORE));
    if (form == PERSISTENT)
        CHECK_OK(MPI_Request_free(&trial.request));
    CHECK_BYTES(in.values, expected.values, sizeof in.values);
}

static void check_all(struct neighborhood *near, const char *name)
{
    for (enum variant variant = 0; variant < VARIANTS; variant++) {
        for (enum form form = 0; form < FORMS; form++) {
            test_case("%s, variant %d, form %d", name, variant, form);
            check_variant(near, variant, form);
        }
    }
    CHECK_OK(MPI_Comm_free(&near->comm));
}

static void check_grid(int periodic_dimensions)
{
    int dimensions[3] = {0, 0, 1}, periods[3];
    struct neighborhood near = {.inward = 6, .outward = 6};
    for (int dimension = 0; dimension < 3; dimension++)
        periods[dimension] = periodic_dimensions >> dimension & 1;
    CHECK_OK(MPI_Dims_create(size_of(MPI_COMM_WORLD), 3, dimensions));
    CHECK_OK(MPI_Cart_create(MPI_COMM_WORLD, 3, dimensions, periods, false, &near.comm));
    for (int index = 0; index < 6; index += 2) {
        CHECK_OK(MPI_Cart_shift(near.comm, index / 2, 1, &near.sources[index],
                                &near.sources[index + 1]));
        near.sent_as[index] = index + 1;
        near.sent_as[index + 1] = index;
    }
    check_all(&near, "grid");
}

// Each rank but the last sends to the next twice, to itself, and to the last.
static void check_graph(void)
{
    int rank = rank_in(MPI_COMM_WORLD), last = size_of(MPI_COMM_WORLD) - 1, destinations[MOST];
    struct neighborhood near = {0};
    for (int sender = last - 1; sender >= 0; sender--) {
        int targets[] = {sender + 1, sender, sender + 1, last};
        for (int block = 0; block < 4; block++) {
            if (sender == rank)
                destinations[near.outward++] = targets[block];
            if (targets[block] == rank) {
                near.sources[near.inward] = sender;
                near.sent_as[near.inward++] = block;
            }
        }
    }
    CHECK_OK(MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, near.inward, near.sources,
                                            MPI_UNWEIGHTED, near.outward, destinations,
                                            MPI_UNWEIGHTED, MPI_INFO_NULL, false, &near.comm));
    check_all(&near, "graph");
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    check_grid(0);
    check_grid(2);
    check_grid(7);
    check_graph();
    return MPI_Finalize();
}
