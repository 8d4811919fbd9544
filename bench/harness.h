// What the benchmark programs share. They are plain MPI, so that any implementation runs them.
//
// A program lists its rows and calls bench_main(). Given names or prefixes of rows, it runs those;
// otherwise all. Rank 0 prints one line for each: NAME MICROSECONDS, and a bandwidth where the row
// moves bytes. Senders write every message and receivers check it, within the time.
//
// With BENCH_PLACEMENT, for two ranks on one host with a core each, it prints a line for each
// batch.
#pragma once

#include "pattern.h"
#include "pending.h"
#include "placement.h"
#include <fcntl.h>
#include <mpi.h>
#include <sys/mman.h>
#include <unistd.h>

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
static _Atomic uint64_t *bench_shared_word;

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

// Not a window, since having one changes how some libraries make progress.
static inline void bench_share_word(void)
{
    char name[32];
    snprintf(name, sizeof name, "/bench-%d", (int)getpid());
    MPI_Bcast(name, sizeof name, MPI_CHAR, 0, MPI_COMM_WORLD);
    int fd = shm_open(name, O_CREAT | O_RDWR, 0600);
    bench_check(fd >= 0 && ftruncate(fd, sizeof(uint64_t)) == 0, "making shared memory");
    bench_shared_word = mmap(NULL, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    bench_check(bench_shared_word != MAP_FAILED, "mapping shared memory");
    close(fd);
    MPI_Barrier(MPI_COMM_WORLD);
    shm_unlink(name);
}

static inline double bench_batch(const struct row *row, long rounds)
{
    return bench_time(row, rounds) * 1e6 / (double)rounds / (row->operations ? row->operations : 1);
}

static inline void bench_print_batches(const struct row *row, long rounds)
{
    double before = bench_crossing(bench_shared_word, bench_rank);
    for (int batch = 0; batch < BENCH_BATCHES; batch++) {
        double microseconds = bench_batch(row, rounds);
        double after = bench_crossing(bench_shared_word, bench_rank);
        if (bench_rank == 0)
            bench_print_batch(row->name, microseconds, before, after);
        before = after;
    }
}

static inline void bench_print_best(const struct row *row, long rounds)
{
    double best = bench_batch(row, rounds);
    for (int batch = 1; batch < BENCH_BATCHES; batch++) {
        double microseconds = bench_batch(row, rounds);
        best = microseconds < best ? microseconds : best;
    }
    if (bench_rank != 0)
        return;
    printf("%-24s %12.4f us", row->name, best);
    if (row->bytes)
        printf(" %10.1f MB/s", (double)row->bytes / best);
    printf("\n");
}

// Finding how many rounds fill a batch also warms up.
static inline void bench_measure(const struct row *row, double batch_seconds)
{
    long rounds = 1;
    bench_time(row, rounds);
    while (bench_time(row, rounds) < batch_seconds)
        rounds *= 2;
    (bench_shared_word ? bench_print_batches : bench_print_best)(row, rounds);
    fflush(stdout);
}

static inline bool bench_is_listed(const char *name, const struct row *rows, size_t row_count)
{
    for (size_t at = 0; at < row_count; at++)
        if (strcmp(rows[at].name, name) == 0)
            return true;
    return false;
}

static inline void bench_measure_chosen(int argc, char **argv, const struct row *rows,
                                        size_t row_count, double batch_seconds)
{
    for (const struct row *row = rows; row < rows + row_count; row++) {
        bool is_family = bench_is_family(row->name);
        if (!is_family && bench_is_chosen(row->name, argc, argv))
            bench_measure(row, batch_seconds);
        for (int at = 1; is_family && at < argc; at++) {
            struct row sized = *row;
            sized.name = argv[at];
            sized.argument = bench_size_in(argv[at], row->name, row->argument);
            if (sized.argument && !bench_is_listed(argv[at], rows, row_count))
                bench_measure(&sized, batch_seconds);
        }
    }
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
    if (getenv("BENCH_PLACEMENT") && bench_size == 2)
        bench_share_word();
    bench_post_pending();
    bench_measure_chosen(argc, argv, rows, row_count, seconds ? strtod(seconds, NULL) : 0.005);
    bench_complete_pending();
    if (finish)
        finish();
    return MPI_Finalize();
}
