// Wrong one-sided calls give the right class at the origin, touch no memory and leave the window
// and the connection working.
//
// run: ranks=2 on=shm,ib
// run: ranks=2 on=mixed device=meagre
// run: ranks=2 on=tcp
#include "windows.h"

#define SIZE 64

static int rank, other;
static char data[2 * SIZE];
static MPI_Win win;

static int put(int target, MPI_Aint at, int bytes)
{
    return MPI_Put(data, bytes, MPI_BYTE, target, at, bytes, MPI_BYTE, win);
}

static void check_range(const struct window *window, int target)
{
    MPI_Aint first = window_at(window, target, 0), last = window_at(window, target, SIZE - 4);
    int64_t word = 1;
    MPI_Request request;
    MPI_Datatype wide, backward;
    MPI_Type_vector(2, 1, SIZE, MPI_BYTE, &wide);
    MPI_Type_create_hindexed(1, &(int){1}, &(MPI_Aint){-1}, MPI_BYTE, &backward);
    MPI_Type_commit(&wide);
    MPI_Type_commit(&backward);
    CHECK_CLASS(put(target, first, SIZE + 1), MPI_ERR_RMA_RANGE);
    CHECK_CLASS(put(target, last, 5), MPI_ERR_RMA_RANGE);
    CHECK_CLASS(put(target, INT64_MAX, 1), MPI_ERR_RMA_RANGE);
    CHECK_CLASS(put(target, (MPI_Aint)1 << 62, 1), MPI_ERR_RMA_RANGE);
    CHECK_CLASS(put(target, -1, 1), MPI_ERR_DISP);
    CHECK_CLASS(MPI_Put(data, 2, MPI_BYTE, target, first, 1, wide, win), MPI_ERR_RMA_RANGE);
    CHECK_CLASS(MPI_Put(data + 1, 1, backward, target, first, 1, backward, win), MPI_ERR_RMA_RANGE);
    CHECK_CLASS(MPI_Rget(data, 8, MPI_BYTE, target, last, 8, MPI_BYTE, win, &request),
                MPI_ERR_RMA_RANGE);
    CHECK_CLASS(MPI_Accumulate(data, 2, MPI_INT, target, last, 2, MPI_INT, MPI_SUM, win),
                MPI_ERR_RMA_RANGE);
    CHECK_CLASS(MPI_Fetch_and_op(&word, data, MPI_INT64_T, target, last, MPI_SUM, win),
                MPI_ERR_RMA_RANGE);
    CHECK_CLASS(MPI_Compare_and_swap(&word, &word, data, MPI_INT64_T, target, last, win),
                MPI_ERR_RMA_RANGE);
    CHECK_OK(put(target, first + SIZE, 0));
    MPI_Type_free(&wide);
    MPI_Type_free(&backward);
}

