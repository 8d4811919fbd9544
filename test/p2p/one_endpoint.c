// A program that does not ask for threads has one ring to a neighbour, to its very end.
//
// run: ranks=2 on=shm
#include "pair.h"

int main(void)
{
    struct counter rings = counter_start("shm_connections");
    start_pair(MPI_THREAD_SINGLE);
    MPI_Comm comm;
    CHECK_OK(MPI_Comm_dup(WORLD, &comm));
    CHECK_OK(MPI_Barrier(comm));
    CHECK_OK(MPI_Comm_free(&comm));
    CHECK_OK(MPI_Finalize());
    CHECK_EQ(counter_finish(rings), 1);
    return 0;
}
