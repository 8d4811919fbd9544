// The rings that further endpoints had to a job that has ended go back to the budget.
//
// run: ranks=1 on=shm VERBATIM_P2P_ENDPOINTS=16 VERBATIM_SHM_RING_BUDGET=192K
#include "support/mpi_check.h"

static void talk(MPI_Comm across)
{
    MPI_Comm copy;
    int theirs = 0;
    CHECK_OK(MPI_Comm_dup(across, &copy));
    CHECK_OK(MPI_Sendrecv(&(int){7}, 1, MPI_INT, 0, 0, &theirs, 1, MPI_INT, 0, 0, copy,
                          MPI_STATUS_IGNORE));
    CHECK_EQ(theirs, 7);
    CHECK_OK(MPI_Comm_disconnect(&copy));
    CHECK_OK(MPI_Comm_disconnect(&across));
}

int main(int argc, char **argv)
{
    MPI_Comm across;
    CHECK_OK(MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0}));
    CHECK_OK(MPI_Comm_get_parent(&across));
    if (across != MPI_COMM_NULL) {
        talk(across);
        return MPI_Finalize();
    }
    // Two rings are left for further endpoints, and the news of a job's end may take a while.
    int64_t further = 0;
    for (int job = 0; job < 200 && further < 6; job++) {
        struct counter rings = counter_start("shm_connections");
        CHECK_OK(MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &across,
                                MPI_ERRCODES_IGNORE));
        talk(across);
        further += counter_finish(rings) - 1;
    }
    CHECK(further >= 6);
    return MPI_Finalize();
}
