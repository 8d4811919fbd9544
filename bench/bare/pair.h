// What the two programs without MPI share: the rows that are alike on any link, and their timing.
#pragma once

#include "../pattern.h"
#include "../placement.h"

#define LARGEST (16 * MIB)
#define MOST_WAYS 4

struct row {
    const char *name;
    void (*round)(long argument);
    long argument, operations;
    int ways; // Each batch tries so many, and counts as its fastest.
};

static int rank, way;
static _Atomic uint64_t *shared_word; // For labelling batches; or NULL.
static uint64_t *outgoing, *incoming;
static uint64_t serial;

// Each program defines these for its link.
static void post(uint64_t word);
static uint64_t await(void);
static void send_bytes(const void *data, long bytes);
static void receive_bytes(void *data, long bytes);
static void check(bool holds);

static inline void barrier(void)
{
    post(0);
    await();
}

static void ping_pong(long bytes)
{
    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender) {
            bench_write(outgoing, bytes, ++serial);
            send_bytes(outgoing, bytes);
        } else {
            receive_bytes(incoming, bytes);
            check(bench_holds(incoming, bytes, ++serial));
        }
    }
}

static void word_ping_pong(long unused)
{
    (void)unused;
    if (rank == 0)
        post(++serial);
    check(await() == ++serial);
    if (rank == 1)
        post(++serial);
}

static void exchange_word(long unused)
{
    (void)unused;
    post(++serial);
    check(await() == serial);
}

static void alltoall(long bytes)
{
    long words = bytes / 8;
    serial += 4;
    for (int to = 0; to < 2; to++)
        bench_write(outgoing + to * words, bytes, serial + rank - to);
    send_bytes(outgoing + !rank * words, bytes);
    memcpy(incoming + rank * words, outgoing + rank * words, bytes);
    receive_bytes(incoming + !rank * words, bytes);
    for (int from = 0; from < 2; from++)
        check(bench_holds(incoming + from * words, bytes, serial + from - rank));
}

// In nanoseconds, the same on both ranks.
static uint64_t time_rounds(void (*round)(long), long argument, long rounds)
{
    struct timespec start, end;
    barrier();
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long at = 0; at < rounds; at++)
        round(argument);
    clock_gettime(CLOCK_MONOTONIC, &end);
    uint64_t own = (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec;
    post(own);
    uint64_t theirs = await();
    return own > theirs ? own : theirs;
}

// As bench/harness.h does, for batches of at least 5 ms.
static long rounds_for(void (*round)(long), long argument)
{
    long rounds = 1;
    time_rounds(round, argument, rounds);
    while (time_rounds(round, argument, rounds) < 5000000)
        rounds *= 2;
    return rounds;
}

static void run(const struct row *row)
{
    long rounds[MOST_WAYS];
    for (way = 0; way < row->ways; way++)
        rounds[way] = rounds_for(row->round, row->argument);
    double best = 0, before = shared_word ? bench_crossing(shared_word, rank) : 0;
    for (int batch = 0; batch < 5; batch++) {
        double microseconds = 0;
        for (way = 0; way < row->ways; way++) {
            time_rounds(row->round, row->argument, row->ways > 1 ? rounds[way] / 4 + 1 : 0);
            double own = (double)time_rounds(row->round, row->argument, rounds[way]) / 1e3 /
                         (double)(rounds[way] * row->operations);
            microseconds = way == 0 || own < microseconds ? own : microseconds;
        }
        double after = shared_word ? bench_crossing(shared_word, rank) : 0;
        if (rank == 0 && shared_word)
            bench_print_batch(row->name, microseconds, before, after);
        best = !best || microseconds < best ? microseconds : best;
        before = after;
    }
    if (rank == 0 && !shared_word)
        printf("%-24s %12.4f us\n", row->name, best);
}

static void run_chosen(const struct row *rows, size_t count, int argc, char **argv)
{
    for (const struct row *row = rows; row < rows + count; row++) {
        bool is_family = bench_is_family(row->name);
        if (!is_family && bench_is_chosen(row->name, argc, argv))
            run(row);
        for (int at = 1; is_family && at < argc; at++) {
            struct row sized = *row;
            sized.name = argv[at];
            if ((sized.argument = bench_size_in(argv[at], row->name, row->argument)))
                run(&sized);
        }
    }
}
