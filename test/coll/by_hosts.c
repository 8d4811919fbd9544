// With more ranks than VERBATIM_COLL_FLAT_RANKS, hosts pass blocks on. All collectives are checked
// against the model in all forms, with regular and shuffled placements and between groups.
//
// run: ranks=8 on=mixed hosts=3 device=mlx5 VERBATIM_COLL_FLAT_RANKS=1
// run: ranks=5 on=mixed device=mlx5 VERBATIM_COLL_FLAT_RANKS=1 VERBATIM_COLL_CHECK=1
// run: ranks=5 on=mixed device=mlx5 VERBATIM_COLL_FLAT_RANKS=1 VERBATIM_P2P_UNEXPECTED_BUDGET=0
// run: ranks=7 on=tcp hosts=3 VERBATIM_COLL_FLAT_RANKS=1 only=full
// run: ranks=7 on=mixed hosts=3 VERBATIM_COLL_FLAT_RANKS=1 only=full limit=600
// run: ranks=45 on=mixed hosts=19 device=mlx5 VERBATIM_COLL_FLAT_RANKS=1 only=full limit=900
#include "model.h"

#define AT_ONCE 3

static void try_all(MPI_Comm comm, const char *context, struct rng *rng)
{
    int inter, size = size_of(MPI_COMM_WORLD);
    CHECK_OK(MPI_Comm_test_inter(comm, &inter));
    for (int round = 0; round < (size > 16 ? 3 : quick_or_full(3, 30)); round++) {
        for (enum collective collective = BARRIER; collective < (inter ? SCAN : COLLECTIVES);
             collective++) {
            bool is_streamed = collective >= GATHER && collective <= SCATTERV;
            int most = round % 3 == 0 ? 40 : is_streamed && round % 3 == 1 ? 200000 : 1500;
            struct trial *trials[AT_ONCE];
            for (int at = 0; at < AT_ONCE; at++) {
                trials[at] = trial_new(comm, collective, at ? 40 : most, rng);
                trial_start(trials[at], context);
            }
            for (int at = 0; at < AT_ONCE; at++)
                trial_finish(trials[at], context);
        }
    }
}

// A rank's own arguments do not say what it passes on for others.
static void check_repeated_call_with_other_sizes(int rank, int size)
{
    int own[2] = {rank, rank}, all[2 * MOST_RANKS], counts[MOST_RANKS], starts[MOST_RANKS];
    for (int round = 0; round < 4; round++) {
        test_case("sizes change in round %d", round);
        for (int other = 0; other < size; other++) {
            counts[other] = other == size - 1 ? 1 + round % 2 : 1;
            starts[other] = other;
        }
        memset(all, -1, sizeof all);
        CHECK_OK(MPI_Gatherv(own, counts[rank], MPI_INT, all, counts, starts, MPI_INT, 0,
                             MPI_COMM_WORLD));
        for (int at = 0; rank == 0 && at <= size; at++)
            CHECK_EQ(all[at], at < size ? at : round % 2 ? size - 1 : -1);
    }
}

// The last two ranks share a host, and their errors cancel in its sum.
static void check_swapped_sizes(int rank, int size)
{
    int in[4 * MOST_RANKS] = {0}, out[4 * MOST_RANKS];
    int counts[MOST_RANKS], given[MOST_RANKS] = {0}, starts[MOST_RANKS];
    for (int other = 0; other < size; other++) {
        given[other] = counts[other] = 2;
        starts[other] = 4 * other;
    }
    given[0] += (rank == size - 1) - (rank == size - 2);
    MPI_Comm comm;
    CHECK_OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
    CHECK_OK(MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN));
    test_case("swapped sizes");
    int codes[] = {MPI_Gatherv(in, given[0], MPI_INT, out, counts, starts, MPI_INT, 0, comm), 0, 0};
    codes[1] = MPI_Scatterv(in, counts, starts, MPI_INT, out, given[0], MPI_INT, 0, comm);
    codes[2] = MPI_Alltoallv(in, given, starts, MPI_INT, out, counts, starts, MPI_INT, comm);
    for (size_t at = 0; rank == 0 && at < LENGTH(codes); at++)
        CHECK_CLASS(codes[at], MPI_ERR_NOT_SAME);
    CHECK_OK(MPI_Comm_free(&comm));
}

// Neither is needed once the call has started, though its later steps are planned only then.
static void check_freed_type_and_arrays(int rank, int size)
{
    int in[MOST_RANKS], out[MOST_RANKS], counts[MOST_RANKS], starts[MOST_RANKS];
    for (int other = 0; other < size; other++) {
        in[other] = rank * size + other;
        counts[other] = 1;
        starts[other] = other;
    }
    MPI_Datatype type;
    MPI_Request request;
    test_case("a freed type");
    CHECK_OK(MPI_Type_contiguous(1, MPI_INT, &type));
    CHECK_OK(MPI_Type_commit(&type));
    CHECK_OK(MPI_Alltoallv_init(in, counts, starts, type, out, counts, starts, type, MPI_COMM_WORLD,
                                MPI_INFO_NULL, &request));
    CHECK_OK(MPI_Type_free(&type));
    CHECK_OK(MPI_Type_contiguous(3, MPI_INT, &type));
    CHECK_OK(MPI_Start(&request));
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    for (int other = 0; other < size; other++)
        CHECK_EQ(out[other], other * size + rank);
    CHECK_OK(MPI_Request_free(&request));
    CHECK_OK(MPI_Type_free(&type));
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    model_start();
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    struct rng rng = rng_stream(0), own_rng = rng_stream(1 + rank);
    static const char *const names[] = {"coll_gather_pipelined", "coll_scatterv_pipelined",
                                        "coll_alltoall_two_level", "coll_alltoallv_two_level"};
    struct counter uses[LENGTH(names)];
    for (size_t at = 0; at < LENGTH(names); at++)
        uses[at] = counter_start(names[at]);
    try_all(MPI_COMM_WORLD, "the world", &rng);
    for (size_t at = 0; at < LENGTH(names); at++)
        CHECK_GT(counter_finish(uses[at]), 0);
    check_repeated_call_with_other_sizes(rank, size);
    check_swapped_sizes(rank, size);
    check_freed_type_and_arrays(rank, size);

    MPI_Comm shuffled, group, inter;
    CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, 0, (int)rng_below(&own_rng, 1000), &shuffled));
    try_all(shuffled, "shuffled", &rng);
    int cut = (int)rng_between(&rng, 1, size - 1);
    bool is_low = rank_in(shuffled) < cut;
    CHECK_OK(MPI_Comm_split(shuffled, is_low, 0, &group));
    CHECK_OK(MPI_Intercomm_create(group, 0, shuffled, is_low ? cut : 0, 0, &inter));
    try_all(inter, "between groups", &rng);
    CHECK_OK(MPI_Comm_free(&inter));
    CHECK_OK(MPI_Comm_free(&group));
    CHECK_OK(MPI_Comm_free(&shuffled));
    model_finish();
    return MPI_Finalize();
}
