// Shows whether data between two ranks crosses the network. For each way of moving it, rank 0
// prints the bytes that its host's interfaces carried, as a share of those moved. Shared memory,
// cross-memory attach and RDMA all pass those counters by.
#include "../pattern.h"
#include <mpi.h>

#define LARGE (4 << 20)
#define SMALL 512
#define COUNT 256

static int rank;
static char *buffer;

// Received and sent, on all interfaces but the loopback.
static double carried(void)
{
    FILE *file = fopen("/proc/net/dev", "r");
    double sum = 0;
    for (char line[512]; file && fgets(line, sizeof line, file);) {
        char *field = strchr(line, ':');
        if (!field++ || strstr(line, " lo:"))
            continue;
        for (int column = 0; column <= 8; column++) {
            double figure = strtod(field, &field);
            sum += column % 8 == 0 ? figure : 0;
        }
    }
    if (file)
        fclose(file);
    return sum;
}

static void report(const char *way, double before, double bytes)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("%s: %.3f crossed\n", way, (carried() - before) / bytes);
    fflush(stdout);
}

// Rank 0 begins, so that nothing arrives before it has read the counters.
static void ping_pong(const char *way, int count, int bytes)
{
    double before = carried();
    for (int turn = 0; turn < count; turn++) {
        if (turn % 2 == rank)
            MPI_Send(buffer, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(buffer, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    report(way, before, (double)count * bytes);
}

static void put_and_get(void)
{
    MPI_Win win;
    void *memory;
    MPI_Win_allocate(LARGE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win);
    double before = carried();
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
        MPI_Put(buffer, LARGE, MPI_BYTE, 1, 0, LARGE, MPI_BYTE, win);
        MPI_Win_flush(1, win);
        MPI_Get(buffer, LARGE, MPI_BYTE, 1, 0, LARGE, MPI_BYTE, win);
        MPI_Win_unlock(1, win);
    }
    report("puts and gets", before, 2.0 * LARGE);
    MPI_Win_free(&win);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    buffer = bench_alloc(LARGE);
    ping_pong("small messages", COUNT, SMALL);
    ping_pong("large messages", 2, LARGE);
    put_and_get();
    return MPI_Finalize();
}
