// Calls of a few bytes on a segment that is ready: wrong arguments are refused as anywhere else and
// leave the ranks in step, and each good call counts once, whichever rank is late.
//
// run: ranks=2,3 on=shm
#include "warm.h"

#define ROUNDS 60

static void check_refusals(MPI_Comm comm)
{
    int own = 1, sum;
    CHECK_CLASS(MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Allreduce(NULL, &sum, 1, MPI_INT, MPI_SUM, comm), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Allreduce(&own, NULL, 1, MPI_INT, MPI_SUM, comm), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Allreduce(&own, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, comm), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Allreduce(&own, &sum, -1, MPI_INT, MPI_SUM, comm), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Allreduce(&own, &sum, 1, MPI_DATATYPE_NULL, MPI_SUM, comm), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_OP_NULL, comm), MPI_ERR_OP);
    CHECK_CLASS(MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_REPLACE, comm), MPI_ERR_OP);
    CHECK_CLASS(MPI_Allreduce(&own, &sum, 1, MPI_FLOAT, MPI_BOR, comm), MPI_ERR_OP);
    CHECK_CLASS(MPI_Bcast(NULL, 1, MPI_INT, 0, comm), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Bcast(&own, -1, MPI_INT, 0, comm), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Bcast(&own, 1, MPI_INT, -1, comm), MPI_ERR_ROOT);
    CHECK_CLASS(MPI_Bcast(&own, 1, MPI_INT, size_of(comm), comm), MPI_ERR_ROOT);
}

static void check_round(MPI_Comm comm, int round)
{
    int rank = rank_in(comm), size = size_of(comm), root = round / 2 % size;
    useconds_t delay = round % (size + 1) == rank ? 200 : 0;
    uint8_t bytes[ROUNDS + 1], expected[ROUNDS + 1];
    int count = 1 + round % 8;
    for (int at = 0; at <= ROUNDS; at++) {
        bytes[at] = at;
        expected[at] = at < count ? at * size : at;
    }
    usleep(delay);
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, bytes, count, MPI_UINT8_T, MPI_SUM, comm));
    CHECK_BYTES(bytes, expected, sizeof bytes);
    usleep(delay);
    CHECK_OK(MPI_Barrier(comm));
    for (int at = 0; at <= ROUNDS; at++) {
        bytes[at] = at + rank;
        expected[at] = at + (at <= round ? root : rank);
    }
    usleep(delay);
    CHECK_OK(MPI_Bcast(bytes, round + 1, MPI_BYTE, root, comm));
    CHECK_BYTES(bytes, expected, sizeof bytes);
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    CHECK_OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    warm_up(MPI_COMM_WORLD);
    struct counter counters[] = {counter_start("coll_allreduce_shared"),
                                 counter_start("coll_barrier_shared"),
                                 counter_start("coll_bcast_shared")};
    for (int round = 0; round < ROUNDS; round++) {
        if (rank_in(MPI_COMM_WORLD) == round % 2)
            check_refusals(MPI_COMM_WORLD);
        check_round(MPI_COMM_WORLD, round);
    }
    for (size_t at = 0; at < LENGTH(counters); at++)
        CHECK_EQ(counter_finish(counters[at]), ROUNDS);
    return MPI_Finalize();
}
