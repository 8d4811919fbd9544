// Ways to make a job slow, for `mpirun --stats` to find.
//
//     mpirun -n 4 --stats ./slow late     one rank computes for longer than the others
//     mpirun -n 4 --stats ./slow turns    the ranks take turns at that
//     mpirun -n 2 --stats ./slow bulk     large messages (it matters on a slow link)
//     mpirun -n 4 --stats ./slow flood    messages arrive long before their receives
//     mpirun -n 2 --stats ./slow fresh    each message has a new buffer (it matters over verbs)
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int rank, size;

static void late(int takes_turns)
{
    for (int step = 0; step < 12; step++) {
        usleep(rank == (takes_turns ? step % size : size / 2) ? 50000 : 5000);
        double residual = step;
        MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    }
}

static void bulk(void)
{
    static char buffer[2 << 20];
    for (int step = 0; step < 4; step++) {
        if (rank == 0)
            MPI_Send(buffer, sizeof buffer, MPI_BYTE, size - 1, 0, MPI_COMM_WORLD);
        else if (rank == size - 1)
            MPI_Recv(buffer, sizeof buffer, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static void flood(void)
{
    enum { MESSAGES = 2000 };
    double value = rank;
    for (int tag = 0; rank != 0 && tag < MESSAGES; tag++)
        MPI_Send(&value, 1, MPI_DOUBLE, 0, tag, MPI_COMM_WORLD);
    for (int tag = MESSAGES - 1; rank == 0 && tag >= 0; tag--)
        for (int sender = 1; sender < size; sender++)
            MPI_Recv(&value, 1, MPI_DOUBLE, sender, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

// As malloc and free do with large blocks.
static void fresh(void)
{
    enum { BYTES = 128 << 10 }; // Too large to be copied.
    for (int step = 0; step < 120; step++) {
        char *buffer =
            mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (rank == 0)
            MPI_Send(buffer, BYTES, MPI_BYTE, size - 1, 0, MPI_COMM_WORLD);
        else if (rank == size - 1)
            MPI_Recv(buffer, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        munmap(buffer, BYTES);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const char *way = argc == 2 && size > 1 ? argv[1] : "";
    if (strcmp(way, "late") == 0) {
        late(0);
    } else if (strcmp(way, "turns") == 0) {
        late(1);
    } else if (strcmp(way, "bulk") == 0) {
        bulk();
    } else if (strcmp(way, "flood") == 0) {
        flood();
    } else if (strcmp(way, "fresh") == 0) {
        fresh();
    } else {
        fprintf(stderr, "usage: mpirun -n 2 (or more) --stats slow late|turns|bulk|flood|fresh\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    MPI_Finalize();
    return 0;
}
