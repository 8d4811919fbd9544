// Threads access one window, and windows of their own, beside a rank that has one thread. Atomics
// of single elements lose no update to those of arrays, and the counters lose none either.
//
// run: ranks=3 on=shm
// run: ranks=4 on=mixed device=mlx5
// run: ranks=4 on=mixed device=mlx5 VERBATIM_OSC_SMALL_WINDOW_RANKS=0
// run: ranks=3 on=ib device=mlx5
// run: ranks=3 on=tcp only=full limit=300
#include "support/random.h"
#include "windows.h"
#include <pthread.h>

#define THREADS 3
#define WORDS 2
#define SLICE 16 // Of ints, for each thread of each rank.
#define SLICES_AT 256

static int rank, ranks, threads, rounds;
static struct window shared, own[THREADS];
static MPI_Datatype evens;
static _Atomic int64_t elements, bytes;

// Counters in rank 0's window. The last are not aligned.
static const struct bank {
    MPI_Datatype type;
    int offset, size;
} banks[] = {{MPI_UINT8_T, 0, 1}, {MPI_UINT16_T, 16, 2}, {MPI_INT, 32, 4},     {MPI_INT64_T, 48, 8},
             {MPI_FLOAT, 64, 4},  {MPI_DOUBLE, 80, 8},   {MPI_INT64_T, 125, 8}};

static void store(const struct bank *bank, char *to, int64_t value)
{
    if (bank->type == MPI_DOUBLE)
        memcpy(to, &(double){(double)value}, sizeof(double));
    else if (bank->type == MPI_FLOAT)
        memcpy(to, &(float){(float)value}, sizeof(float));
    else
        memcpy(to, &value, bank->size); // Little-endian.
}

static void add_by_swapping(const struct bank *bank, MPI_Aint at)
{
    for (int64_t expected = -1, found = 0; found != expected; elements++) {
        int64_t desired = (expected = found) + 1;
        CHECK_OK(MPI_Compare_and_swap(&desired, &expected, &found, bank->type, 0, at, shared.win));
        CHECK_OK(MPI_Win_flush(0, shared.win));
    }
}

// Takes the count out, and puts it back with one more.
static void add_by_replacing(const struct bank *bank, MPI_Aint at)
{
    int64_t zero = 0, count = 0;
    CHECK_OK(MPI_Fetch_and_op(&zero, &count, bank->type, 0, at, MPI_REPLACE, shared.win));
    CHECK_OK(MPI_Win_flush_local(0, shared.win));
    count++;
    CHECK_OK(MPI_Accumulate(&count, 1, bank->type, 0, at, 1, bank->type, MPI_SUM, shared.win));
    CHECK_OK(MPI_Win_flush_local(0, shared.win));
    elements += 2;
}

static void add_one(struct rng *rng, const struct bank *bank)
{
    char ones[8 * WORDS], old[8 * WORDS];
    MPI_Datatype type = bank->type;
    MPI_Aint at = window_at(&shared, 0, bank->offset), size = bank->size;
    MPI_Request request = MPI_REQUEST_NULL;
    for (int word = 0; word < WORDS; word++)
        store(bank, ones + word * size, 1);
    int64_t way = rng_below(rng, type == MPI_FLOAT || type == MPI_DOUBLE ? 3 : 5);
    if (way == 0)
        CHECK_OK(MPI_Rget_accumulate(ones, WORDS, type, old, WORDS, type, 0, at, WORDS, type,
                                     MPI_SUM, shared.win, &request));
    for (int word = 0; way > 0 && word < WORDS; word++, at += size) {
        if (way == 1)
            CHECK_OK(MPI_Fetch_and_op(ones, old + word * size, type, 0, at, MPI_SUM, shared.win));
        else if (way == 2)
            CHECK_OK(MPI_Accumulate_c(ones, 1, type, 0, at, 1, type, MPI_SUM, shared.win));
        else
            (way == 3 ? add_by_swapping : add_by_replacing)(bank, at);
    }
    elements += way <= 2 ? WORDS : 0;
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_Win_flush_local(0, shared.win));
}

static void put_and_get(const struct window *window, int target, int thread, int round)
{
    int sent[SLICE], found[SLICE] = {0};
    MPI_Aint at =
        window_at(window, target, SLICES_AT + (rank * THREADS + thread) * (MPI_Aint)sizeof sent);
    MPI_Request request;
    for (int index = 0; index < SLICE; index++)
        sent[index] = round + index;
    CHECK_OK(MPI_Put(sent, SLICE, MPI_INT, target, at, SLICE, MPI_INT, window->win));
    CHECK_OK(MPI_Win_flush(target, window->win));
    CHECK_OK(MPI_Rput(sent, SLICE / 2, MPI_INT, target, at, 1, evens, window->win, &request));
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_Win_flush_all(window->win));
    CHECK_OK(MPI_Get(found, SLICE, MPI_INT, target, at, SLICE, MPI_INT, window->win));
    CHECK_OK(MPI_Win_flush_local_all(window->win));
    CHECK_OK(MPI_Win_sync(window->win));
    for (int index = 0; index < SLICE; index++)
        CHECK_EQ(found[index], round + (index % 2 ? index : index / 2));
    bytes += 5 * sizeof sent / 2;
}

