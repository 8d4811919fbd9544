// What the shared-memory rows cost with no MPI: two processes move the same data, with no matching,
// no checks and no generality. Where there are two plausible ways, both are tried and the faster is
// printed. `cache-line` is the time for one line to cross between the cores.
#include "rows.h"
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

static const struct row {
    const char *name;
    void (*round)(long argument);
    long argument, operations;
    void (*other_way)(long argument);
} rows[] = {
    {"cache-line", word_ping_pong, 0, 2, NULL},
    {"latency-8B", word_ping_pong, 0, 2, NULL},
    {"latency-1KiB", by_ring, KIB, 2, NULL},
    {"latency-64KiB", by_ring, 64 * KIB, 2, by_cma},
    {"latency-4MiB", by_ring, 4 * MIB, 2, by_cma},
    {"burst-8B", burst, 64, 64, NULL},
    {"barrier", exchange_word, 0, 1, NULL},
    {"allreduce-8B", exchange_word, 0, 1, NULL},
    {"allreduce-1MiB", allreduce, MIB, 1, NULL},
    {"bcast-64KiB", by_ring, 64 * KIB, 2, NULL},
    {"alltoall-1KiB", alltoall, KIB, 1, NULL},
    {"vector-128KiB", vector, 128 * KIB, 2, NULL},
    {"put-flush-8B", put_flush, 0, 1, NULL},
    {"fetch-add", fetch_add, 0, 1, NULL},
    {"accumulate-64KiB", accumulate, 64 * KIB, 1, NULL},
};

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

static void bind_to_own_core(void)
{
    cpu_set_t allowed, own;
    sched_getaffinity(0, sizeof allowed, &allowed);
    CPU_ZERO(&own);
    for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && seen++ == rank)
            CPU_SET(cpu, &own);
    if (sched_setaffinity(0, sizeof own, &own) != 0) {
        fprintf(stderr, "bare: needs two processors\n");
        kill(other, SIGTERM);
        exit(1);
    }
}

int main(int argc, char **argv)
{
    struct queue *queues =
        mmap(NULL, 2 * sizeof *queues, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    outgoing = bench_alloc(4 * MIB);
    incoming = bench_alloc(4 * MIB);
    if (queues == MAP_FAILED || (other = fork()) < 0) {
        perror("bare");
        return 1;
    }
    rank = other == 0;
    other = rank ? getppid() : other;
    prctl(PR_SET_PTRACER, other);
    out = &queues[rank];
    in = &queues[!rank];
    bind_to_own_core();
    for (size_t at = 0; at < sizeof rows / sizeof *rows; at++)
        if (bench_is_chosen(rows[at].name, argc, argv))
            run(&rows[at]);
    return rank == 0 && wait(NULL) < 0;
}
