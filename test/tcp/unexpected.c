// A sender that never has to wait, as its receiver keeps the socket empty, still hears that the
// receiver's budget for unexpected messages is spent.
//
// run: ranks=2 on=tcp VERBATIM_P2P_UNEXPECTED_BUDGET=64K socket_buffers=128K
#include "support/mpi_check.h"

// Each side's socket buffer and the sender's own may be on their way, and then as much again.
enum { SIZE = 1000, MOST_KEPT = (64 + 2 * (2 * 128 + 64)) << 10, COUNT = 10 * MOST_KEPT / SIZE };

static void take_in_all(void)
{
    struct counter queue = counter_start("p2p_unexpected_queue");
    int found;
    for (int64_t before = 0; before == 0 || counter_read(queue) != before;) {
        before = counter_read(queue);
        for (double end = MPI_Wtime() + 0.05; MPI_Wtime() < end;)
            CHECK_OK(MPI_Iprobe(0, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE));
    }
    CHECK_LE(counter_finish(queue) * SIZE, MOST_KEPT);
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    int rank = rank_in(MPI_COMM_WORLD), message[SIZE / sizeof(int)] = {0};
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == 1)
        take_in_all();
    for (int at = 0; at < COUNT; at++) {
        message[0] = rank == 0 ? at : -1;
        CHECK_OK(rank == 0
                     ? MPI_Send(message, SIZE, MPI_BYTE, 1, 0, MPI_COMM_WORLD)
                     : MPI_Recv(message, SIZE, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        CHECK_EQ(message[0], at);
    }
    return MPI_Finalize();
}
