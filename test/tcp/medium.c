// A message of up to twice the eager limit leaves at once, but its send waits for the receive and
// can be cancelled.
//
// run: ranks=2 on=tcp
// run: ranks=2 on=tcp socket_buffers=4K
#include "support/mpi_check.h"
#include "support/random.h"
#include "support/settings.h"

static void check_size(int size, int rank)
{
    test_case("%d bytes", size);
    char *data = test_alloc(size);
    MPI_Request requests[2];
    MPI_Status status;
    int flag;
    if (rank == 0) {
        pattern_fill(data, size, size);
        for (int tag = 0; tag < 2; tag++)
            CHECK_OK(MPI_Isend(data, size, MPI_BYTE, 1, tag, MPI_COMM_WORLD, &requests[tag]));
        CHECK_OK(MPI_Cancel(&requests[1]));
        CHECK_OK(MPI_Wait(&requests[1], &status));
        CHECK_OK(MPI_Test_cancelled(&status, &flag));
        CHECK(flag);
        CHECK_OK(MPI_Test(&requests[0], &flag, MPI_STATUS_IGNORE));
        CHECK(!flag);
    }
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == 0) {
        CHECK_OK(MPI_Wait(&requests[0], MPI_STATUS_IGNORE));
    } else {
        CHECK_OK(MPI_Iprobe(0, 1, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE));
        CHECK(!flag);
        CHECK_OK(MPI_Irecv(data, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[0]));
        CHECK_PATTERN(data, size, size); // It was here already.
        CHECK_OK(MPI_Wait(&requests[0], MPI_STATUS_IGNORE));
    }
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    free(data);
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    int limit = (int)setting_read("p2p_tcp_eager_limit");
    check_size(limit + 1, rank_in(MPI_COMM_WORLD));
    check_size(2 * limit, rank_in(MPI_COMM_WORLD));
    return MPI_Finalize();
}
