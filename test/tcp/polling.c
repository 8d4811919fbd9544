// A poll makes no more system calls with many silent peers than with few.
//
// run: ranks=24 on=tcp mpirun="--host node1:1,node2:23" sanitize=no
#include "support/mpi_check.h"
#include "support/system_calls.h"

enum { POLLS = 500, FEW = 3 };

static void greet(int peer)
{
    CHECK_OK(MPI_Sendrecv(NULL, 0, MPI_BYTE, peer, 0, NULL, 0, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                          MPI_STATUS_IGNORE));
}

static int calls_with(int peers)
{
    int found;
    for (int peer = 1; peer <= peers; peer++)
        greet(peer);
    system_calls_start();
    for (int poll = 0; poll < POLLS; poll++)
        CHECK_OK(MPI_Iprobe(MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE));
    return system_calls_stop();
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    int rank = rank_in(MPI_COMM_WORLD), peers = size_of(MPI_COMM_WORLD) - 1;
    if (rank == 0) {
        int few = calls_with(FEW), many = calls_with(peers);
        CHECK_GT(few, 0);
        CHECK_LE(many, few + POLLS / 2);
        CHECK_LE(many, 4 * POLLS);
        for (int peer = 1; peer <= peers; peer++)
            CHECK_OK(MPI_Send(NULL, 0, MPI_BYTE, peer, 0, MPI_COMM_WORLD));
    } else {
        for (int round = rank <= FEW ? 0 : 1; round < 2; round++) {
            CHECK_OK(MPI_Probe(0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
            greet(0);
        }
        CHECK_OK(MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    }
    return MPI_Finalize();
}
