// On a rank that uses one peer, a window takes the same heap over all ranks as over 16, on hosts of
// 8 ranks. Nor does making it allocate anything by rank, or any of its calls give a rank many
// peers. footprint.sh runs it.
#include "support/growth.h"
#include "support/settings.h"

#define WINDOWS 3
#define FEW 16

// By which the allocator's rounding differs.
#define SLACK 64

static _Thread_local size_t largest_allocation;

// NOLINTBEGIN(*-reserved-identifier,cert-dcl*,readability-inconsistent-*)
void *__libc_malloc(size_t size), *__libc_calloc(size_t count, size_t size);

void *malloc(size_t size)
{
    largest_allocation = size > largest_allocation ? size : largest_allocation;
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    largest_allocation = count * size > largest_allocation ? count * size : largest_allocation;
    return __libc_calloc(count, size);
}
// NOLINTEND(*-reserved-identifier,cert-dcl*,readability-inconsistent-*)

static void put_to(int target, int64_t value, MPI_Win win)
{
    CHECK_OK(MPI_Accumulate(&value, 8, MPI_BYTE, target, 0, 8, MPI_BYTE, MPI_REPLACE, win));
}

// Each rank puts to one on another host, under each kind of lock and under a fence. Under --with-ft
// that one also records its MPI_Win_lock_all.
static void use(MPI_Comm comm, MPI_Win win, const int64_t *base)
{
    int rank = rank_in(comm), size = size_of(comm), target = (rank + size / 2) % size;
    for (int round = 0; round < 3; round++) {
        CHECK_OK(round == 1 ? MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win)
                            : MPI_Win_lock_all(0, win));
        put_to(target, round, win);
        CHECK_OK(MPI_Win_flush_all(win));
        CHECK_OK(round == 1 ? MPI_Win_unlock(target, win) : MPI_Win_unlock_all(win));
        CHECK_OK(MPI_Barrier(comm));
    }
    CHECK_OK(MPI_Win_set_info(win, MPI_INFO_NULL));
    CHECK_OK(MPI_Win_fence(0, win));
    put_to(target, rank, win);
    CHECK_OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    CHECK_EQ(*base, target);
}

static int compare(const void *one, const void *other)
{
    return (int)(*(const int64_t *)one - *(const int64_t *)other);
}

// Over the windows of the first ranks, since pools and buffers may grow at any time.
static int64_t median(const int64_t own[WINDOWS], MPI_Comm comm)
{
    int64_t all[FEW][WINDOWS] = {0};
    if (rank_in(comm) < FEW)
        memcpy(all[rank_in(comm)], own, sizeof *all);
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, all, FEW * WINDOWS, MPI_INT64_T, MPI_SUM, comm));
    qsort(all, (size_t)FEW * WINDOWS, sizeof **all, compare);
    return all[FEW / 2][0];
}

// The window's tables of the targets and of the peers in use are arrays in a small group, and else
// the smallest hash tables.
static int64_t rank_tables(int64_t size)
{
    return 2 * (size <= 64 ? 8 * size : 384);
}

struct footprint {
    int64_t heap, largest_allocation;
};

static struct footprint measure(MPI_Comm comm)
{
    MPI_Win wins[WINDOWS];
    int64_t heaps[WINDOWS], largest[WINDOWS], *base;
    for (int at = 0; at < WINDOWS; at++) {
        int64_t before = heap_in_use();
        largest_allocation = 0;
        CHECK_OK(MPI_Win_allocate(8 + rank_in(comm) % 3, 8, MPI_INFO_NULL, comm, &base, &wins[at]));
        largest[at] = (int64_t)largest_allocation;
        use(comm, wins[at], base);
        heaps[at] = heap_in_use() - before;
    }
    for (int at = 0; at < WINDOWS; at++)
        CHECK_OK(MPI_Win_free(&wins[at]));
    return (struct footprint){median(heaps, comm), median(largest, comm)};
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    MPI_Comm world = MPI_COMM_WORLD, few;
    int rank = rank_in(world), size = size_of(world), depth = 32 - __builtin_clz(size - 1);
    struct counter connections =
        counter_start(test_is_on("mixed") ? "ib_connections" : "tcp_connections");
    measure(world); // Connections and pools stay.
    int64_t peers = counter_finish(connections);
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, &peers, 1, MPI_INT64_T, MPI_MAX, world));
    CHECK_LE(peers, 2 * depth);
    if (test_is_on("mixed")) // The strict device's own heap comes and goes.
        return MPI_Finalize();

    struct footprint all = measure(world);
    CHECK_OK(MPI_Comm_split(world, rank < FEW ? 0 : MPI_UNDEFINED, 0, &few));
    if (rank < FEW) {
        setting_write("OSC_SMALL_WINDOW_RANKS", 0); // Small windows do have a table.
        measure(few);
        struct footprint some = measure(few);
        if (rank == 0)
            printf("%ld bytes at %d ranks, and %ld at %d. At most %ld peers on other hosts.\n",
                   (long)some.heap, FEW, (long)all.heap, size, (long)peers);
        CHECK_LE(all.heap - rank_tables(size), some.heap - rank_tables(FEW) + SLACK);
        CHECK_LE(all.largest_allocation, 2 * some.largest_allocation);
        CHECK_OK(MPI_Comm_free(&few));
    }
    return MPI_Finalize();
}