static void *use_shared(void *argument)
{
    int thread = *(int *)argument;
    struct rng rng = rng_stream(rank * THREADS + thread);
    for (int round = 0; round < rounds; round++) {
        for (size_t bank = 0; bank < LENGTH(banks); bank++)
            add_one(&rng, &banks[bank]);
        put_and_get(&shared, (thread + round) % ranks, thread, round);
    }
    return NULL;
}

// A rank with one thread takes its windows in turn, so the others' threads wait for it meanwhile.
static void use_own_window(int thread)
{
    struct window *window = &own[thread];
    int right = (rank + 1) % ranks;
    int64_t one = 1, old;
    MPI_Group all;
    CHECK_OK(MPI_Win_get_group(window->win, &all));
    for (int round = 0; round < 4; round++) {
        MPI_Aint at = window_at(window, right, 0);
        CHECK_OK(MPI_Win_lock(round ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, right, 0, window->win));
        put_and_get(window, right, thread, round);
        CHECK_OK(MPI_Fetch_and_op(&one, &old, MPI_INT64_T, right, at, MPI_SUM, window->win));
        CHECK_OK(MPI_Win_unlock(right, window->win));
        CHECK_EQ(old, 3 * round);

        CHECK_OK(MPI_Win_fence(0, window->win));
        CHECK_OK(
            MPI_Accumulate(&one, 1, MPI_INT64_T, right, at, 1, MPI_INT64_T, MPI_SUM, window->win));
        CHECK_CLASS(MPI_Win_lock_all(0, window->win), MPI_ERR_RMA_SYNC);
        CHECK_OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win));

        old = 3 * round + 3;
        CHECK_OK(MPI_Win_post(all, 0, window->win));
        CHECK_OK(MPI_Win_start(all, 0, window->win));
        CHECK_OK(
            MPI_Accumulate(&old, 1, MPI_INT64_T, right, at, 1, MPI_INT64_T, MPI_MAX, window->win));
        CHECK_OK(MPI_Win_complete(window->win));
        CHECK_OK(MPI_Win_wait(window->win));
    }
    CHECK_OK(MPI_Group_free(&all));
}

static void *use_own(void *argument)
{
    for (int thread = *(int *)argument; thread < THREADS; thread += threads)
        use_own_window(thread);
    return NULL;
}

static void in_threads(void *(*work)(void *))
{
    pthread_t others[THREADS] = {0};
    int numbers[THREADS] = {0};
    for (int thread = 1; thread < threads; thread++) {
        numbers[thread] = thread;
        CHECK_EQ(pthread_create(&others[thread], NULL, work, &numbers[thread]), 0);
    }
    work(numbers);
    for (int thread = 1; thread < threads; thread++)
        CHECK_EQ(pthread_join(others[thread], NULL), 0);
}

static void check_shared(bool is_mapped)
{
    struct counter by_processor = counter_start("osc_cpu_atomics"),
                   by_adapter = counter_start("osc_nic_atomics"),
                   mapped = counter_start("osc_mapped_bytes");
    elements = bytes = 0;
    CHECK_OK(MPI_Win_lock_all(0, shared.win));
    in_threads(use_shared);
    CHECK_OK(MPI_Win_unlock_all(shared.win));
    CHECK_EQ(counter_finish(by_processor) + counter_finish(by_adapter), elements);
    int64_t mapped_bytes = counter_finish(mapped);
    CHECK(is_mapped ? mapped_bytes == bytes : mapped_bytes <= bytes);
    CHECK_OK(MPI_Win_fence(0, shared.win));
    for (const struct bank *bank = banks; rank == 0 && bank < banks + LENGTH(banks); bank++) {
        char total[8] = {0};
        store(bank, total, (int64_t)rounds * ((ranks - 1) * THREADS + 1));
        for (size_t word = 0; word < WORDS; word++)
            CHECK_BYTES(shared.base + bank->offset + word * bank->size, total, bank->size);
    }
}

int main(int argc, char **argv)
{
    int level;
    CHECK_OK(MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level));
    rank = rank_in(MPI_COMM_WORLD);
    ranks = size_of(MPI_COMM_WORLD);
    threads = rank == 1 ? 1 : THREADS;
    CHECK_OK(MPI_Type_vector(SLICE / 2, 1, 2, MPI_INT, &evens));
    CHECK_OK(MPI_Type_commit(&evens));
    MPI_Aint size = SLICES_AT + (MPI_Aint)sizeof(int) * SLICE * THREADS * ranks;
    for (int flavor = 0, flavors = flavor_count(); flavor < flavors; flavor++) {
        test_case("%s", flavor_names[flavor]);
        bool is_mapped = flavor == SHARED || (flavor == ALLOCATE && test_is_on("shm"));
        rounds = (int)quick_or_full(1, 10) * (test_is_emulated() ? 1 : is_mapped ? 3000 : 5);
        shared = window_make(flavor, size, 1, MPI_INFO_NULL);
        check_shared(is_mapped);
        window_free(&shared);
        for (int thread = 0; thread < THREADS; thread++)
            own[thread] = window_make(flavor, size, 1, MPI_INFO_NULL);
        in_threads(use_own);
        for (int thread = 0; thread < THREADS; thread++)
            window_free(&own[thread]);
    }
    CHECK_OK(MPI_Type_free(&evens));
    return MPI_Finalize();
}
