// What the shared-memory rows cost with no MPI: two processes move the same data, with no matching,
// no checks and no generality. Where there are several plausible ways, the fastest counts.
#include "rows.h"
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static const struct row rows[] = {
    {"latency-", latency, LARGEST, 2, 4},
    {"exchange-", exchange, LARGEST, 1, 3},
    {"bcast-", latency, LARGEST, 2, 4},
    {"allreduce-", allreduce, LARGEST, 1, 3},
    {"burst-8B", burst, 64, 64, 1},
    {"barrier", exchange_word, 0, 1, 1},
    {"alltoall-1KiB", alltoall, KIB, 1, 3},
    {"vector-128KiB", vector, 0, 2, 3},
    {"halo-3d-x-128KiB", face_x, 0, 2, 3},
    {"halo-3d-y-128KiB", face_y, 0, 2, 3},
    {"pack-indexed-50000", pack_indexed, 0, 1, 1},
    {"write-all-64KiB", write_all, 64 * KIB, 1, 1},
    {"write-all-contiguous", write_all, 8 * MIB, 1, 1},
    {"put-flush-8B", put_flush, 0, 1, 1},
    {"put-flush-4MiB", put_long, 4 * MIB, 1, 1},
    {"get-flush-4MiB", get_long, 4 * MIB, 1, 1},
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
    outgoing = bench_alloc(sizeof(double[130][130][130]));
    incoming = bench_alloc(LARGEST);
    char name[] = "bench-bare-XXXXXX";
    if (queues == MAP_FAILED || (file = mkstemp(name)) < 0 || unlink(name) != 0 ||
        (other = fork()) < 0) {
        perror("bare");
        return 1;
    }
    rank = other == 0;
    other = rank ? getppid() : other;
    prctl(PR_SET_PTRACER, other);
    if (rank == 1)
        prctl(PR_SET_PDEATHSIG, SIGTERM);
    open_queues(queues);
    shared_word = &queues->crossing_word;
    bind_to_own_core();
    run_chosen(rows, sizeof rows / sizeof *rows, argc, argv);
    return rank == 0 && wait(NULL) < 0;
}
