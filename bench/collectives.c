// Collectives over all ranks. Run allreduce-8B with more ranks than processors too.
#include "harness.h"

#define LARGEST (16 * MIB)

static uint64_t *outgoing, *incoming;
static uint64_t serial; // Makes each round's data unlike the last.

static void make_buffers(void)
{
    if (outgoing)
        return;
    outgoing = bench_alloc(LARGEST + bench_size * KIB);
    incoming = bench_alloc(LARGEST + bench_size * KIB);
}

static void barrier(long rounds, long unused)
{
    (void)unused;
    for (long round = 0; round < rounds; round++)
        MPI_Barrier(MPI_COMM_WORLD);
}

static void allreduce(long rounds, long bytes)
{
    make_buffers();
    double *own = (double *)outgoing, *sums = (double *)incoming;
    int count = (int)(bytes / 8);
    for (long round = 0; round < rounds; round++) {
        double base = (double)++serial, sum = bench_size * (base + (bench_size - 1) / 2.0);
        for (int at = 0; at < count; at++)
            own[at] = base + bench_rank;
        MPI_Allreduce(own, sums, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        uint64_t bits, difference = 0;
        memcpy(&bits, &sum, sizeof bits);
        for (int at = 0; at < count; at++) {
            uint64_t found;
            memcpy(&found, &sums[at], sizeof found);
            difference |= found ^ bits;
        }
        bench_check(difference == 0, "an allreduce");
    }
}

// The root moves on in each round, so that it cannot run ahead of the others.
static void bcast(long rounds, long bytes)
{
    make_buffers();
    for (long round = 0; round < rounds; round++) {
        int root = (int)(++serial % bench_size);
        if (root == bench_rank)
            bench_write(incoming, bytes, serial);
        MPI_Bcast(incoming, (int)bytes, MPI_BYTE, root, MPI_COMM_WORLD);
        if (root != bench_rank)
            bench_check(bench_holds(incoming, bytes, serial), "a broadcast");
    }
}

static void alltoall(long rounds, long bytes)
{
    make_buffers();
    long words = bytes / 8;
    for (long round = 0; round < rounds; round++, serial += 2L * bench_size) {
        for (int to = 0; to < bench_size; to++)
            bench_write(outgoing + to * words, bytes, serial + bench_rank - to);
        MPI_Alltoall(outgoing, (int)bytes, MPI_BYTE, incoming, (int)bytes, MPI_BYTE,
                     MPI_COMM_WORLD);
        for (int from = 0; from < bench_size; from++)
            bench_check(bench_holds(incoming + from * words, bytes, serial + from - bench_rank),
                        "an alltoall");
    }
}

int main(int argc, char **argv)
{
    static const struct row rows[] = {
        {"barrier", barrier, 0, 1, 0},
        {"allreduce-8B", allreduce, 8, 1, 0},
        {"allreduce-1MiB", allreduce, MIB, 1, 0},
        {"allreduce-", allreduce, LARGEST, 1, 0},
        {"bcast-64KiB", bcast, 64 * KIB, 1, 0},
        {"bcast-", bcast, LARGEST, 1, 0},
        {"alltoall-1KiB", alltoall, KIB, 1, 0},
    };
    return bench_main(argc, argv, rows, sizeof rows / sizeof rows[0], NULL);
}
