// soak SECONDS: mixed traffic for that long has no wrong byte, and after its first quarter the
// process takes no more memory, mappings or descriptors. What malloc caches would count as in use.
// The registration cache is made small enough to fill by then, since random layouts never repeat.
//
// build: workload.c
// run: ranks=4 on=shm args=1200 only=soak limit=1500 GLIBC_TUNABLES=glibc.malloc.tcache_count=0
// run: ranks=3 on=ib device=real args=1200 only=soak limit=1500 GLIBC_TUNABLES=glibc.malloc.tcache_count=0 VERBATIM_IB_CACHE_SIZE=16M
// run: ranks=4 on=mixed device=mlx5 args=300 only=soak limit=600 GLIBC_TUNABLES=glibc.malloc.tcache_count=0 VERBATIM_IB_CACHE_SIZE=16M
// run: ranks=3 on=shm,ib device=mlx5 args=10 only=full sanitize=no GLIBC_TUNABLES=glibc.malloc.tcache_count=0
// run: ranks=4 on=tcp args=1200 only=soak limit=1500 GLIBC_TUNABLES=glibc.malloc.tcache_count=0
// run: ranks=3 on=tcp args=10 only=full sanitize=no GLIBC_TUNABLES=glibc.malloc.tcache_count=0
#include "support/growth.h"
#include "workload.h"
#include <dirent.h>

#define KIB 1024
#define LARGEST (256 * KIB)
#define WARMING_CYCLES 100

struct usage {
    int64_t heap, resident, mappings, descriptors;
};

static int64_t lines_in(const char *path)
{
    FILE *file = fopen(path, "r");
    CHECK(file);
    int64_t lines = 0;
    for (int character; (character = getc(file)) != EOF;)
        lines += character == '\n';
    fclose(file);
    return lines;
}

static int64_t entries_in(const char *path)
{
    DIR *folder = opendir(path);
    CHECK(folder);
    int64_t entries = 0;
    while (readdir(folder))
        entries++;
    closedir(folder);
    return entries;
}

static int64_t resident_bytes(void)
{
    FILE *file = fopen("/proc/self/statm", "r");
    long pages;
    CHECK(file && fscanf(file, "%*d %ld", &pages) == 1);
    fclose(file);
    return pages * getpagesize();
}

// Between barriers, so that no round's messages are held.
static struct usage usage_now(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    struct usage usage = {heap_in_use(), resident_bytes(), lines_in("/proc/self/maps"),
                          entries_in("/proc/self/fd")};
    MPI_Barrier(MPI_COMM_WORLD);
    return usage;
}

static int64_t cycle_until(double deadline, int64_t fewest)
{
    int64_t cycles = 0;
    for (int goes_on = 1; goes_on; cycles++) {
        workload_cycle();
        goes_on = MPI_Wtime() < deadline || cycles < fewest;
        MPI_Bcast(&goes_on, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    return cycles;
}

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 2);
    MPI_Init(&argc, &argv);
    workload_open(LARGEST);
    double start = MPI_Wtime(), seconds = atof(argv[1]);
    cycle_until(start + seconds / 4, WARMING_CYCLES);
    struct usage warm = usage_now();
    int64_t cycles = cycle_until(start + seconds, 0);
    struct usage last = usage_now();
    printf("rank %d, %ld cycles: heap %ld to %ld KiB, resident %ld to %ld KiB, %ld to %ld "
           "mappings, %ld to %ld descriptors\n",
           rank_in(MPI_COMM_WORLD), cycles, warm.heap / KIB, last.heap / KIB, warm.resident / KIB,
           last.resident / KIB, warm.mappings, last.mappings, warm.descriptors, last.descriptors);

    // The allowances are for pools that reach a new peak, and for heap that is free.
    CHECK_LE(last.heap, warm.heap + 2 * LARGEST);
    CHECK_LE(last.resident, warm.resident + 16 * LARGEST);
    CHECK_LE(last.mappings, warm.mappings + 16);
    CHECK_LE(last.descriptors, warm.descriptors + 2);
    workload_close();
    MPI_Finalize();
    return 0;
}
