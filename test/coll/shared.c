// The paths through shared memory: they send no messages, keep to their budget, hold back a root
// that runs ahead, wake ranks that fell asleep, and serve threads on different communicators.
//
// run: ranks=2,5 on=shm VERBATIM_P2P_SLEEP_AFTER=1ms
// run: ranks=5 on=mixed VERBATIM_P2P_SLEEP_AFTER=1ms device=strict
// run: ranks=5 on=mixed VERBATIM_P2P_SLEEP_AFTER=1ms device=real only=full
// run: ranks=5 on=tcp VERBATIM_P2P_SLEEP_AFTER=1ms only=full limit=300
#include "model.h"
#include "support/settings.h"
#include "warm.h"
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

#define BUDGET 3
#define THREADS 3

static int rank, size;

static void check_sum(MPI_Comm comm, int round)
{
    double own = round + rank, sum;
    CHECK_OK(MPI_Allreduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, comm));
    CHECK_EQ(2 * sum, size * (2 * round + size - 1));
}

static void check_barrier_holds_everyone(void)
{
    for (int round = 0; round < 2 * size; round++) {
        char name[32];
        snprintf(name, sizeof name, "arrived-%d", round);
        if (rank == round % size) {
            usleep(4000);
            CHECK_EQ(symlink(".", name), 0);
        }
        CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
        CHECK_EQ(access(name, F_OK), 0);
    }
}

// The late rank is first a receiver of broadcasts, and then the root of reductions.
static void check_running_ahead(void)
{
    for (int round = 0; round < 100; round++) {
        if (rank == 1 && round == 0)
            usleep(20000);
        int value = rank == 0 ? round : -1;
        CHECK_OK(MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD));
        CHECK_EQ(value, round);
    }
    for (int round = 0; round < 100; round++) {
        if (rank == 1 && round == 0)
            usleep(20000);
        int sum = -1;
        CHECK_OK(MPI_Reduce(&round, &sum, 1, MPI_INT, MPI_SUM, 1, MPI_COMM_WORLD));
        CHECK_EQ(sum, rank == 1 ? round * size : -1);
    }
}

static void stall(int number)
{
    (void)number;
    poll(NULL, 0, 1);
}

// Rank 1 is stopped at random points, while rank 0 hurries on to use the slots again.
static void check_slots_outlast_slow_readers(void)
{
    enum { WORDS = 8192, BCASTS = 8 };
    static uint64_t own[WORDS], results[WORDS];
    struct rng rng = rng_stream(0);
    signal(SIGALRM, stall);
    for (int round = 0; round < quick_or_full(40, 1000); round++) {
        memset(own, round, sizeof own);
        struct itimerval soon = {.it_value.tv_usec = rank == 1 ? rng_between(&rng, 1, 30) : 0};
        CHECK_EQ(setitimer(ITIMER_REAL, &soon, NULL), 0);
        CHECK_OK(MPI_Allreduce(own, results, WORDS, MPI_UINT64_T, MPI_BOR, MPI_COMM_WORLD));
        CHECK_BYTES(results, own, sizeof own);
        memset(own, ~round, sizeof own);
        for (int call = 0; call < BCASTS; call++)
            CHECK_OK(MPI_Bcast(own, 64, MPI_UINT64_T, 0, MPI_COMM_WORLD));
    }
    CHECK_EQ(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL), 0);
}

static void check_no_messages_within_host(void)
{
    struct counter messages = counter_start("p2p_shm_eager_messages");
    static char bytes[100000];
    for (int round = 0; round < 10; round++) {
        check_sum(MPI_COMM_WORLD, round);
        CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
        CHECK_OK(
            MPI_Bcast(bytes, round % 2 ? sizeof bytes : 1, MPI_BYTE, round % size, MPI_COMM_WORLD));
    }
    CHECK_EQ(counter_finish(messages), 0);
}

// Only rank 1 has a small budget, and that must be enough to keep its host from sharing.
static void check_budget(void)
{
    MPI_Comm comms[2 * BUDGET];
    int64_t before = counter_level("coll_shared_comms");
    bool with_rank_1 = test_is_on("shm") || rank < 2;
    setting_write("COLL_SHARED_COMMS", rank == 1 ? before + BUDGET : 100);
    for (int repeat = 0; repeat < 2; repeat++) {
        for (int at = 0; at < 2 * BUDGET; at++) {
            CHECK_OK(MPI_Comm_dup(MPI_COMM_WORLD, &comms[at]));
            CHECK_OK(MPI_Barrier(comms[at]));
        }
        CHECK_EQ(counter_level("coll_shared_comms"), before);
        for (int round = 0; round < 2 * BUDGET * CALLS_TO_WARM; round++)
            check_sum(comms[round / CALLS_TO_WARM], round);
        if (with_rank_1)
            CHECK_EQ(counter_level("coll_shared_comms"), before + BUDGET);
        for (int at = 0; at < 2 * BUDGET; at++)
            CHECK_OK(MPI_Comm_free(&comms[at]));
        CHECK_EQ(counter_level("coll_shared_comms"), before);
    }
}

static void *work(void *argument)
{
    MPI_Comm comm = *(MPI_Comm *)argument;
    struct rng rng = rng_stream(0);
    for (int round = 0; round < quick_or_full(60, 1000); round++) {
        check_sum(comm, round);
        trial_run(trial_new(comm, rng_below(&rng, COLLECTIVES), 5000, &rng), "threads");
    }
    return NULL;
}

static void check_threads(void)
{
    pthread_t threads[THREADS];
    MPI_Comm comms[THREADS];
    for (int at = 0; at < THREADS; at++)
        CHECK_OK(MPI_Comm_dup(MPI_COMM_WORLD, &comms[at]));
    for (int at = 0; at < THREADS; at++)
        CHECK_EQ(pthread_create(&threads[at], NULL, work, &comms[at]), 0);
    for (int at = 0; at < THREADS; at++) {
        CHECK_EQ(pthread_join(threads[at], NULL), 0);
        CHECK_OK(MPI_Comm_free(&comms[at]));
    }
}

int main(int argc, char **argv)
{
    int provided;
    CHECK_OK(MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided));
    model_start();
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    warm_up(MPI_COMM_WORLD);
    CHECK_EQ(counter_level("coll_shared_comms"), 1);
    check_no_messages_within_host();
    check_barrier_holds_everyone();
    check_running_ahead();
    check_slots_outlast_slow_readers();
    check_budget();
    check_threads();
    model_finish();
    return MPI_Finalize();
}
