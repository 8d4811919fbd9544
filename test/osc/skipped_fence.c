// A fence fails where another rank has gone on to free the window, also once threads have the locks
// of single endpoints.
//
// run: ranks=2 on=shm mpirun="--with-ft"
#include "support/mpi_check.h"
#include <pthread.h>

static void *call_mpi(void *unused)
{
    rank_in(MPI_COMM_WORLD);
    return unused;
}

int main(void)
{
    pthread_t thread;
    CHECK_OK(MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0}));
    CHECK_EQ(pthread_create(&thread, NULL, call_mpi, NULL), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    for (int round = 0; round < 10; round++) {
        MPI_Win win;
        void *base;
        CHECK_OK(MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win));
        CHECK_OK(MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN));
        if (rank_in(MPI_COMM_WORLD) == round % 2)
            CHECK_CLASS(MPI_Win_fence(0, win), MPIX_ERR_PROC_FAILED);
        CHECK_CLASS(MPI_Win_free(&win), MPIX_ERR_PROC_FAILED);
    }
    return MPI_Finalize();
}
