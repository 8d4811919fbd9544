// Ranks die within their threads' accumulates, one of a single element and one of an array. The
// survivors' accumulates of both kinds go on.
//
// run: ranks=4 on=shm mpirun="--with-ft" sanitize=no
#include "support/mpi_check.h"
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

static MPI_Win win;
static int rank;

static void die(int signal)
{
    (void)signal;
    raise(SIGKILL);
}

static void *accumulate(void *operand)
{
    for (int count = 1; count <= 2; count++)
        CHECK_OK(MPI_Accumulate(operand, count, MPI_INT, 0, 0, count, MPI_INT, MPI_SUM, win));
    return NULL;
}

int main(void)
{
    int level, *sums, ones[] = {1, 1};
    pthread_t thread;
    MPI_Comm survivors;
    CHECK_OK(MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level));
    rank = rank_in(MPI_COMM_WORLD);
    CHECK_OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, rank / 2, 0, &survivors));
    CHECK_OK(
        MPI_Win_allocate(sizeof ones, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &sums, &win));
    CHECK_OK(MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN));
    CHECK_OK(MPI_Win_lock_all(MPI_MODE_NOCHECK, win));
    CHECK_EQ(pthread_create(&thread, NULL, accumulate, ones), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank >= 2) {
        signal(SIGSEGV, die);
        int count = rank - 1,
            *unreadable = mmap(NULL, sizeof ones, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (rank == 3)
            MPI_Recv(NULL, 0, MPI_INT, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Accumulate(unreadable, count, MPI_INT, 0, 0, count, MPI_INT, MPI_SUM, win);
        CHECK(false);
    }
    for (int dead = 2; dead < 4; dead++)
        CHECK_CLASS(MPI_Recv(NULL, 0, MPI_INT, dead, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                    MPIX_ERR_PROC_FAILED);
    accumulate(ones);
    CHECK_OK(MPI_Barrier(survivors));
    CHECK_OK(MPI_Win_sync(win));
    CHECK(rank != 0 || (sums[0] == 12 && sums[1] == 6));
    CHECK_CLASS(MPI_Win_free(&win), MPIX_ERR_PROC_FAILED);
    CHECK_OK(MPI_Comm_free(&survivors));
    return MPI_Finalize();
}
