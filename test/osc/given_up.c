// Only the link between two ranks fails. Every other rank's error on a window names that cause,
// since any of them may be the first to end the job.
//
// run: ranks=8 on=shm limit=20
#include "support/limits.h"
#include "support/mpi_check.h"

#define UNCONNECTED 5 // No collective has connected it with rank 0.

static void break_link(void)
{
    rlim_t descriptors = swap_limit(RLIMIT_NOFILE, 3);
    CHECK_CLASS(MPI_Ssend(NULL, 0, MPI_BYTE, UNCONNECTED, 0, MPI_COMM_WORLD), MPIX_ERR_PROC_FAILED);
    swap_limit(RLIMIT_NOFILE, descriptors);
}

int main(void)
{
    MPI_Win win;
    void *base;
    char text[MPI_MAX_ERROR_STRING];
    int code;
    CHECK_OK(MPI_Init(NULL, NULL));
    CHECK_OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    CHECK_OK(MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win));
    CHECK_OK(MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN));
    // Rank 0 learns that all have the window, and no other rank waits for it.
    CHECK_OK(MPI_Reduce(&(int){0}, &(int){0}, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD));
    if (rank_in(MPI_COMM_WORLD) == 0)
        break_link();

    while (!(code = MPI_Win_fence(0, win)))
        continue;
    CHECK_CLASS(code, MPIX_ERR_PROC_FAILED);
    CHECK_OK(MPI_Error_string(code, text, &(int){0}));
    CHECK_CONTAINS(text, "ulimit");

    CHECK_CLASS(MPI_Win_free(&win), MPIX_ERR_PROC_FAILED);
    MPI_Finalize();
    return 0;
}
