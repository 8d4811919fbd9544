// Prints whether a large message went by cross-memory attach.
#include "support/mpi_check.h"

int main(void)
{
    enum { SIZE = 8 << 20 };
    static char bytes[SIZE];
    MPI_Init(NULL, NULL);
    struct counter attached = counter_start("shm_cma_bytes");
    MPI_Sendrecv_replace(bytes, SIZE, MPI_BYTE, 1 - rank_in(MPI_COMM_WORLD), 0, MPI_ANY_SOURCE, 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    puts(counter_finish(attached) ? "attached" : "copied");
    return MPI_Finalize();
}
