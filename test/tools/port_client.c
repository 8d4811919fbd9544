// Rank 1 connects to rank 0's port, and rank 0 accepts once the file "go" exists.
#include "support/mpi_check.h"

int main(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    CHECK_OK(MPI_Init(NULL, NULL));
    CHECK_OK(MPI_Open_port(MPI_INFO_NULL, port));
    CHECK_OK(MPI_Bcast(port, sizeof port, MPI_CHAR, 0, MPI_COMM_WORLD));
    puts("ready");
    if (rank_in(MPI_COMM_WORLD) == 1) {
        CHECK_OK(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter));
    } else {
        while (access("go", F_OK) != 0)
            usleep(10000);
        CHECK_OK(MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter));
    }
    CHECK_OK(MPI_Comm_disconnect(&inter));
    return MPI_Finalize();
}
