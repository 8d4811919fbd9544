// Ranks are killed at seeded moments while all make windows of every flavour, use them under every
// kind of synchronisation, and free them. A rank that meets an error frees its window at once,
// whatever epoch is open. No call hangs or gives a wrong value, and every window goes. An argument
// chooses one kind of epoch.
//
// run: ranks=5 on=mixed device=mlx5,meagre mpirun="--with-ft" VERBATIM_IB_TIMEOUT=4s
// run: ranks=4 on=ib device=real mpirun="--with-ft" split=no
// run: ranks=16 on=shm mpirun="--with-ft" only=full limit=300
// run: ranks=5 on=tcp mpirun="--with-ft"
// run: ranks=7 on=mixed device=mlx5 mpirun="--with-ft" VERBATIM_IB_TIMEOUT=4s VERBATIM_OSC_SMALL_WINDOW_RANKS=0
// run: ranks=9 on=tcp mpirun="--with-ft" only=full VERBATIM_OSC_SMALL_WINDOW_RANKS=0
#include "support/kill.h"

#define BLOCK 6000
#define ROUNDS 4

struct memory {
    int64_t word, pair[2];
    double sums[100];
    char block[BLOCK], extra[8];
};

// One step's window. The buffers outlive an epoch that fails.
static struct {
    MPI_Win win;
    MPI_Aint bases[30];
    struct memory *memory, own;
    int rank, size, left, right;
    bool is_dynamic;
} at;

static const char *chosen_epoch;

#define PLACE(rank, member) (at.bases[rank] + (MPI_Aint)offsetof(struct memory, member))

static bool put_block(int key)
{
    pattern_fill(at.own.block, BLOCK, key + at.rank);
    return SUCCEEDED(MPI_Put(at.own.block, BLOCK, MPI_BYTE, at.right, PLACE(at.right, block), BLOCK,
                             MPI_BYTE, at.win));
}

static bool by_fence(int round)
{
    if (!SUCCEEDED(MPI_Win_fence(0, at.win)) || !put_block(round) ||
        !SUCCEEDED(MPI_Win_fence(MPI_MODE_NOSUCCEED, at.win)))
        return false;
    CHECK_PATTERN(at.memory->block, BLOCK, round + at.left);
    return true;
}

static bool by_post_and_start(int round)
{
    MPI_Group all, left, right;
    CHECK_OK(MPI_Win_get_group(at.win, &all));
    CHECK_OK(MPI_Group_incl(all, 1, &at.left, &left));
    CHECK_OK(MPI_Group_incl(all, 1, &at.right, &right));
    bool worked = SUCCEEDED(MPI_Win_post(left, 0, at.win)) &&
                  SUCCEEDED(MPI_Win_start(right, 0, at.win)) && put_block(round) &&
                  SUCCEEDED(MPI_Win_complete(at.win));
    for (int done = 0; worked && !done;)
        worked = round % 2 ? SUCCEEDED(MPI_Win_test(at.win, &done))
                           : (done = SUCCEEDED(MPI_Win_wait(at.win)));
    if (worked)
        CHECK_PATTERN(at.memory->block, BLOCK, round + at.left);
    MPI_Group_free(&all);
    MPI_Group_free(&left);
    MPI_Group_free(&right);
    return worked;
}

static bool get_pair(int target)
{
    return SUCCEEDED(MPI_Get(at.own.pair, 2, MPI_INT64_T, target, PLACE(target, pair), 2,
                             MPI_INT64_T, at.win)) &&
           SUCCEEDED(MPI_Win_flush(target, at.win));
}

// Writers keep the pair equal, but for a moment. One that dies in that moment must be reported.
static bool count_up_pair(int target)
{
    for (int half = 0; half < 2; half++) {
        at.own.pair[half]++;
        if (!SUCCEEDED(MPI_Put(&at.own.pair[half], 1, MPI_INT64_T, target,
                               PLACE(target, pair) + (MPI_Aint)8 * half, 1, MPI_INT64_T, at.win)) ||
            !SUCCEEDED(MPI_Win_flush(target, at.win)))
            return false;
    }
    return true;
}

static bool by_lock(int round)
{
    int target = at.size - 1 - round / 3;
    bool writes = (round + at.rank) % 3;
    if (!SUCCEEDED(
            MPI_Win_lock(writes ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, target, 0, at.win)) ||
        !get_pair(target))
        return false;
    CHECK_EQ(at.own.pair[0], at.own.pair[1]);
    return (!writes || count_up_pair(target)) && SUCCEEDED(MPI_Win_unlock(target, at.win));
}

static bool by_lock_all(int round)
{
    if (round > 0 && at.rank % 2)
        return by_lock(round);
    if (!SUCCEEDED(MPI_Win_lock_all(0, at.win)) || !get_pair(at.size - 1))
        return false;
    CHECK_EQ(at.own.pair[0], at.own.pair[1]);
    return SUCCEEDED(MPI_Win_flush_all(at.win)) && SUCCEEDED(MPI_Win_unlock_all(at.win));
}

