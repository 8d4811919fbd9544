// Room for one small buffered message serves for a send to each rank on the host, though no rank's
// address is known yet.
//
// run: ranks=6 on=shm
#include "pair.h"

int main(void)
{
    static int data[250];
    static char memory[sizeof data + MPI_BSEND_OVERHEAD];
    start_pair(MPI_THREAD_SINGLE);
    CHECK_OK(MPI_Buffer_attach(memory, sizeof memory));
    for (int to = 1; rank == 0 && to < size_of(WORLD); to++) {
        data[0] = to;
        CHECK_OK(MPI_Bsend(data, LENGTH(data), MPI_INT, to, 0, WORLD));
    }
    if (rank > 0) {
        CHECK_OK(MPI_Recv(data, LENGTH(data), MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK_EQ(data[0], rank);
    }
    return MPI_Finalize();
}
