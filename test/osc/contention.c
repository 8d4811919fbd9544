// All ranks, and then several threads of each, work on the same words of rank 0 at once. No update
// is lost, whatever the mix of calls, counts and layouts; locks exclude, and starve nobody.
//
// run: ranks=4 on=shm,mixed
// run: ranks=3 on=shm,mixed device=mlx5 args=threads
// run: ranks=3 on=ib device=meagre only=quick
// run: ranks=4 on=shm,mixed device=mlx5 mpirun="--with-ft"
// run: ranks=4 on=mixed device=mlx5 VERBATIM_OSC_SMALL_WINDOW_RANKS=0
// run: ranks=4 on=mixed device=mlx5 mpirun="--with-ft" only=full VERBATIM_OSC_SMALL_WINDOW_RANKS=0
// run: ranks=4 on=ib only=full limit=300
// run: ranks=4 on=tcp only=full limit=300
#include "support/random.h"
#include "windows.h"
#include <pthread.h>

#define WORDS 12
#define THREADS 3

static int rank, ranks, rounds;
static struct window window;

// Counters of one type, at some offset in rank 0's window.
static const struct bank {
    MPI_Datatype type;
    int offset, size;
} banks[] = {{MPI_INT64_T, 0, 8}, {MPI_INT64_T, 129, 8}, {MPI_INT, 256, 4}, {MPI_DOUBLE, 384, 8}};

static void store(const struct bank *bank, char *to, int64_t value)
{
    if (bank->type == MPI_DOUBLE)
        memcpy(to, &(double){(double)value}, sizeof(double));
    else
        memcpy(to, &value, bank->size); // Little-endian.
}

static void add_by_swapping(const struct bank *bank, MPI_Aint at)
{
    for (int64_t expected = -1, found = 0; found != expected;) {
        int64_t desired = (expected = found) + 1;
        CHECK_OK(MPI_Compare_and_swap(&desired, &expected, &found, bank->type, 0, at, window.win));
        CHECK_OK(MPI_Win_flush(0, window.win));
    }
}

// Adds 1 to each of the bank's counters, in one of several ways.
static void add_one(struct rng *rng, const struct bank *bank)
{
    char ones[8 * WORDS], old[8 * WORDS];
    MPI_Datatype type = bank->type, evens;
    MPI_Aint at = window_at(&window, 0, bank->offset), size = bank->size;
    MPI_Win win = window.win;
    for (int word = 0; word < WORDS; word++)
        store(bank, ones + word * size, 1);
    MPI_Type_vector(WORDS / 2, 1, 2, type, &evens);
    MPI_Type_commit(&evens);
    switch (rng_below(rng, type == MPI_DOUBLE ? 3 : 4)) {
    case 0:
        CHECK_OK(MPI_Get_accumulate(ones, WORDS, type, old, WORDS, type, 0, at, WORDS, type,
                                    MPI_SUM, win));
        break;
    case 1:
        CHECK_OK(MPI_Accumulate(ones, WORDS / 2, type, 0, at, 1, evens, MPI_SUM, win));
        CHECK_OK(MPI_Accumulate(ones, 1, evens, 0, at + size, 1, evens, MPI_SUM, win));
        break;
    case 2:
        for (int word = 0; word < WORDS; word++)
            CHECK_OK(
                MPI_Fetch_and_op(ones, old + word * size, type, 0, at + word * size, MPI_SUM, win));
        break;
    default:
        add_by_swapping(bank, at);
        CHECK_OK(
            MPI_Accumulate(ones, WORDS - 1, type, 0, at + size, WORDS - 1, type, MPI_SUM, win));
    }
    // It changes nothing, but has to read and write each counter to find that out.
    CHECK_OK(MPI_Accumulate(ones, 2, type, 0, at, 2, type, MPI_PROD, win));
    CHECK_OK(MPI_Win_flush_local(0, win));
    MPI_Type_free(&evens);
}

static void *add_rounds(void *stream)
{
    struct rng rng = rng_stream(*(int *)stream);
    for (int round = 0; round < rounds; round++)
        for (size_t bank = 0; bank < LENGTH(banks); bank++)
            add_one(&rng, &banks[bank]);
    return NULL;
}

