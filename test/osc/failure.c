// A rank dies in the middle of accumulating, holding a lock. Whatever needs it then gives an error,
// nothing hangs, and the survivors still reach each other.
//
// run: ranks=3 on=shm,ib mpirun="--with-ft"
// run: ranks=4 on=mixed device=meagre mpirun="--with-ft"
// run: ranks=4 on=tcp mpirun="--with-ft"
// run: ranks=4 on=mixed device=mlx5 mpirun="--with-ft" VERBATIM_OSC_SMALL_WINDOW_RANKS=0
#include "windows.h"
#include <signal.h>
#include <sys/time.h>

#define COUNT 4096
#define KILLED 2

static int rank;
static struct window windows[SHARED];
static double ones[COUNT];

static int accumulate(const struct window *window, int target)
{
    int code = MPI_Accumulate(ones, COUNT, MPI_DOUBLE, target, window_at(window, target, 8), COUNT,
                              MPI_DOUBLE, MPI_SUM, window->win);
    return code ? code : MPI_Win_flush(target, window->win);
}

static void die(int signal)
{
    (void)signal;
    raise(SIGKILL);
}

static void work_until_killed(void)
{
    signal(SIGALRM, die);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 30000}, NULL);
    for (;;)
        CHECK_OK(accumulate(&windows[ALLOCATE], 1));
}

static void access_the_dead(const struct window *window)
{
    MPI_Aint at = window_at(window, KILLED, 0);
    MPI_Request request;
    int64_t word = 0, old;
    int code;
    while (!(code = accumulate(window, KILLED)) &&
           !(code = MPI_Rget(&old, 1, MPI_INT64_T, KILLED, at, 1, MPI_INT64_T, window->win,
                             &request)) &&
           !(code = MPI_Wait(&request, MPI_STATUS_IGNORE)))
        continue;
    CHECK_CLASS(code, MPIX_ERR_PROC_FAILED);
    code = MPI_Fetch_and_op(&word, &old, MPI_INT64_T, KILLED, at, MPI_SUM, window->win);
    CHECK_CLASS(code ? code : MPI_Win_flush(KILLED, window->win), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Win_unlock(KILLED, window->win), MPIX_ERR_PROC_FAILED);
}

static void synchronise_with_the_dead(MPI_Win win)
{
    MPI_Group all;
    MPI_Win_get_group(win, &all);
    CHECK_OK(MPI_Win_post(all, 0, win));
    CHECK_CLASS(MPI_Win_start(all, 0, win), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Win_complete(win), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Win_wait(win), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Win_fence(MPI_MODE_NOSUCCEED, win), MPIX_ERR_PROC_FAILED);
    if (rank == 0) { // Rank 1 lives, but has given up.
        MPI_Group one;
        MPI_Group_incl(all, 1, &(int){1}, &one);
        CHECK_OK(MPI_Win_post(one, 0, win));
        CHECK_CLASS(MPI_Win_wait(win), MPIX_ERR_PROC_FAILED);
        CHECK_OK(MPI_Win_post(one, 0, win));
        CHECK_CLASS(MPI_Win_test(win, &(int){0}), MPIX_ERR_PROC_FAILED);
        MPI_Group_free(&one);
    }
    MPI_Group_free(&all);
}

// An epoch whose start failed need not be completed. Rank 1 may wait for a lock that rank 0 frees.
static void leave_an_epoch_open(const struct window *window)
{
    MPI_Group all;
    MPI_Win_get_group(window->win, &all);
    CHECK_OK(MPI_Win_post(all, 0, window->win));
    CHECK_CLASS(MPI_Win_start(all, 0, window->win), MPIX_ERR_PROC_FAILED);
    if (window->flavor == CREATE)
        CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win));
    MPI_Group_free(&all);
}

static void survive(struct window *window)
{
    access_the_dead(window);
    if (window->flavor == ALLOCATE) {
        CHECK_OK(MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window->win));
        CHECK_OK(accumulate(window, 1));
        CHECK_OK(MPI_Win_unlock(1, window->win));
        CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win), MPIX_ERR_PROC_FAILED);
    }
    synchronise_with_the_dead(window->win);
    leave_an_epoch_open(window);
    window_free_expecting(window, MPIX_ERR_PROC_FAILED);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    rank = rank_in(MPI_COMM_WORLD);
    for (int flavor = 0; flavor < SHARED; flavor++) {
        windows[flavor] = window_make(flavor, 8 + sizeof ones, 1, MPI_INFO_NULL);
        CHECK_OK(
            MPI_Win_lock(MPI_LOCK_SHARED, rank == KILLED ? 1 : KILLED, 0, windows[flavor].win));
    }
    if (rank == KILLED)
        CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, windows[ALLOCATE].win));
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == KILLED)
        work_until_killed();
    for (int flavor = 0; flavor < SHARED; flavor++) {
        test_case("%s", flavor_names[flavor]);
        survive(&windows[flavor]);
    }
    MPI_Win win;
    CHECK_CLASS(MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPIX_ERR_PROC_FAILED);
    return MPI_Finalize();
}
