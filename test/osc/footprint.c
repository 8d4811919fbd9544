// On a rank that uses one peer, a window's heap grows by a few bytes for each further member.
//
// run: ranks=16 on=shm sanitize=no
// run: ranks=16 on=mixed device=mlx5 sanitize=no
#include "support/growth.h"

#define WINDOWS 16

// Each rank puts to its neighbour, under a fence and under a lock on all.
static int64_t heap_for_each_window(MPI_Comm comm)
{
    MPI_Win wins[WINDOWS];
    int64_t before = heap_in_use(), *base;
    for (MPI_Win *win = wins; win < wins + WINDOWS; win++) {
        CHECK_OK(MPI_Win_allocate(8, 8, MPI_INFO_NULL, comm, &base, win));
        CHECK_OK(MPI_Win_fence(0, *win));
        CHECK_OK(MPI_Put(&before, 8, MPI_BYTE, rank_in(comm) ^ 1, 0, 8, MPI_BYTE, *win));
        CHECK_OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, *win));
        CHECK_OK(MPI_Win_lock_all(0, *win));
        CHECK_OK(MPI_Win_flush_all(*win));
        CHECK_OK(MPI_Win_unlock_all(*win));
    }
    int64_t grown = heap_in_use() - before;
    for (MPI_Win *win = wins; win < wins + WINDOWS; win++)
        CHECK_OK(MPI_Win_free(win));
    return grown / WINDOWS;
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    MPI_Comm few; // On as many hosts as all are.
    CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, rank % (size / 2) / 2, 0, &few));
    heap_for_each_window(MPI_COMM_WORLD); // Connections and pools stay.
    heap_for_each_window(few);
    int64_t growth = heap_for_each_window(MPI_COMM_WORLD) - heap_for_each_window(few);
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, &growth, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD));
    // In a group this small, the tables of peers and of targets are arrays of pointers.
    CHECK_LE(growth / size / (size - size_of(few)), test_is_on("shm") ? 32 : 64);
    return MPI_Finalize();
}
