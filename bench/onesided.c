// One-sided latency and bandwidth from rank 0 to rank 1, in a window from MPI_Win_allocate. The
// target only waits, except in the rows with fences and with post and start.
#include "harness.h"

#define LARGEST (4096 * KIB)
#define ARRAY (64 * KIB)

// Each kind of row has its own part of the window.
#define PUT_AT 0
#define GET_AT LARGEST
#define COUNTER_AT (2 * LARGEST)
#define SWAP_AT (COUNTER_AT + 64)
#define DOUBLES_AT (COUNTER_AT + 4 * KIB)
#define WORDS_AT (DOUBLES_AT + ARRAY)
#define WINDOW_BYTES (WORDS_AT + ARRAY)

static MPI_Win win = MPI_WIN_NULL;
static char *memory;
static uint64_t *buffer;
static uint64_t serial;

// True on the origin.
static bool prepare(void)
{
    if (win == MPI_WIN_NULL) {
        buffer = bench_alloc(LARGEST);
        MPI_Win_allocate(WINDOW_BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win);
        memset(memory, 0, WINDOW_BYTES);
        bench_write((uint64_t *)(memory + GET_AT), LARGEST, 1);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    }
    return bench_rank == 0;
}

static bool prepare_and_lock(int type)
{
    return prepare() && MPI_Win_lock(type, 1, 0, win) == MPI_SUCCESS;
}

static void put(long bytes)
{
    bench_write(buffer, bytes, ++serial);
    MPI_Put(buffer, (int)bytes, MPI_BYTE, 1, PUT_AT, (int)bytes, MPI_BYTE, win);
}

static uint64_t unlock_and_read(MPI_Aint at)
{
    uint64_t word;
    MPI_Get(&word, 8, MPI_BYTE, 1, at, 8, MPI_BYTE, win);
    MPI_Win_unlock(1, win);
    return word;
}

static void put_flush(long rounds, long bytes)
{
    if (!prepare_and_lock(MPI_LOCK_SHARED))
        return;
    for (long round = 0; round < rounds; round++) {
        put(bytes);
        MPI_Win_flush(1, win);
    }
    bench_check(unlock_and_read(PUT_AT) == serial, "a put");
}

static void get_flush(long rounds, long bytes)
{
    if (!prepare_and_lock(MPI_LOCK_SHARED))
        return;
    for (long round = 0; round < rounds; round++) {
        buffer[0] = 0;
        MPI_Get(buffer, (int)bytes, MPI_BYTE, 1, GET_AT, (int)bytes, MPI_BYTE, win);
        MPI_Win_flush(1, win);
        bench_check(bench_holds(buffer, bytes, 1), "a get");
    }
    MPI_Win_unlock(1, win);
}

static void fetch_add(long rounds, long swaps)
{
    static int64_t counts[2];
    if (!prepare_and_lock(MPI_LOCK_SHARED))
        return;
    for (long round = 0; round < rounds; round++) {
        int64_t one = 1, old, expected = counts[swaps]++;
        if (swaps)
            MPI_Compare_and_swap(&counts[1], &expected, &old, MPI_INT64_T, 1, SWAP_AT, win);
        else
            MPI_Fetch_and_op(&one, &old, MPI_INT64_T, 1, COUNTER_AT, MPI_SUM, win);
        MPI_Win_flush(1, win);
        bench_check(old == expected, "an atomic");
    }
    MPI_Win_unlock(1, win);
}

enum array { DOUBLES, WORDS, WORDS_EXCLUSIVELY };

static void accumulate(long rounds, long array)
{
    static int64_t totals[2];
    static uint64_t *ones[2];
    if (!prepare_and_lock(array == WORDS_EXCLUSIVELY ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED))
        return;
    bool is_word = array != DOUBLES;
    union {
        double real;
        uint64_t word;
    } value = {1};
    if (!ones[is_word]) {
        ones[is_word] = bench_alloc(ARRAY);
        for (long at = 0; at < ARRAY / 8; at++)
            ones[is_word][at] = is_word ? 1 : value.word;
    }
    MPI_Datatype type = is_word ? MPI_INT64_T : MPI_DOUBLE;
    MPI_Aint at = is_word ? WORDS_AT : DOUBLES_AT;
    for (long round = 0; round < rounds; round++) {
        MPI_Accumulate(ones[is_word], ARRAY / 8, type, 1, at, ARRAY / 8, type, MPI_SUM, win);
        MPI_Win_flush(1, win);
    }
    totals[is_word] += rounds;
    value.word = unlock_and_read(at + ARRAY - 8);
    bench_check((is_word ? (int64_t)value.word : (int64_t)value.real) == totals[is_word], "a sum");
}

static void put_lock(long rounds, long bytes)
{
    for (long round = 0; round < rounds && prepare_and_lock(MPI_LOCK_EXCLUSIVE); round++) {
        put(bytes);
        MPI_Win_unlock(1, win);
    }
}

static void put_fence(long rounds, long bytes)
{
    bool is_origin = prepare();
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    for (long round = 0; round < rounds; round++) {
        if (is_origin)
            put(bytes);
        MPI_Win_fence(round + 1 < rounds ? 0 : MPI_MODE_NOSUCCEED, win);
    }
}

static void put_pscw(long rounds, long bytes)
{
    bool is_origin = prepare();
    MPI_Group all, other;
    MPI_Win_get_group(win, &all);
    MPI_Group_incl(all, 1, &(int){is_origin}, &other);
    for (long round = 0; round < rounds && bench_rank < 2; round++) {
        if (is_origin) {
            MPI_Win_start(other, 0, win);
            put(bytes);
            MPI_Win_complete(win);
        } else {
            MPI_Win_post(other, 0, win);
            MPI_Win_wait(win);
        }
    }
    MPI_Group_free(&all);
    MPI_Group_free(&other);
}

static void finish(void)
{
    if (win != MPI_WIN_NULL)
        MPI_Win_free(&win);
}

static const struct row rows[] = {
    {"put-flush-8B", put_flush, 8, 0, 0},
    {"put-flush-4MiB", put_flush, LARGEST, 0, LARGEST},
    {"get-flush-8B", get_flush, 8, 0, 0},
    {"get-flush-4MiB", get_flush, LARGEST, 0, LARGEST},
    {"fetch-add", fetch_add, false, 0, 0},
    {"compare-swap", fetch_add, true, 0, 0},
    {"accumulate-64KiB", accumulate, DOUBLES, 0, ARRAY},
    {"accumulate-int64-64KiB", accumulate, WORDS, 0, ARRAY},
    {"accumulate-excl-64KiB", accumulate, WORDS_EXCLUSIVELY, 0, ARRAY},
    {"put-lock-8B", put_lock, 8, 0, 0},
    {"put-fence-8B", put_fence, 8, 0, 0},
    {"put-pscw-8B", put_pscw, 8, 0, 0},
};

int main(int argc, char **argv)
{
    return bench_main(argc, argv, rows, sizeof rows / sizeof rows[0], finish);
}
