// Ten times as many attachments or windows cost about ten times as much. A flood of accesses takes
// bounded memory at both ends, and pins memory in proportion to the bytes that it moves.
//
// run: ranks=2 on=shm
// run: ranks=2 on=ib device=mlx5
// run: ranks=2 on=ib device=real
// run: ranks=2 on=tcp only=full
#include "support/growth.h"
#include "windows.h"
#include <sys/mman.h>

#define MIB (1 << 20)
#define SIZE MIB

static int rank;
static char data[2 * SIZE];

// In falling order of address, and away in rising order, which is the worst for a sorted array.
static void attach_many(int count)
{
    MPI_Win win;
    CHECK_OK(MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_SELF, &win));
    for (int at = count - 1; at >= 0; at--)
        CHECK_OK(MPI_Win_attach(win, &data[at], at % 4 != 0));
    CHECK_OK(MPI_Win_lock_all(0, win));
    for (int at = 1; at < count; at += 4)
        CHECK_OK(MPI_Put(&(char){1}, 1, MPI_BYTE, 0, (MPI_Aint)&data[at], 1, MPI_BYTE, win));
    CHECK_OK(MPI_Win_unlock_all(win));
    for (int at = 0; at < count; at++)
        CHECK_OK(MPI_Win_detach(win, &data[at]));
    CHECK_OK(MPI_Win_free(&win));
}

static void make_many(int count)
{
    MPI_Win *wins = test_alloc(count * sizeof(MPI_Win));
    for (int at = 0; at < count; at++)
        CHECK_OK(MPI_Win_create(&data[at], 1, 1, MPI_INFO_NULL, MPI_COMM_SELF, &wins[at]));
    for (int at = 0; at < count; at++)
        CHECK_OK(MPI_Win_fence(0, wins[at]));
    for (int at = 0; at < count; at++)
        CHECK_OK(MPI_Win_free(&wins[at]));
    free(wins);
}

// Nothing is waited for, and the target sleeps outside MPI for a start.
static void flood(const struct window *window, bool is_packed)
{
    test_case("flood, %s", is_packed ? "packed at the origin" : "by active messages");
    MPI_Datatype sparse;
    MPI_Request request;
    CHECK_OK(MPI_Type_vector(SIZE / 256, 256, 512, MPI_BYTE, &sparse));
    CHECK_OK(MPI_Type_commit(&sparse));
    CHECK_OK(MPI_Win_lock_all(0, window->win));
    int64_t before = heap_in_use();
    for (int round = 0; rank == 0 && round < (is_packed            ? 24
                                              : test_is_emulated() ? 2000
                                                                   : 20000);
         round++) {
        if (is_packed)
            CHECK_OK(MPI_Rput(data, 1, sparse, 1, 0, SIZE, MPI_BYTE, window->win, &request));
        else
            CHECK_OK(MPI_Rget_accumulate(data, 256, MPI_INT, data + SIZE, 256, MPI_INT, 1, 0, 256,
                                         MPI_INT, MPI_BOR, window->win, &request));
        if (round % 2)
            CHECK_OK(MPI_Cancel(&request));
        CHECK_OK(MPI_Request_free(&request));
    }
    if (rank == 1)
        usleep(100000);
    // The strict device keeps writes that have not landed on the target's heap.
    if (rank == 0 || !is_packed || !test_device_is("mlx5"))
        CHECK_LE(heap_in_use(), before + (int64_t)8 * MIB);
    CHECK_OK(MPI_Win_unlock_all(window->win));
    CHECK_OK(MPI_Type_free(&sparse));
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
}

static void check_pinning(const struct window *window)
{
    test_case("two blocks far apart");
    enum { BLOCK = 8192, APART = 100 * MIB };
    char *arena = mmap(NULL, APART + BLOCK, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(arena != MAP_FAILED);
    MPI_Datatype two;
    CHECK_OK(MPI_Type_vector(2, BLOCK, APART, MPI_BYTE, &two));
    CHECK_OK(MPI_Type_commit(&two));
    CHECK_OK(MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window->win));
    int64_t before = counter_level("ib_pinned_bytes");
    CHECK_OK(MPI_Get(arena, 1, two, 1, 0, 2 * BLOCK, MPI_BYTE, window->win));
    CHECK_LE(counter_level("ib_pinned_bytes"), before + MIB);
    CHECK_OK(MPI_Win_unlock(1, window->win));
    CHECK_OK(MPI_Type_free(&two));
    munmap(arena, APART + BLOCK);
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    rank = rank_in(MPI_COMM_WORLD);
    if (rank == 0 && test_is_on("shm")) { // Windows of one rank use no transport.
        CHECK_LINEAR(MPI_COMM_SELF, attach_many, 10000);
        CHECK_LINEAR(MPI_COMM_SELF, make_many, 500);
    }
    struct window window = window_make(CREATE, SIZE, 1, MPI_INFO_NULL);
    flood(&window, false);
    flood(&window, true);
    if (rank == 0 && test_is_on("ib"))
        check_pinning(&window);
    window_free(&window);
    return MPI_Finalize();
}
