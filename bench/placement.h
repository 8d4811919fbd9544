// How far apart two processes' cores are, as the time in which a cache line crosses between them. A
// virtual machine's cores move while it runs, so each batch is labelled with that.
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>

#define BENCH_TRIPS 100

static inline double bench_microseconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec * 1e-3;
}

// For ranks 0 and 1 together, with a shared word that starts as 0. In microseconds.
static inline double bench_crossing(_Atomic uint64_t *word, int rank)
{
    static uint64_t turn;
    double best = 0;
    for (int attempt = 0; attempt < 5; attempt++) {
        double start = bench_microseconds();
        for (int trip = 0; trip < BENCH_TRIPS; trip++, turn += 2) {
            while (atomic_load_explicit(word, memory_order_acquire) != turn + rank)
                continue;
            atomic_store_explicit(word, turn + rank + 1, memory_order_release);
        }
        double taken = bench_microseconds() - start;
        best = !best || taken < best ? taken : best;
    }
    return best / (2 * BENCH_TRIPS);
}

static inline void bench_print_batch(const char *row, double microseconds, double before,
                                     double after)
{
    printf("%-24s %12.4f us between crossings of %.4f and %.4f\n", row, microseconds, before,
           after);
}
