// Partitioned messages, divided differently at the two ends, in several rounds.
//
// run: ranks=2 on=shm,ib
// run: ranks=2 on=shm,ib device=mlx5 VERBATIM_P2P_ENDPOINTS=16 deny=membarrier
// run: ranks=2 on=tcp
#include "pair.h"

static bool has_arrived(MPI_Request request, int partition)
{
    int flag;
    CHECK_OK(MPI_Parrived(request, partition, &flag));
    return flag;
}

static void empty_partitions_arrive_one_by_one(void)
{
    MPI_Request requests[2];
    CHECK_OK(MPI_Psend_init(NULL, 2, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, &requests[0]));
    CHECK_OK(MPI_Precv_init(NULL, 2, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, &requests[1]));
    CHECK_OK(MPI_Startall(2, requests));
    for (int partition = 0; partition < 2; partition++) {
        CHECK(!has_arrived(requests[1], partition));
        CHECK_OK(MPI_Pready(partition, requests[0]));
        while (!has_arrived(requests[1], partition))
            continue;
    }
    CHECK_OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    CHECK_OK(MPI_Request_free(&requests[0]));
    CHECK_OK(MPI_Request_free(&requests[1]));
}

// Six partitions leave, the first three alone at first; four arrive, each element `stride` apart.
static void transfer(int total, int stride)
{
    test_case("%d ints at stride %d", total, stride);
    int *words = test_alloc((size_t)total * stride * sizeof *words);
    MPI_Datatype spaced;
    CHECK_OK(MPI_Type_create_resized(MPI_INT, 0, stride * (MPI_Aint)sizeof(int), &spaced));
    CHECK_OK(MPI_Type_commit(&spaced));
    MPI_Request request;
    CHECK_OK(
        rank == 0
            ? MPI_Psend_init(words, 6, total / 6, MPI_INT, 1, 3, WORLD, MPI_INFO_NULL, &request)
            : MPI_Precv_init(words, 4, total / 4, spaced, 0, 3, WORLD, MPI_INFO_NULL, &request));
    CHECK_OK(MPI_Type_free(&spaced));
    for (int round = 1; round <= 3; round++) {
        CHECK_OK(MPI_Start(&request));
        if (rank == 0) {
            for (int at = 0; at < total; at++)
                words[at] = at + round;
            CHECK_OK(MPI_Pready_list(3, (int[]){2, 0, 1}, request));
            CHECK_CLASS(MPI_Pready(1, request), MPI_ERR_REQUEST);
            CHECK_CLASS(MPI_Pready(6, request), MPI_ERR_ARG);
            meet();
            CHECK_OK(MPI_Pready(5, request));
            CHECK_OK(MPI_Pready_range(3, 4, request));
        } else {
            while (!has_arrived(request, 1))
                continue;
            CHECK_EQ(words[(size_t)total / 4 * stride], total / 4 + round);
            CHECK(!has_arrived(request, 2));
            meet();
        }
        MPI_Status status;
        CHECK_OK(MPI_Wait(&request, &status));
        for (int at = 0; rank == 1 && at < total * stride; at++)
            CHECK_EQ(words[at], at % stride ? 0 : at / stride + round);
        if (rank == 1)
            check_status(&status, 0, 3, total * (MPI_Count)sizeof(int));
    }
    CHECK_OK(MPI_Request_free(&request));
    free(words);
}

#define OFFERED 20000 // Ints in a partition that is above every eager limit.

static int each; // In the two partitions of the cases below.
static int data[2 * OFFERED];

static MPI_Request make(int tag, MPI_Comm comm)
{
    MPI_Request request;
    CHECK_OK(rank == 0
                 ? MPI_Psend_init(data, 2, each, MPI_INT, 1, tag, comm, MPI_INFO_NULL, &request)
                 : MPI_Precv_init(data, 2, each, MPI_INT, 0, tag, comm, MPI_INFO_NULL, &request));
    return request;
}

// The receiver's first round is cancelled before the sender exists.
static void cancelled_rounds(void)
{
    test_case("cancelled rounds of %d", each);
    data[0] = 7 * !rank;
    data[each] = 8 * !rank;
    MPI_Request request = rank == 1 ? make(5, WORLD) : MPI_REQUEST_NULL;
    for (int round = 0; round < 2; round++) {
        if (request != MPI_REQUEST_NULL) {
            CHECK_OK(MPI_Start(&request));
            CHECK(cancels(&request));
        }
        meet();
        if (request == MPI_REQUEST_NULL)
            request = make(5, WORLD);
        meet();
    }
    CHECK_OK(MPI_Start(&request));
    if (rank == 0)
        CHECK_OK(MPI_Pready_range(0, 1, request));
    for (int arrived = rank == 0; !arrived;)
        CHECK_OK(MPI_Parrived(request, 0, &arrived));
    CHECK(!cancels(&request));
    CHECK(data[0] == 7 && data[each] == 8);
    CHECK_OK(MPI_Request_free(&request));
}

// A cancel that meets the sender's partitions takes all of them or none.
static void cancels_that_race(void)
{
    struct rng rng = rng_stream(1 + rank);
    size_t bytes = 2 * each * sizeof *data;
    MPI_Request request = make(7, WORLD);
    pattern_fill(data, bytes, 0);
    for (int round = 1; round <= (test_is_emulated() ? 5 : 100); round++) {
        test_case("a race in round %d, with %d", round, each);
        meet();
        CHECK_OK(MPI_Start(&request));
        usleep(rng_below(&rng, 300));
        if (rank == 0) {
            pattern_fill(data, bytes, round);
            CHECK_OK(MPI_Pready_range(0, 1, request));
        } else if (cancels(&request)) {
            usleep(rng_below(&rng, 300));
            CHECK_PATTERN(data, bytes, round - 1);
            CHECK_OK(MPI_Start(&request));
        }
        CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK_PATTERN(data, bytes, round);
    }
    CHECK_OK(MPI_Request_free(&request));
}

// Whether it comes before the request is made, before it starts, or in a round that is half ready.
static void revocation(int moment)
{
    test_case("a revocation at moment %d, with %d", moment, each);
    MPI_Comm comm;
    CHECK_OK(MPI_Comm_dup(WORLD, &comm));
    meet();
    MPI_Request request = MPI_REQUEST_NULL;
    for (int step = 0; step < 3; step++) {
        if (step == moment)
            CHECK_OK(MPIX_Comm_revoke(comm));
        if (step == 0)
            request = make(6, comm);
        if (step == 1)
            CHECK_OK(MPI_Start(&request));
        if (step == 1 && rank == 0)
            CHECK_OK(MPI_Pready(0, request));
        meet();
    }
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_OK(MPI_Request_free(&request));
    CHECK_OK(MPI_Comm_free(&comm));
}

int main(void)
{
    start_pair(MPI_THREAD_SINGLE);
    for (int stride = 1; stride <= 2; stride++) {
        transfer(12, stride);
        transfer(18000, stride);
        transfer(120000, stride);
    }
    empty_partitions_arrive_one_by_one();
    for (each = 1; each <= OFFERED; each *= OFFERED) {
        cancelled_rounds();
        cancels_that_race();
        for (int moment = 0; moment < 3; moment++)
            revocation(moment);
    }
    return MPI_Finalize();
}
