// How much of a 4 MiB transfer is left for MPI_Wait once both ranks have computed for 10 ms, with
// no MPI call. Prints the median, over some rounds, of the slower rank's wait.
#include "pattern.h"
#include "pending.h"
#include <mpi.h>
#include <time.h>

#define BYTES (4L << 20)
#define ROUNDS 11
#define WORK_SECONDS 0.01

static uint64_t *words;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static double wait_after_work(int rank, int round)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0)
        bench_write(words, BYTES, round);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        MPI_Isend(words, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
    else if (rank == 1)
        MPI_Irecv(words, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
    for (double start = now(); now() - start < WORK_SECONDS;)
        continue;
    double start = now();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    double seconds = now() - start;
    if (rank == 1 && !bench_holds(words, BYTES, round)) {
        fprintf(stderr, "wrong data\n");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    words = bench_alloc(BYTES);
    double waits[ROUNDS];
    bench_post_pending();
    for (int round = 0; round < ROUNDS; round++)
        waits[round] = wait_after_work(rank, round);
    bench_complete_pending();
    qsort(waits, ROUNDS, sizeof *waits, ascending);
    if (rank == 0)
        printf("%-24s %12.4f us\n", "wait-after-work-4MiB", waits[ROUNDS / 2] * 1e6);
    return MPI_Finalize();
}
