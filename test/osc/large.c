// In a large window an origin asks each target once for its address and keys. Small accesses that
// are surely within bounds do not wait for that, even if the target is stopped, and all others
// still get their errors at once. Under --with-ft, a rank that dies within MPI_Win_lock_all is
// reported, even if its whole host does.
//
// run: ranks=4 on=mixed device=mlx5,meagre VERBATIM_OSC_SMALL_WINDOW_RANKS=0
// run: ranks=4 on=tcp VERBATIM_OSC_SMALL_WINDOW_RANKS=0
// run: ranks=6 on=mixed device=mlx5 mpirun="--with-ft" args=kill VERBATIM_OSC_SMALL_WINDOW_RANKS=0
// run: ranks=4 on=mixed device=mlx5 mpirun="--with-ft" args=host VERBATIM_OSC_SMALL_WINDOW_RANKS=0
// run: ranks=4 on=mixed device=real VERBATIM_OSC_SMALL_WINDOW_RANKS=0 only=full
#include "support/random.h"
#include "windows.h"

#define TARGET 3 // On another host than rank 0.
#define LARGE (100 * 1024)

static int rank;

static void check_stopped_target(enum flavor flavor)
{
    test_case("a stopped target, %s", flavor_names[flavor]);
    struct window window = window_make(flavor, 16 + rank, 1, MPI_INFO_NULL);
    MPI_Win win = window.win;
    struct counter questions = counter_start("osc_descriptor_requests");
    int pid = pid_of(TARGET), done, five = 5, old = -1;
    if (rank == 0) {
        MPI_Request request;
        CHECK_OK(MPI_Win_lock_all(0, win));
        stop(pid);
        CHECK_OK(MPI_Put(&five, 1, MPI_INT, TARGET, 12, 1, MPI_INT, win));
        CHECK_OK(MPI_Accumulate(&five, 1, MPI_INT, TARGET, 0, 1, MPI_INT, MPI_SUM, win));
        CHECK_OK(MPI_Rget(&old, 1, MPI_INT, TARGET, 4, 1, MPI_INT, win, &request));
        CHECK_OK(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
        CHECK(!done);
        CHECK_EQ(kill(pid, SIGCONT), 0);
        CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK_EQ(old, 0);

        struct counter written = counter_start("osc_rdma_write_bytes");
        CHECK_OK(MPI_Put(&five, 1, MPI_INT, TARGET, 8, 1, MPI_INT, win));
        CHECK_EQ(counter_finish(written), test_is_on("tcp") ? 0 : sizeof five);
        CHECK_OK(MPI_Win_unlock_all(win));
    }
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    for (int at = 0; rank == TARGET && at < 4; at++)
        CHECK_EQ(((const int *)window.base)[at], at == 1 ? 0 : five);
    CHECK_EQ(counter_finish(questions), rank == 0);
    window_free(&window);
}

// Each rank's first call on the next host is one that needs the answer.
static void check_first_calls(enum flavor flavor, int call, bool has_one_unit)
{
    test_case("first call %d, %s, one unit %d", call, flavor_names[flavor], has_one_unit);
    static char data[LARGE + 64];
    int target = rank ^ 2, unit = has_one_unit ? 2 : 1 << target;
    MPI_Aint size = LARGE + 8 * target, found_size;
    struct window window =
        window_make(flavor, LARGE + 8 * rank, has_one_unit ? 2 : 1 << rank, MPI_INFO_NULL);
    MPI_Win win = window.win;
    int count = call == 0 ? LARGE : 8, found_unit;
    void *base;
    pattern_fill(data, count, target);
    CHECK_OK(MPI_Win_fence(0, win));
    if (call == 1)
        CHECK_CLASS(MPI_Put(data, 8, MPI_BYTE, target, (size - 8) / unit + 1, 8, MPI_BYTE, win),
                    MPI_ERR_RMA_RANGE);
    if (call == 2) {
        CHECK_OK(MPI_Win_shared_query(win, target, &found_size, &found_unit, &base));
        CHECK(found_size == 0 && found_unit == unit && !base);
    }
    CHECK_OK(MPI_Put(data, count, MPI_BYTE, target, (size - count) / unit, count, MPI_BYTE, win));
    CHECK_OK(MPI_Win_fence(0, win));
    CHECK_PATTERN(window.base + LARGE + (ptrdiff_t)8 * rank - count, count, rank);
    window_free(&window);
}

// Rank 2 has a parent and a child in the window's tree.
static void check_death(void)
{
    struct window held = window_make(ALLOCATE, 8, 1, MPI_INFO_NULL),
                  released = window_make(CREATE, 8, 1, MPI_INFO_NULL);
    int target = rank == 0 ? 1 : 0;
    if (rank == 2) {
        CHECK_OK(MPI_Win_lock_all(0, released.win));
        CHECK_OK(MPI_Win_unlock_all(released.win));
        CHECK_OK(MPI_Win_lock_all(0, held.win)); // Its witness has seen the above by then.
    }
    CHECK_OK(MPIX_Comm_agree(MPI_COMM_WORLD, &(int){1}));
    if (rank == 2)
        raise(SIGKILL);
    for (int round = 0; round < 2; round++) {
        CHECK_CLASS(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, held.win), MPIX_ERR_PROC_FAILED);
        CHECK_OK(MPI_Win_lock(MPI_LOCK_SHARED, target, 0, held.win));
        CHECK_OK(MPI_Win_unlock(target, held.win));
        CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, released.win));
        CHECK_OK(MPI_Win_unlock(target, released.win));
        CHECK_CLASS(MPI_Win_lock_all(0, released.win), MPIX_ERR_PROC_FAILED);
    }
    window_free_expecting(&held, MPIX_ERR_PROC_FAILED);
    window_free_expecting(&released, MPIX_ERR_PROC_FAILED);
}

// The window's ranks are dealt to the two hosts in turn.
static void check_death_of_host(void)
{
    MPI_Comm dealt;
    MPI_Win win;
    void *base;
    CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, 0, rank % 2, &dealt));
    CHECK_OK(MPI_Win_allocate(8, 1, MPI_INFO_NULL, dealt, &base, &win));
    CHECK_OK(MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN));
    if (rank >= 2)
        CHECK_OK(MPI_Win_lock_all(0, win));
    CHECK_OK(MPIX_Comm_agree(MPI_COMM_WORLD, &(int){1}));
    if (rank >= 2)
        raise(SIGKILL);
    CHECK_CLASS(MPIX_Comm_agree(MPI_COMM_WORLD, &(int){1}), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Win_free(&win), MPIX_ERR_PROC_FAILED);
    CHECK_OK(MPI_Comm_free(&dealt));
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    CHECK_OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    rank = rank_in(MPI_COMM_WORLD);
    if (argc > 1)
        (strcmp(argv[1], "host") == 0 ? check_death_of_host : check_death)();
    for (enum flavor flavor = CREATE; argc == 1 && flavor < DYNAMIC; flavor++) {
        check_stopped_target(flavor);
        for (int call = 0; call < 8; call++)
            check_first_calls(flavor, call / 2, call % 2);
    }
    return MPI_Finalize();
}
