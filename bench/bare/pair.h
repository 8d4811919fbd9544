// What the two programs without MPI share: the rows that are alike on any link, and their timing.
#pragma once

#include "../pattern.h"
#include <time.h>

#define KIB 1024L
#define MIB (1024 * KIB)

struct row {
    const char *name;
    void (*round)(long argument);
    long argument, operations;
    void (*other_way)(long argument);
};

static int rank;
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

// As bench/harness.h does: the best of five batches of at least 5 ms. In microseconds for a round.
static double measure(void (*round)(long), long argument)
{
    long rounds = 1;
    time_rounds(round, argument, rounds);
    while (time_rounds(round, argument, rounds) < 5000000)
        rounds *= 2;
    uint64_t best = UINT64_MAX;
    for (int batch = 0; batch < 5; batch++) {
        uint64_t time = time_rounds(round, argument, rounds);
        best = time < best ? time : best;
    }
    return (double)best / 1e3 / (double)rounds;
}

static void run(const struct row *row)
{
    double first = measure(row->round, row->argument);
    double second = row->other_way ? measure(row->other_way, row->argument) : first;
    if (rank == 0)
        printf("%-24s %12.4f us\n", row->name,
               (first < second ? first : second) / (double)row->operations);
}

static void run_chosen(const struct row *rows, size_t count, int argc, char **argv)
{
    for (size_t at = 0; at < count; at++)
        if (bench_is_chosen(rows[at].name, argc, argv))
            run(&rows[at]);
}
