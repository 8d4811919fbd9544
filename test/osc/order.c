// The orders that one-sided calls promise, against a device that keeps no more than it must.
//
// run: ranks=3 on=ib device=mlx5 STRICT_DELAYS=always
// run: ranks=2 on=rails device=mlx5
// run: ranks=3 on=rails device=strict STRICT_DELAYS=always only=full
// run: ranks=3 on=shm,ib device=real
// run: ranks=3 on=tcp hosts=3
#include "windows.h"

#define ROUNDS 3
#define WORDS 16

static int rank;
static MPI_Win win;

// News of the put goes round by a third rank, so that nothing follows it on its own connection.
static void check_flush(const int64_t *memory, int64_t value, bool unlocks)
{
    if (rank == 0) {
        CHECK_OK(MPI_Put(&value, 1, MPI_INT64_T, 1, 0, 1, MPI_INT64_T, win));
        CHECK_OK(unlocks ? MPI_Win_unlock(1, win) : MPI_Win_flush(1, win));
        MPI_Send(NULL, 0, MPI_BYTE, 2, 0, MPI_COMM_WORLD);
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        return;
    }
    MPI_Recv(NULL, 0, MPI_BYTE, (rank + 1) % 3, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        CHECK_EQ(*memory, value);
    MPI_Send(NULL, 0, MPI_BYTE, rank - 1, 0, MPI_COMM_WORLD);
}

// With no flush between them, and with an array that needs the processor in the middle.
static void check_accumulates(int64_t start)
{
    int64_t values[WORDS], seen[4], one = 1, next = start + 3;
    for (int at = 0; at < WORDS; at++)
        values[at] = 1;
    CHECK_OK(MPI_Fetch_and_op(&start, &seen[0], MPI_INT64_T, 1, 1, MPI_REPLACE, win));
    CHECK_OK(MPI_Accumulate(&one, 1, MPI_INT64_T, 1, 1, 1, MPI_INT64_T, MPI_SUM, win));
    CHECK_OK(MPI_Fetch_and_op(&one, &seen[0], MPI_INT64_T, 1, 1, MPI_SUM, win));
    CHECK_OK(MPI_Accumulate(values, WORDS, MPI_INT64_T, 1, 1, WORDS, MPI_INT64_T, MPI_SUM, win));
    CHECK_OK(MPI_Compare_and_swap(&start, &next, &seen[1], MPI_INT64_T, 1, 1, win));
    CHECK_OK(MPI_Fetch_and_op(NULL, &seen[2], MPI_INT64_T, 1, 1, MPI_NO_OP, win));
    CHECK_OK(MPI_Accumulate(&one, 1, MPI_INT64_T, 1, 1, 1, MPI_INT64_T, MPI_SUM, win));
    CHECK_OK(MPI_Fetch_and_op(&one, &seen[3], MPI_INT64_T, 1, 1, MPI_REPLACE, win));
    CHECK_OK(MPI_Win_flush(1, win));
    CHECK_EQ(seen[0], start + 1);
    CHECK_EQ(seen[1], start + 3);
    CHECK_EQ(seen[2], start);
    CHECK_EQ(seen[3], start + 1);
}

// With no order asked for, the results may come in any; none is lost.
static void check_relaxed(void)
{
    int64_t seen[WORDS], one = 1, sum = 0;
    for (int at = 0; at < WORDS; at++)
        CHECK_OK(MPI_Fetch_and_op(&one, &seen[at], MPI_INT64_T, 2, 0, MPI_SUM, win));
    CHECK_OK(MPI_Win_flush(2, win));
    for (int at = 0; at < WORDS; at++)
        sum += (int64_t)1 << seen[at];
    CHECK_EQ(sum, (1 << WORDS) - 1);
}

// A striped put or get comes after the small put of the epoch before, on whichever rail.
static void check_fences(void)
{
    enum { LARGE = 1 << 18, LAST = LARGE / 8 - 1 };
    static int64_t data[LAST + 1];
    struct window window = window_make(ALLOCATE, LARGE, 8, MPI_INFO_NULL);
    CHECK_OK(MPI_Win_fence(0, window.win));
    for (int64_t round = 1; round <= 8 * ROUNDS; round++) {
        for (int at = 0; rank == 0 && at <= LAST; at += LAST)
            CHECK_OK(MPI_Put(&round, 1, MPI_INT64_T, 1, at, 1, MPI_INT64_T, window.win));
        CHECK_OK(MPI_Win_fence(0, window.win));
        data[0] = data[LAST] = -1;
        if (rank == 0 && round % 2)
            CHECK_OK(MPI_Get(data, LARGE, MPI_BYTE, 1, 0, LARGE, MPI_BYTE, window.win));
        else if (rank == 0)
            CHECK_OK(MPI_Put(data, LARGE, MPI_BYTE, 1, 0, LARGE, MPI_BYTE, window.win));
        CHECK_OK(MPI_Win_fence(0, window.win));
        const int64_t *seen = rank == 0 ? data : (int64_t *)window.base;
        CHECK(seen[0] == seen[LAST] && seen[0] == (round % 2 ? round : -1));
        CHECK_OK(MPI_Win_fence(0, window.win));
    }
    window_free(&window);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    rank = rank_in(MPI_COMM_WORLD);
    if (size_of(MPI_COMM_WORLD) == 2) {
        check_fences();
        return MPI_Finalize();
    }
    struct window window = window_make(CREATE, 8 * (WORDS + 1), 8, MPI_INFO_NULL);
    win = window.win;
    if (rank == 0)
        CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win));
    for (int round = 1; round <= ROUNDS; round++) {
        check_flush((int64_t *)window.base, round, false);
        if (rank == 0)
            check_accumulates((int64_t)100 * round);
    }
    check_flush((int64_t *)window.base, -1, true);
    MPI_Info info = info_of("accumulate_ordering", "none");
    CHECK_OK(MPI_Win_set_info(win, info));
    MPI_Info_free(&info);
    if (rank == 0) {
        CHECK_OK(MPI_Win_lock(MPI_LOCK_SHARED, 2, 0, win));
        check_relaxed();
        CHECK_OK(MPI_Win_unlock(2, win));
    }
    window_free(&window);
    return MPI_Finalize();
}
