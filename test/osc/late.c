// A rank that is late for a fence, a post or an unlock does not make the others connect to each
// other, though they fall asleep and are woken.
//
// run: ranks=24 on=shm
// run: ranks=24 on=shm mpirun="--with-ft"
// run: ranks=6 on=ib device=mlx5
// run: ranks=6 on=tcp VERBATIM_TRANSPORT=tcp only=full
#include "windows.h"

static int rank;

static void be_late(void)
{
    if (rank == 0)
        usleep(50000);
}

static void synchronise(MPI_Win win, void (*delay)(void))
{
    MPI_Group all, first, others;
    CHECK_OK(MPI_Win_get_group(win, &all));
    CHECK_OK(MPI_Group_incl(all, 1, &(int){0}, &first));
    CHECK_OK(MPI_Group_excl(all, 1, &(int){0}, &others));
    delay();
    CHECK_OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    delay();
    CHECK_OK(rank == 0 ? MPI_Win_post(others, 0, win) : MPI_Win_start(first, 0, win));
    CHECK_OK(rank == 0 ? MPI_Win_wait(win) : MPI_Win_complete(win));
    if (rank == 0)
        CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win));
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    delay();
    if (rank != 0)
        CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win));
    CHECK_OK(MPI_Win_unlock(0, win));
    MPI_Group_free(&all);
    MPI_Group_free(&first);
    MPI_Group_free(&others);
}

static void be_prompt(void)
{
}

static void use_window(void (*delay)(void))
{
    delay();
    struct window window = window_make(ALLOCATE, 8, 1, MPI_INFO_NULL);
    synchronise(window.win, delay);
    delay();
    window_free(&window);
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    rank = rank_in(MPI_COMM_WORLD);
    struct counter connections = counter_start(test_is_on("shm")   ? "shm_connections"
                                               : test_is_on("tcp") ? "tcp_connections"
                                                                   : "ib_connections");
    use_window(be_prompt);
    int64_t before = counter_read(connections);
    use_window(be_late);
    CHECK_LE(counter_finish(connections), before + 1);
    if (rank != 0 && test_is_on("shm")) // Even the prompt may have been late on a loaded machine.
        CHECK_LT(before, size_of(MPI_COMM_WORLD) * 2 / 3);
    return MPI_Finalize();
}
