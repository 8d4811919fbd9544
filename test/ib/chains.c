// On a port that is slower than a copy, the packets of dense data share doorbells, as far as that
// leaves the wire no gap. The argument is how many of a 64 KiB message's 8 fragments do.
//
// run: ranks=2 on=ib device=mlx5 STRICT_SPEED=SDR args=6 datagrams=no
// run: ranks=2 on=ib device=mlx5 STRICT_SPEED=FDR args=3 datagrams=no
// run: ranks=2 on=ib device=mlx5 STRICT_SPEED=HDR VERBATIM_P2P_IB_EAGER_LIMIT=64K args=0 datagrams=no
#include "support/mpi_check.h"
#include "support/random.h"

#define SIZE (64 << 10)

// How many of rank 0's sends were chained.
static int64_t chained_in_message(const void *buffer, int count, MPI_Datatype type, void *received)
{
    int rank = rank_in(MPI_COMM_WORLD);
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    struct counter counter = counter_start("ib_chained_sends");
    if (rank == 0)
        CHECK_OK(MPI_Send(buffer, count, type, 1, 0, MPI_COMM_WORLD));
    else
        CHECK_OK(MPI_Recv(received, count, type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    int64_t chained = counter_finish(counter);
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, &chained, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD));
    return chained;
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    char *sent = test_alloc(2 * SIZE), *received = test_alloc(2 * SIZE);
    pattern_fill(sent, SIZE, 1);

    test_case("dense data");
    CHECK_EQ(chained_in_message(sent, SIZE, MPI_BYTE, received), strtol(argv[1], NULL, 10));
    if (rank_in(MPI_COMM_WORLD) == 1)
        CHECK_PATTERN(received, SIZE, 1);

    test_case("data with gaps, whose packing may be slower than the wire");
    MPI_Datatype gaps;
    CHECK_OK(MPI_Type_vector(SIZE / 8, 1, 2, MPI_DOUBLE, &gaps));
    CHECK_OK(MPI_Type_commit(&gaps));
    CHECK_EQ(chained_in_message(sent, 1, gaps, received), 0);
    CHECK_OK(MPI_Type_free(&gaps));

    free(sent);
    free(received);
    return MPI_Finalize();
}
