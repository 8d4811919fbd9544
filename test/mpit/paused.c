// For stats.sh: MPI_Pcontrol leaves all out of the statistics but two messages of 100 bytes.
#include "support/mpi_check.h"
#include <unistd.h>

static char bytes[1 << 20];
static int rank;

static void pass(int size)
{
    if (rank == 0)
        MPI_Send(bytes, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(bytes, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void left_out(void)
{
    MPI_Request requests[8];
    for (size_t at = 0; at < LENGTH(requests); at++)
        MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &requests[at]);
    for (size_t at = 0; at < LENGTH(requests); at++)
        MPI_Cancel(&requests[at]);
    MPI_Waitall(LENGTH(requests), requests, MPI_STATUSES_IGNORE);
    pass(sizeof bytes);
    usleep(100000);
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Pcontrol(0);
    rank = rank_in(MPI_COMM_WORLD);
    for (int round = 0; round < 2; round++) {
        left_out();
        MPI_Pcontrol(1);
        MPI_Pcontrol(1);
        pass(100);
        MPI_Pcontrol(0);
    }
    left_out();
    MPI_Finalize();
    return 0;
}
