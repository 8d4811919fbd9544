// A rank's queue pairs and pinned memory follow the peers it talks to, within the manual's bound.
//
// run: ranks=12 on=ib device=strict datagrams=no
// run: ranks=12 on=ib device=real only=full datagrams=no
// run: ranks=64 on=ib device=mlx5 only=full limit=300 datagrams=no
#include "support/mpi_check.h"

#define KIB 1024
#define FIXED_BYTES (3200 * KIB)
#define BYTES_PER_PEER_WITHOUT_SRQ (179 * KIB)

static void check_bounds(int peers)
{
    CHECK_EQ(counter_level("ib_queue_pairs"), peers);
    CHECK_LE(counter_level("ib_pinned_bytes"),
             FIXED_BYTES + (test_device_is_basic() ? peers * BYTES_PER_PEER_WITHOUT_SRQ : 0));
}

static void shift(int distance)
{
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    int from = (rank + size - distance) % size, received;
    CHECK_OK(MPI_Sendrecv(&rank, 1, MPI_INT, (rank + distance) % size, 0, &received, 1, MPI_INT,
                          from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    CHECK_EQ(received, from);
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    int size = size_of(MPI_COMM_WORLD);
    test_case("a ring");
    shift(1);
    check_bounds(2);
    // Nobody goes on, and connects to others, until all have counted.
    for (int step = 0; step < size; step++)
        shift(1);
    test_case("all to all");
    for (int distance = 2; distance < size; distance++)
        shift(distance);
    check_bounds(size - 1);
    CHECK_OK(MPI_Finalize());
    return 0;
}
