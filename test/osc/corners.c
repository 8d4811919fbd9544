// Calls that are rare but right, and an epoch with very many accesses.
//
// run: ranks=2 on=shm,ib
// run: ranks=2 on=tcp
#include "support/growth.h"
#include "support/random.h"
#include "windows.h"

static void check_rare_calls(MPI_Win win, int other)
{
    MPI_Datatype integer;
    int old = -1;
    CHECK_OK(MPI_Type_create_f90_integer(9, &integer));
    CHECK_OK(MPI_Win_lock_all(0, win));
    CHECK_OK(MPI_Fetch_and_op(&(int){5}, &old, integer, other, 0, MPI_SUM, win));
    CHECK_OK(MPI_Win_flush(other, win));
    CHECK_EQ(old, 0);
    CHECK_OK(MPI_Compare_and_swap(&(int){6}, &(int){5}, &old, integer, other, 0, win));
    CHECK_OK(MPI_Get_accumulate(NULL, 0, MPI_BYTE, NULL, 0, MPI_BYTE, other, 0, 0, MPI_BYTE,
                                MPI_SUM, win));
    CHECK_OK(MPI_Win_sync(win));
    CHECK_OK(MPI_Win_unlock_all(win));
    CHECK_EQ(old, 5);

    CHECK_OK(MPI_Win_lock(MPI_LOCK_SHARED, MPI_PROC_NULL, 0, win));
    CHECK_OK(MPI_Win_flush_all(win));
    CHECK_OK(MPI_Win_unlock(MPI_PROC_NULL, win));
    CHECK_CLASS(MPI_Win_flush_all(win), MPI_ERR_RMA_SYNC);
}

// MPI_PROC_NULL stands for the lowest rank with memory, whether or not loads reach that.
static void check_query_of_private_memory(int rank)
{
    struct window window = window_make(CREATE, 10 + rank, 1, MPI_INFO_NULL);
    MPI_Aint size;
    int unit;
    void *base;
    CHECK_OK(MPI_Win_shared_query(window.win, MPI_PROC_NULL, &size, &unit, &base));
    CHECK_EQ(size, rank == 0 ? 10 : 0);
    window_free(&window);
}

static void check_long_epoch(const struct window *window, int other)
{
    int64_t one = 1, rounds = test_is_emulated() ? 3000 : 30000;
    CHECK_OK(MPI_Win_lock_all(0, window->win));
    int64_t before = heap_in_use();
    for (int round = 0; round < rounds; round++)
        CHECK_OK(
            MPI_Accumulate(&one, 1, MPI_INT64_T, other, 1, 1, MPI_INT64_T, MPI_SUM, window->win));
    CHECK_LE(heap_in_use(), before + (2 << 20));
    CHECK_OK(MPI_Win_unlock_all(window->win));
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    CHECK_EQ(((int64_t *)window->base)[1], rounds);
}

// Programs do shift data within their own window. Each way in is tried as a window's first access.
static void check_overlap(int rank, int way)
{
    enum { BYTES = 4096, SHIFT = 8 };
    test_case("overlap, way %d", way);
    struct window window = window_make(ALLOCATE, BYTES + SHIFT, 1, MPI_INFO_NULL);
    MPI_Datatype run;
    CHECK_OK(MPI_Type_contiguous(BYTES, MPI_BYTE, &run));
    CHECK_OK(MPI_Type_commit(&run));
    char *base = window.base;
    MPI_Win win = window.win;
    for (int repeat = 0; repeat < 2; repeat++) {
        pattern_fill(base, BYTES, repeat);
        CHECK_OK(MPI_Win_fence(0, win));
        if (way == 0)
            CHECK_OK(MPI_Put(base, BYTES, MPI_BYTE, rank, SHIFT, BYTES, MPI_BYTE, win));
        else if (way == 1)
            CHECK_OK(MPI_Put_c(base, 1, run, rank, SHIFT, 1, run, win));
        else if (way == 2)
            CHECK_OK(MPI_Get(base + SHIFT, 1, run, rank, 0, 1, run, win));
        else
            CHECK_OK(MPI_Accumulate(base, BYTES, MPI_BYTE, rank, SHIFT, BYTES, MPI_BYTE,
                                    MPI_REPLACE, win));
        CHECK_OK(MPI_Win_fence(0, win));
        CHECK_PATTERN(base + SHIFT, BYTES, repeat);
    }
    CHECK_OK(MPI_Type_free(&run));
    window_free(&window);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    int other = 1 - rank_in(MPI_COMM_WORLD);
    struct window window = window_make(ALLOCATE, 16, 8, MPI_INFO_NULL);
    check_rare_calls(window.win, other);
    check_long_epoch(&window, other);
    window_free(&window);
    check_query_of_private_memory(1 - other);
    for (int way = 0; way < 4; way++)
        check_overlap(1 - other, way);
    return MPI_Finalize();
}