static void check_arguments(MPI_Aint at)
{
    MPI_Datatype pair;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    CHECK_CLASS(put(2, at, 1), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Put(data, 2, MPI_INT, other, at, 1, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Get(data, 1, MPI_INT, other, at, 2, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Get_c(data, 1, MPI_INT, other, at, INT64_MAX, MPI_INT, win), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Accumulate(data, 1, MPI_INT, other, at, 1, MPI_FLOAT, MPI_SUM, win),
                MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Accumulate(data, 1, MPI_INT, other, at, 1, MPI_INT, MPI_NO_OP, win),
                MPI_ERR_OP);
    CHECK_CLASS(MPI_Accumulate(data, 1, MPI_FLOAT, other, at, 1, MPI_FLOAT, MPI_BOR, win),
                MPI_ERR_OP);
    CHECK_CLASS(MPI_Fetch_and_op(data, data + 8, pair, other, at, MPI_SUM, win), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Compare_and_swap(data, data, data + 8, MPI_DOUBLE, other, at, win),
                MPI_ERR_TYPE);
    MPI_Type_free(&pair);
}

static void check_outside_epochs(MPI_Aint at)
{
    int flag;
    CHECK_CLASS(put(other, at, 1), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Fetch_and_op(data, data + 8, MPI_INT64_T, other, at, MPI_SUM, win),
                MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_flush(other, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_flush_local_all(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_unlock(other, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_complete(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_test(win, &flag), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_lock(0, other, 0, win), MPI_ERR_LOCKTYPE);
    CHECK_CLASS(MPI_Win_lock_all(MPI_MODE_NOPUT, win), MPI_ERR_ASSERT);
}

static void check_within_an_epoch(void)
{
    MPI_Win same = win;
    CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_start(MPI_GROUP_EMPTY, 0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_fence(MPI_MODE_NOPRECEDE, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_free(&same), MPI_ERR_RMA_SYNC);
    CHECK(same == win);
}

static void check_epochs(MPI_Aint at)
{
    check_outside_epochs(at);
    CHECK_OK(MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win));
    CHECK_CLASS(put(other, at, 1), MPI_ERR_RMA_SYNC);
    check_within_an_epoch();
    CHECK_OK(MPI_Win_unlock(rank, win));

    CHECK_OK(MPI_Win_start(MPI_GROUP_EMPTY, 0, win));
    CHECK_CLASS(put(other, at, 1), MPI_ERR_RMA_SYNC);
    check_within_an_epoch();
    CHECK_OK(MPI_Win_complete(win));

    CHECK_OK(MPI_Win_post(MPI_GROUP_EMPTY, 0, win));
    CHECK_CLASS(MPI_Win_post(MPI_GROUP_EMPTY, 0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC);
    CHECK_OK(MPI_Win_wait(win));

    CHECK_OK(MPI_Win_fence(0, win));
    CHECK_OK(put(MPI_PROC_NULL, 0, 1)); // It is no access, so a lock may follow.
    CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, MPI_PROC_NULL, 0, win));
    CHECK_OK(MPI_Win_unlock(MPI_PROC_NULL, win));
    CHECK_OK(put(other, at, 0));
    CHECK_CLASS(MPI_Win_flush(other, win), MPI_ERR_RMA_SYNC);
    check_within_an_epoch();
    CHECK_OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    check_outside_epochs(at);
}

static void check_flavor(enum flavor flavor)
{
    static const char zeros[SIZE];
    test_case("%s", flavor_names[flavor]);
    struct window window = window_make(flavor, SIZE, rank == 0 ? 4 : 2, MPI_INFO_NULL);
    win = window.win;
    MPI_Aint at = window_at(&window, other, 0);
    memset(data, 7, sizeof data);
    check_epochs(at);
    CHECK_OK(MPI_Win_lock_all(0, win));
    check_within_an_epoch();
    check_range(&window, other);
    check_range(&window, rank);
    check_arguments(at);
    CHECK_OK(MPI_Win_unlock_all(win));
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_BYTES(window.base, zeros, SIZE);

    CHECK_OK(MPI_Win_fence(0, win));
    CHECK_OK(put(other, at, SIZE));
    CHECK_OK(MPI_Win_fence(0, win));
    CHECK(window.base[0] == 7 && window.base[SIZE - 1] == 7);

    int class = flavor == DYNAMIC ? MPI_ERR_RMA_ATTACH : MPI_ERR_RMA_FLAVOR;
    CHECK_CLASS(MPI_Win_attach(win, window.base + SIZE - 1, 1), class);
    CHECK_CLASS(MPI_Win_detach(win, window.base + 1), class);
    window_free(&window);
    CHECK_CLASS(MPI_Win_fence(0, win), MPI_ERR_WIN);
}

static void check_making(bool is_one_host)
{
    test_case("making");
    void *base;
    MPI_Comm world = MPI_COMM_WORLD;
    CHECK_CLASS(MPI_Win_create(data, -1, 1, MPI_INFO_NULL, world, &win), MPI_ERR_SIZE);
    CHECK_CLASS(MPI_Win_create(data, 1, 0, MPI_INFO_NULL, world, &win), MPI_ERR_DISP);
    CHECK_CLASS(MPI_Win_create(NULL, 1, 1, MPI_INFO_NULL, world, &win), MPI_ERR_BASE);
    CHECK_CLASS(MPI_Win_allocate(rank ? INT64_MAX : 8, 1, MPI_INFO_NULL, world, &base, &win),
                MPI_ERR_NO_MEM);
    if (!is_one_host)
        CHECK_CLASS(MPI_Win_allocate_shared(8, 1, MPI_INFO_NULL, world, &base, &win),
                    MPI_ERR_RMA_SHARED);
    CHECK_CLASS(MPI_Alloc_mem(-1, MPI_INFO_NULL, &base), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Free_mem(data), MPI_ERR_BASE);
    CHECK_CLASS(MPI_Alloc_mem((MPI_Aint)1 << 60, MPI_INFO_NULL, &base), MPI_ERR_NO_MEM);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    rank = rank_in(MPI_COMM_WORLD);
    other = 1 - rank;
    int flavors = flavor_count();
    check_making(flavors > SHARED);
    for (int flavor = 0; flavor < flavors; flavor++)
        check_flavor(flavor);
    return MPI_Finalize();
}
