// A lock is given up only if its holder has died. Rank 0 dies, as a bystander or in the queue,
// while a holder is slow or stopped: the others wait, and are served in turn. Its global lock goes
// with it.
//
// run: ranks=4 on=shm mpirun="--with-ft"
// run: ranks=4 on=ib device=mlx5,meagre mpirun="--with-ft" VERBATIM_IB_TIMEOUT=8s
// run: ranks=4 on=ib device=real mpirun="--with-ft" split=no
// run: ranks=4 on=tcp mpirun="--with-ft" VERBATIM_TRANSPORT=tcp only=full
// run: ranks=4 on=ib device=mlx5 mpirun="--with-ft" only=full VERBATIM_OSC_SMALL_WINDOW_RANKS=0
#include "windows.h"
#include <pthread.h>
#include <signal.h>

enum { KILLED, HOLDER, WAITER, TARGET };

// What the killed rank is doing in a window when it dies, and how the holder has locked it.
enum { STANDS_BY, STANDS_BY_LOCK_ALL, QUEUES, QUEUES_TO_READ, WRITES, READS, CASES };

#define SUMS 8192
#define ADDITIONS 2000

static struct window windows[CASES];
static MPI_Comm living;

static int lock(int which, int type)
{
    return MPI_Win_lock(type, TARGET, 0, windows[which].win);
}

static void add_one_and_unlock(int which, int64_t expected)
{
    MPI_Win win = windows[which].win;
    int64_t old;
    CHECK_OK(MPI_Fetch_and_op(&(int64_t){1}, &old, MPI_INT64_T, TARGET, 0, MPI_SUM, win));
    CHECK_OK(MPI_Win_flush(TARGET, win));
    CHECK_EQ(old, expected);
    if (which == STANDS_BY_LOCK_ALL && expected == 0)
        CHECK_CLASS(MPI_Win_unlock_all(win), MPIX_ERR_PROC_FAILED);
    else
        CHECK_OK(MPI_Win_unlock(TARGET, win));
}

static void *queue_up(void *window)
{
    int which = (int)((struct window *)window - windows);
    int code = lock(which, which == QUEUES_TO_READ ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE);
    if (rank_in(MPI_COMM_WORLD) == KILLED)
        FAIL("the killed rank's lock returned %d", code);
    CHECK_OK(code);
    add_one_and_unlock(which, 1);
    return NULL;
}

static void die_in_the_queues(void)
{
    pthread_t thread;
    for (int which = QUEUES; which <= QUEUES_TO_READ; which++) {
        struct counter waits = counter_start("osc_lock_waits");
        CHECK_EQ(pthread_create(&thread, NULL, queue_up, &windows[which]), 0);
        while (counter_read(waits) == 0)
            usleep(1000);
        // Behind it on the same link, so the target has then seen that we wait.
        CHECK_OK(MPI_Get(&(char){0}, 1, MPI_BYTE, TARGET, 0, 1, MPI_BYTE, windows[READS].win));
        CHECK_OK(MPI_Win_flush(TARGET, windows[READS].win));
    }
    raise(SIGKILL);
}

static void hold(void)
{
    for (int which = 0; which < WRITES; which++)
        CHECK_OK(which == STANDS_BY_LOCK_ALL ? MPI_Win_lock_all(0, windows[which].win)
                                             : lock(which, MPI_LOCK_EXCLUSIVE));
}

static void wait_for_the_holder(int holder)
{
    pthread_t threads[WRITES];
    for (int which = 0; which < WRITES; which++)
        CHECK_EQ(pthread_create(&threads[which], NULL, queue_up, &windows[which]), 0);
    CHECK_EQ(kill(holder, SIGSTOP), 0);
    usleep(2500000);
    CHECK_EQ(kill(holder, SIGCONT), 0);
    CHECK_OK(MPI_Send(NULL, 0, MPI_BYTE, HOLDER, 0, MPI_COMM_WORLD));
    for (int which = 0; which < WRITES; which++)
        pthread_join(threads[which], NULL);
}