static void check_accumulates(int threads, int lock_type)
{
    pthread_t others[THREADS];
    int streams[THREADS];
    CHECK_OK(MPI_Win_lock(lock_type, 0, 0, window.win));
    for (int thread = threads - 1; thread >= 0; thread--) {
        streams[thread] = rank * THREADS + thread;
        if (thread)
            CHECK_EQ(pthread_create(&others[thread], NULL, add_rounds, &streams[thread]), 0);
        else
            add_rounds(&streams[thread]);
    }
    for (int thread = 1; thread < threads; thread++)
        pthread_join(others[thread], NULL);
    CHECK_OK(MPI_Win_unlock(0, window.win));
    MPI_Barrier(MPI_COMM_WORLD);
    for (const struct bank *bank = banks; rank == 0 && bank < banks + LENGTH(banks); bank++) {
        char total[8];
        store(bank, total, (int64_t)rounds * ranks * threads);
        for (size_t word = 0; word < WORDS; word++)
            CHECK_BYTES(window.base + bank->offset + word * bank->size, total, bank->size);
        memset(window.base + bank->offset, 0, (size_t)WORDS * bank->size);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static int64_t get_word(int target, int offset)
{
    int64_t value;
    CHECK_OK(MPI_Get(&value, 1, MPI_INT64_T, target, window_at(&window, target, offset), 1,
                     MPI_INT64_T, window.win));
    CHECK_OK(MPI_Win_flush(target, window.win));
    return value;
}

static void put_word(int target, int offset, int64_t value)
{
    CHECK_OK(MPI_Put(&value, 1, MPI_INT64_T, target, window_at(&window, target, offset), 1,
                     MPI_INT64_T, window.win));
    CHECK_OK(MPI_Win_flush_local(target, window.win));
}

// Writers keep two words equal, but for a moment.
static void check_exclusion(void)
{
    struct rng rng = rng_stream(rank);
    int64_t writes = 0;
    int target = ranks - 1;
    for (int round = 0; round < 3 * rounds; round++) {
        int64_t way = rng_below(&rng, 3);
        int type = way ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE;
        CHECK_OK(way == 2 ? MPI_Win_lock_all(0, window.win)
                          : MPI_Win_lock(type, target, 0, window.win));
        int64_t value = get_word(target, 512);
        if (way == 0)
            put_word(target, 512, value + 1);
        CHECK_EQ(get_word(target, 520), value);
        if (way == 0)
            put_word(target, 520, value + 1);
        writes += way == 0;
        CHECK_OK(way == 2 ? MPI_Win_unlock_all(window.win) : MPI_Win_unlock(target, window.win));
    }
    MPI_Allreduce(MPI_IN_PLACE, &writes, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    if (rank == target)
        CHECK_EQ(*(int64_t *)(window.base + 520), writes);
}

// The others take their kind of lock again and again, and stop only once rank 1 has had its own.
// Readers dawdle, so that they overlap and the lock is never free.
static void check_turns(int own_type, int others_type, int offset)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) {
        usleep(5000);
        CHECK_OK(MPI_Win_lock(own_type, 0, 0, window.win));
        put_word(0, offset, 1);
        CHECK_OK(MPI_Win_unlock(0, window.win));
    }
    for (int64_t done = rank == 1; !done;) {
        CHECK_OK(others_type ? MPI_Win_lock(others_type, 0, 0, window.win)
                             : MPI_Win_lock_all(0, window.win));
        done = get_word(0, offset);
        usleep(1000);
        CHECK_OK(others_type ? MPI_Win_unlock(0, window.win) : MPI_Win_unlock_all(window.win));
    }
}

// The counts of tickets wrap within a window's first locks.
static void check_sharing(void)
{
    for (int round = 0; round < 4; round++) {
        CHECK_OK(MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window.win));
        MPI_Barrier(MPI_COMM_WORLD);
        CHECK_OK(MPI_Win_unlock(1, window.win));
    }
}

int main(int argc, char **argv)
{
    int threads = argc > 1 ? THREADS : 1,
        level = argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    MPI_Init_thread(&argc, &argv, level, &level);
    rank = rank_in(MPI_COMM_WORLD);
    ranks = size_of(MPI_COMM_WORLD);
    for (int flavor = 0, flavors = flavor_count(); flavor < flavors; flavor++) {
        bool is_mapped = flavor == SHARED || (flavor == ALLOCATE && test_is_on("shm"));
        rounds = (int)quick_or_full(1, 10) *
                 (test_is_emulated() ? 2
                  : is_mapped        ? 3000
                                     : 9) /
                 threads;
        test_case("%s", flavor_names[flavor]);
        window = window_make(flavor, 1024, 1, MPI_INFO_NULL);
        check_sharing();
        check_turns(MPI_LOCK_EXCLUSIVE, 0, 600); // First, while no lock has been exclusive.
        check_turns(MPI_LOCK_EXCLUSIVE, MPI_LOCK_SHARED, 608);
        check_turns(MPI_LOCK_SHARED, MPI_LOCK_EXCLUSIVE, 616);
        check_accumulates(threads, MPI_LOCK_SHARED);
        check_accumulates(threads, MPI_LOCK_EXCLUSIVE);
        check_exclusion();
        window_free(&window);
    }
    return MPI_Finalize();
}
