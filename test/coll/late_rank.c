// A late rank makes no more ranks connect than a punctual one, and those who fall asleep for it on
// shared memory are woken.
//
// run: ranks=12,40 on=shm VERBATIM_P2P_SLEEP_AFTER=1ms
// run: ranks=12 on=mixed VERBATIM_P2P_SLEEP_AFTER=1ms device=strict
// run: ranks=12 on=mixed VERBATIM_P2P_SLEEP_AFTER=1ms device=real only=full
// run: ranks=12 on=tcp VERBATIM_P2P_SLEEP_AFTER=1ms only=full
#include "model.h"
#include "warm.h"

static int rank, size;

static void call_each(int late, int microseconds)
{
    struct rng rng = rng_stream(0);
    for (enum collective collective = 0; collective < COLLECTIVES; collective++) {
        if (has_displacements(collective) || collective == REDUCE_SCATTER)
            continue;
        struct trial *trial = trial_new(MPI_COMM_WORLD, collective, 0, &rng);
        trial->form = BLOCKING;
        trial->operation = SUM;
        trial->items = 2;
        if (rank == late)
            usleep(microseconds);
        trial_run(trial, "a late rank");
    }
}

static int64_t connections(void)
{
    return counter_level("shm_connections") + counter_level("ib_connections") +
           counter_level("tcp_connections");
}

// A sleep that nobody ends lasts about as long as the wait has so far, so by now it is long.
static void check_that_sleepers_are_woken(void)
{
    if (rank == 1)
        usleep(1200000); // Long enough for probes, too.
    struct counter wakes = counter_start("coll_shared_wakes");
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    int64_t sent = counter_finish(wakes), in_all;
    if (rank == 1)
        CHECK_GT(sent, 0);
    CHECK_OK(MPI_Allreduce(&sent, &in_all, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD));
    CHECK_LE(in_all, 4 * size);
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    model_start();
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    warm_up(MPI_COMM_WORLD);
    call_each(0, 0);
    int64_t before = connections();
    call_each(0, 15000);
    call_each(size - 1, 15000);
    test_case("a long sleep");
    check_that_sleepers_are_woken();
    CHECK_EQ(connections(), before);
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    model_finish();
    return MPI_Finalize();
}
