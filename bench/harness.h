// What the benchmark programs share. They are plain MPI, so that any implementation runs them.
//
// A program lists its rows and calls bench_main(). Given names or prefixes of rows, it runs those;
// otherwise all. Rank 0 prints one line for each: NAME MICROSECONDS, and a bandwidth where the row
// moves bytes. Senders write every message and receivers check it, within the time.
#pragma once

#include "pattern.h"
#include "pending.h"
#include <mpi.h>

struct row {
    const char *name;
    void (*run)(long rounds, long argument); // On every rank. Its first call may set things up.
    long argument;
    double operations; // In one round: 2 for a ping-pong. 0 stands for 1.
    long bytes;        // In one operation, if a bandwidth is to be shown.
};

#define BENCH_BATCHES 5

static int bench_rank, bench_size;
static double bench_counted; // Seconds, set by a row of which only a part counts.

static inline void bench_check(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "rank %d: wrong data in %s\n", bench_rank, what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

// The slowest rank's time, on every rank.
static inline double bench_time(const struct row *row, long rounds)
{
    MPI_Barrier(MPI_COMM_WORLD);
    bench_counted = 0;
    double start = MPI_Wtime();
    row->run(rounds, row->argument);
    double seconds = bench_counted ? bench_counted : MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

// Finds how many rounds fill a batch, which also warms up, and keeps the best batch.
static inline void bench_measure(const struct row *row, double batch_seconds)
{
    long rounds = 1;
    bench_time(row, rounds);
    while (bench_time(row, rounds) < batch_seconds)
        rounds *= 2;
    double best = bench_time(row, rounds);
    for (int batch = 1; batch < BENCH_BATCHES; batch++) {
        double seconds = bench_time(row, rounds);
        best = seconds < best ? seconds : best;
    }
    double microseconds = best * 1e6 / (double)rounds / (row->operations ? row->operations : 1);
    if (bench_rank != 0)
        return;
    printf("%-24s %12.4f us", row->name, microseconds);
    if (row->bytes)
        printf(" %10.1f MB/s", (double)row->bytes / microseconds);
    printf("\n");
    fflush(stdout);
}

// BENCH_SECONDS sets a batch's length, and BENCH_THREADS asks for MPI_THREAD_MULTIPLE. `finish`,
// which may be NULL, runs before MPI_Finalize.
static inline int bench_main(int argc, char **argv, const struct row *rows, size_t row_count,
                             void (*finish)(void))
{
    int level = getenv("BENCH_THREADS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    MPI_Init_thread(&argc, &argv, level, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &bench_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &bench_size);
    if (bench_size < 2) {
        fprintf(stderr, "%s needs at least 2 ranks: start it with mpirun -n 2.\n", argv[0]);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    const char *seconds = getenv("BENCH_SECONDS");
    bench_post_pending();
    for (size_t at = 0; at < row_count; at++)
        if (bench_is_chosen(rows[at].name, argc, argv))
            bench_measure(&rows[at], seconds ? strtod(seconds, NULL) : 0.005);
    bench_complete_pending();
    if (finish)
        finish();
    return MPI_Finalize();
}