static bool by_atomics(int round)
{
    static const int64_t one = 1, never = -1;
    static double ones[LENGTH(at.own.sums)];
    int target = at.size - 1, count = LENGTH(ones);
    for (int index = 0; index < count; index++)
        ones[index] = 1;
    MPI_Aint word = PLACE(target, word);
    if (!SUCCEEDED(MPI_Win_lock(MPI_LOCK_SHARED, target, 0, at.win)) ||
        !SUCCEEDED(
            MPI_Fetch_and_op(&one, &at.own.pair[0], MPI_INT64_T, target, word, MPI_SUM, at.win)) ||
        !SUCCEEDED(MPI_Compare_and_swap(&one, &never, &at.own.pair[1], MPI_INT64_T, target, word,
                                        at.win)) ||
        (round > 0 && // This takes the word from the adapter, and leaves its value.
         !SUCCEEDED(MPI_Accumulate(&one, 1, MPI_INT64_T, target, word, 1, MPI_INT64_T, MPI_PROD,
                                   at.win))) ||
        !SUCCEEDED(MPI_Get_accumulate(ones, count, MPI_DOUBLE, at.own.sums, count, MPI_DOUBLE,
                                      target, PLACE(target, sums), count, MPI_DOUBLE, MPI_SUM,
                                      at.win)) ||
        !SUCCEEDED(MPI_Win_unlock(target, at.win)))
        return false;
    CHECK(at.own.pair[0] >= round && at.own.pair[0] < at.own.pair[1]);
    CHECK(at.own.pair[1] <= (int64_t)ROUNDS * at.size && at.own.sums[count - 1] >= round);
    return true;
}

static bool by_requests(int round)
{
    static char back[BLOCK];
    MPI_Aint block = PLACE(at.right, block);
    MPI_Request request;
    pattern_fill(at.own.block, BLOCK, round);
    if (!SUCCEEDED(MPI_Win_lock(MPI_LOCK_SHARED, at.right, 0, at.win)) ||
        !SUCCEEDED(MPI_Rput(at.own.block, BLOCK, MPI_BYTE, at.right, block, BLOCK, MPI_BYTE, at.win,
                            &request)) ||
        !SUCCEEDED(MPI_Wait(&request, MPI_STATUS_IGNORE)) ||
        !SUCCEEDED(MPI_Win_flush(at.right, at.win)) ||
        !SUCCEEDED(MPI_Rget_accumulate(NULL, 0, MPI_BYTE, back, BLOCK, MPI_BYTE, at.right, block,
                                       BLOCK, MPI_BYTE, MPI_NO_OP, at.win, &request)))
        return false;
    if (round % 2)
        CHECK_OK(MPI_Request_free(&request));
    else if (!SUCCEEDED(MPI_Wait(&request, MPI_STATUS_IGNORE)))
        return false;
    if (!SUCCEEDED(MPI_Win_unlock(at.right, at.win)))
        return false;
    CHECK_PATTERN(back, BLOCK, round);
    return true;
}

static bool make(MPI_Comm comm, int64_t flavor)
{
    static struct memory own_memory;
    MPI_Aint size = sizeof own_memory;
    MPI_Info none = MPI_INFO_NULL;
    at.memory = &own_memory;
    at.is_dynamic = flavor == 0;
    if (at.is_dynamic)
        return SUCCEEDED(MPI_Win_create_dynamic(none, comm, &at.win));
    if (flavor == 1)
        return SUCCEEDED(MPI_Win_create(at.memory, size, 1, none, comm, &at.win));
    if (flavor == 2 || test_spans_hosts())
        return SUCCEEDED(MPI_Win_allocate(size, 1, none, comm, &at.memory, &at.win));
    return SUCCEEDED(MPI_Win_allocate_shared(size, 1, none, comm, &at.memory, &at.win));
}

static bool use(MPI_Comm comm, bool (*epoch)(int round))
{
    MPI_Aint base = 0;
    memset(at.memory, 0, sizeof *at.memory);
    if (at.is_dynamic) {
        CHECK_OK(MPI_Win_attach(at.win, at.memory, offsetof(struct memory, extra)));
        CHECK_OK(MPI_Get_address(at.memory, &base));
    }
    if (!SUCCEEDED(MPI_Allgather(&base, 1, MPI_AINT, at.bases, 1, MPI_AINT, comm)))
        return false;
    for (int round = 0; round < ROUNDS; round++) {
        if (at.is_dynamic) { // So that origins must ask again.
            CHECK_OK(MPI_Win_attach(at.win, at.memory->extra, sizeof at.memory->extra));
            CHECK_OK(MPI_Win_detach(at.win, at.memory->extra));
        }
        if (!epoch(round))
            return false;
    }
    return true;
}

static bool work(MPI_Comm comm, struct rng *rng, int step)
{
    static bool (*const epochs[])(int) = {by_fence,    by_post_and_start, by_lock,
                                          by_lock_all, by_atomics,        by_requests};
    at.rank = rank_in(comm);
    at.size = size_of(comm);
    at.left = (at.rank + at.size - 1) % at.size;
    at.right = (at.rank + 1) % at.size;
    int64_t flavor = rng_below(rng, 4),
            epoch = chosen_epoch ? *chosen_epoch - '0' : rng_below(rng, LENGTH(epochs));
    test_case("step %d, flavor %d, epoch %d", step, (int)flavor, (int)epoch);
    if (!make(comm, flavor))
        return false;
    CHECK_OK(MPI_Win_set_errhandler(at.win, MPI_ERRORS_RETURN));
    bool worked = use(comm, epochs[epoch]);
    if (!worked)
        CHECK_OK(MPIX_Comm_revoke(comm));
    worked &= SUCCEEDED(MPI_Win_free(&at.win));
    CHECK(at.win == MPI_WIN_NULL);
    return worked;
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    chosen_epoch = argv[1];
    MPI_Comm survivors = work_while_ranks_die(work);
    CHECK_OK(MPI_Comm_free(&survivors));
    return MPI_Finalize();
}
