// Seeded mixes of MPI_Win_lock_all with shared and exclusive locks, one or two at a time. Writers
// move amounts between the ranks' accounts, so whoever has locked all finds the same total, and no
// account changes under a reader. A rank that has a lock gets a further one past a waiting
// MPI_Win_lock_all.
//
// run: ranks=5 on=shm
// run: ranks=4 on=mixed device=mlx5
// run: ranks=7 on=mixed hosts=3 device=mlx5,meagre VERBATIM_OSC_SMALL_WINDOW_RANKS=0
// run: ranks=5 on=mixed device=mlx5 mpirun="--with-ft" VERBATIM_OSC_SMALL_WINDOW_RANKS=0
// run: ranks=4 on=mixed device=mlx5 args=threads VERBATIM_OSC_SMALL_WINDOW_RANKS=0
// run: ranks=5 on=tcp VERBATIM_OSC_SMALL_WINDOW_RANKS=0 only=full
// run: ranks=4 on=ib device=real VERBATIM_OSC_SMALL_WINDOW_RANKS=0 only=full limit=300
// run: ranks=70 on=mixed hosts=10 device=mlx5 args=few only=full limit=600
#include "support/random.h"
#include "support/settings.h"
#include "windows.h"
#include <pthread.h>

#define MOST_RANKS 128

static int rank, ranks, rounds;
static struct window window;

struct locker {
    int first, step; // Its targets. Threads share their process's locks, so theirs differ.
    struct rng rng;
    int64_t paid[MOST_RANKS];
};

static int64_t balance_of(int target)
{
    int64_t value;
    CHECK_OK(MPI_Get(&value, 1, MPI_INT64_T, target, window_at(&window, target, 0), 1, MPI_INT64_T,
                     window.win));
    CHECK_OK(MPI_Win_flush(target, window.win));
    return value;
}

static void pay(struct locker *locker, int target, int64_t amount)
{
    int64_t value = balance_of(target) + amount;
    CHECK_OK(MPI_Put(&value, 1, MPI_INT64_T, target, window_at(&window, target, 0), 1, MPI_INT64_T,
                     window.win));
    CHECK_OK(MPI_Win_flush_local(target, window.win));
    locker->paid[target] += amount;
}

static void audit(void)
{
    CHECK_OK(MPI_Win_lock_all(0, window.win));
    int64_t own = *(volatile int64_t *)window.base, total = 0;
    for (int step = 1; step < ranks; step++)
        total += balance_of((rank + step) % ranks);
    CHECK_EQ(total + own, 0);
    CHECK_EQ(*(volatile int64_t *)window.base, own);
    CHECK_OK(MPI_Win_unlock_all(window.win));
}

// In order of rank, as a program must if it is not to deadlock.
static void lock_two(struct locker *locker)
{
    struct rng *rng = &locker->rng;
    int64_t count = (ranks - locker->first + locker->step - 1) / locker->step;
    int64_t lower = rng_below(rng, count - 1), higher = rng_between(rng, lower + 1, count - 1);
    int targets[] = {locker->first + locker->step * (int)lower,
                     locker->first + locker->step * (int)higher};
    bool reads[] = {rng_one_in(rng, 3), rng_one_in(rng, 3)};
    int64_t seen[2], amount = rng_below(rng, 1000);
    for (int at = 0; at < 2; at++) {
        CHECK_OK(MPI_Win_lock(reads[at] ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, targets[at], 0,
                              window.win));
        seen[at] = balance_of(targets[at]);
    }
    for (int at = 0; at < 2; at++) {
        CHECK_EQ(balance_of(targets[at]), seen[at]);
        if (!reads[0] && !reads[1])
            pay(locker, targets[at], at ? amount : -amount);
    }
    int64_t first = rng_below(rng, 2);
    CHECK_OK(MPI_Win_unlock(targets[first], window.win));
    CHECK_OK(MPI_Win_unlock(targets[!first], window.win));
}

static void *run_locker(void *argument)
{
    struct locker *locker = argument;
    for (int round = 0; round < rounds; round++)
        if (locker->step == 1 && rng_one_in(&locker->rng, 3))
            audit();
        else
            lock_two(locker);
    return NULL;
}

static void check_accounts(int threads)
{
    struct locker lockers[2];
    pthread_t other;
    for (int at = 0; at < 2; at++)
        lockers[at] =
            (struct locker){at, threads, rng_stream((window.flavor * 2 + at) * ranks + rank), {0}};
    if (threads > 1)
        CHECK_EQ(pthread_create(&other, NULL, run_locker, &lockers[1]), 0);
    run_locker(&lockers[0]);
    if (threads > 1)
        pthread_join(other, NULL);
    int64_t *paid = lockers[0].paid;
    for (int target = 0; target < ranks; target++)
        paid[target] += lockers[1].paid[target];
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, paid, ranks, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD));
    CHECK_EQ(*(int64_t *)window.base, paid[rank]);
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
}

// The auditor waits for the writer, who waits for the reader, who wants to write elsewhere. The
// pauses only make that order likely; the calls must return in any.
static void check_further_lock(int reader, int writer, int auditor)
{
    MPI_Win win = window.win;
    if (rank == writer)
        CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win));
    if (rank == reader)
        CHECK_OK(MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win));
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == auditor)
        audit();
    if (rank == reader) {
        usleep(20000);
        CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 2, 0, win));
        CHECK_OK(MPI_Win_unlock(2, win));
        CHECK_OK(MPI_Win_unlock(1, win));
    }
    if (rank == writer) {
        CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win));
        CHECK_OK(MPI_Win_unlock(1, win));
        CHECK_OK(MPI_Win_unlock(0, win));
    }
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
}

// A large window changes its mode only when the other kind of lock is wanted.
static void check_changes(void)
{
    struct counter changes = counter_start("osc_lock_mode_changes");
    for (int round = 0; round < 12; round++) {
        if (round / 3 % 2) {
            CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window.win));
            CHECK_OK(MPI_Win_unlock(rank, window.win));
        } else {
            CHECK_OK(MPI_Win_lock_all(0, window.win));
            CHECK_OK(MPI_Win_unlock_all(window.win));
        }
        CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    }
    bool is_large = !test_is_on("shm") && ranks > setting_read("OSC_SMALL_WINDOW_RANKS");
    CHECK_EQ(counter_finish(changes), is_large ? 3 : 0);
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    int level = strcmp(mode, "threads") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    CHECK_OK(MPI_Init_thread(&argc, &argv, level, &level));
    rank = rank_in(MPI_COMM_WORLD);
    ranks = size_of(MPI_COMM_WORLD);
    rounds = strcmp(mode, "few") == 0 || test_is_emulated() ? 4 : (int)quick_or_full(15, 150);
    for (enum flavor flavor = CREATE; flavor < SHARED; flavor++) {
        test_case("%s", flavor_names[flavor]);
        window = window_make(flavor, sizeof(int64_t), 1, MPI_INFO_NULL);
        check_changes();
        check_accounts(level == MPI_THREAD_MULTIPLE && rank % 2 ? 2 : 1);
        check_further_lock((flavor + 3) % 4, flavor, flavor + 1);
        window_free(&window);
    }
    return MPI_Finalize();
}
