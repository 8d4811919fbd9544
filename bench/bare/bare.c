// What the shared-memory rows cost with no MPI: two processes move the same data, with no matching,
// no checks and no generality. Where there are two plausible ways, both are tried and the faster is
// printed. `cache-line` is the time for one line to cross between the cores.
#include "rows.h"
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static const struct row rows[] = {
    {"cache-line", word_ping_pong, 0, 2, 1},
    {"latency-8B", word_ping_pong, 0, 2, 1},
    {"latency-1KiB", ping_pong, KIB, 2, 1},
    {"latency-64KiB", ping_pong, 64 * KIB, 2, 1},
    {"latency-4MiB", ping_pong, 4 * MIB, 2, 1},
    {"burst-8B", burst, 64, 64, 1},
    {"barrier", exchange_word, 0, 1, 1},
    {"allreduce-8B", exchange_word, 0, 1, 1},
    {"allreduce-1MiB", allreduce, MIB, 1, 1},
    {"bcast-64KiB", ping_pong, 64 * KIB, 2, 1},
    {"alltoall-1KiB", alltoall, KIB, 1, 1},
    {"vector-128KiB", vector, 128 * KIB, 2, 1},
    {"put-flush-8B", put_flush, 0, 1, 1},
    {"fetch-add", fetch_add, 0, 1, 1},
    {"accumulate-64KiB", accumulate, 64 * KIB, 1, 1},
};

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
    run_chosen(rows, sizeof rows / sizeof *rows, argc, argv);
    return rank == 0 && wait(NULL) < 0;
}