// The dead rank's tickets are never given back.
static void go_on_locking(void)
{
    for (int which = 0; which < WRITES; which++)
        for (int round = 0; round < 3; round++) {
            CHECK_OK(lock(which, round == 1 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE));
            CHECK_OK(MPI_Win_unlock(TARGET, windows[which].win));
        }
    CHECK_CLASS(lock(WRITES, MPI_LOCK_SHARED), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(lock(WRITES, MPI_LOCK_EXCLUSIVE), MPIX_ERR_PROC_FAILED);
    CHECK_OK(lock(READS, MPI_LOCK_SHARED));
    CHECK_OK(MPI_Win_unlock(TARGET, windows[READS].win));
    CHECK_CLASS(lock(READS, MPI_LOCK_EXCLUSIVE), MPIX_ERR_PROC_FAILED);
}

// Where ranks map the window, the holder is mostly stopped with the lock that accumulates take.
static void accumulate_with_stops(int rank, int holder)
{
    static double ones[SUMS];
    const struct window *window = &windows[STANDS_BY_LOCK_ALL];
    for (int at = 0; at < SUMS; at++)
        ones[at] = 1;
    CHECK_OK(MPI_Barrier(living)); // Nobody wants an exclusive lock any more.
    CHECK_OK(MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window->win));
    CHECK_OK(MPI_Barrier(living));
    for (int round = 0; rank != TARGET && round < ADDITIONS; round++)
        CHECK_OK(MPI_Accumulate(ones, SUMS, MPI_DOUBLE, TARGET, 8, SUMS, MPI_DOUBLE, MPI_SUM,
                                window->win));
    for (int round = 0; rank == TARGET && round < 5; round++) {
        usleep(500);
        CHECK_EQ(kill(holder, SIGSTOP), 0);
        usleep(30000);
        CHECK_EQ(kill(holder, SIGCONT), 0);
    }
    CHECK_OK(MPI_Win_unlock(TARGET, window->win));
    CHECK_OK(MPI_Barrier(living));
    for (int at = 0; rank == TARGET && at < SUMS; at++)
        CHECK(((double *)window->base)[1 + at] == 2 * ADDITIONS);
}

int main(void)
{
    CHECK_OK(MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0}));
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int rank = rank_in(MPI_COMM_WORLD), holder = getpid();
    MPI_Comm_split(MPI_COMM_WORLD, rank == KILLED, 0, &living);
    MPI_Bcast(&holder, 1, MPI_INT, HOLDER, MPI_COMM_WORLD);
    for (int which = 0; which < CASES; which++)
        windows[which] =
            window_make(which % 2 ? ALLOCATE : CREATE, 8 + SUMS * sizeof(double), 1, MPI_INFO_NULL);
    if (rank == HOLDER)
        hold();
    if (rank == KILLED) {
        CHECK_OK(lock(WRITES, MPI_LOCK_EXCLUSIVE));
        CHECK_OK(lock(READS, MPI_LOCK_SHARED));
    }
    CHECK_OK(MPIX_Comm_agree(MPI_COMM_WORLD, &(int){1}));
    if (rank == KILLED)
        die_in_the_queues();
    CHECK_CLASS(MPI_Recv(NULL, 0, MPI_BYTE, KILLED, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                MPIX_ERR_PROC_FAILED);
    CHECK_OK(MPI_Barrier(living));
    if (rank == WAITER)
        wait_for_the_holder(holder);
    if (rank == HOLDER) {
        CHECK_OK(MPI_Recv(NULL, 0, MPI_BYTE, WAITER, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        for (int which = 0; which < WRITES; which++)
            add_one_and_unlock(which, 0);
    }
    CHECK_OK(MPI_Barrier(living));
    go_on_locking();
    if (test_is_on("shm"))
        accumulate_with_stops(rank, holder);
    for (int which = 0; which < CASES; which++)
        window_free_expecting(&windows[which], MPIX_ERR_PROC_FAILED);
    CHECK_OK(MPI_Comm_free(&living));
    return MPI_Finalize();
}
