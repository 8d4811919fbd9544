// For conflicts.sh: in epochs of random accesses, the checker finds a conflict at a target if and
// only if a model of each byte has one there.
#include "support/mpi_check.h"
#include "support/random.h"

enum { BYTES = 384, MOST_RANKS = 4, MOST_ACCESSES = 4, LONGEST = 4 * 3 * 8 };
enum operation { PUT, GET, ADD, FETCH, OPERATIONS };
enum synchronisation { FENCE, START, LOCK_ALL };

struct access {
    enum operation operation;
    int target, offset, element_size, blocks, length, stride;
    int element_at[BYTES]; // 1 + where the element starts that has this byte, or 0.
};

static MPI_Win window;

// Under a start, a read is over at MPI_Win_complete, so whether it meets a write is up to timing.
static struct access draw(struct rng *rng, int ranks, enum synchronisation synchronisation)
{
    struct access access = {.operation = rng_below(rng, OPERATIONS)};
    if (synchronisation == START)
        access.operation = access.operation == PUT ? PUT : ADD;
    access.target = (int)rng_below(rng, ranks);
    access.element_size = 1 << rng_between(rng, 0, 3);
    access.blocks = (int)rng_between(rng, 1, 4);
    access.length = (int)rng_between(rng, 1, 3);
    access.stride = (access.length + (int)rng_below(rng, 3)) * (rng_one_in(rng, 4) ? -1 : 1);
    access.offset = BYTES / 2 - 32 + (int)rng_below(rng, 16) * (rng_one_in(rng, 4) ? 1 : 4);
    for (int block = 0; block < access.blocks; block++)
        for (int byte = 0; byte < access.length * access.element_size; byte++) {
            int at = access.offset + block * access.stride * access.element_size + byte;
            access.element_at[at] = 1 + at - byte % access.element_size;
        }
    return access;
}

static bool writes(const struct access *access)
{
    return access->operation == PUT || access->operation == ADD;
}

static bool conflict(const struct access *one, const struct access *other)
{
    bool may_be_atomic = one->operation >= ADD && other->operation >= ADD &&
                         one->element_size == other->element_size;
    for (int at = 0; at < BYTES && (writes(one) || writes(other)); at++)
        if (one->element_at[at] && other->element_at[at] &&
            !(may_be_atomic && one->element_at[at] == other->element_at[at]))
            return true;
    return false;
}

static void issue(const struct access *access, char *buffer)
{
    MPI_Datatype by_size[] = {
        [1] = MPI_INT8_T, [2] = MPI_INT16_T, [4] = MPI_INT32_T, [8] = MPI_INT64_T};
    MPI_Datatype element = by_size[access->element_size], type;
    MPI_Type_vector(access->blocks, access->length, access->stride, element, &type);
    MPI_Type_commit(&type);
    int count = access->blocks * access->length, target = access->target, at = access->offset;
    if (access->operation == PUT)
        MPI_Put(buffer, count, element, target, at, 1, type, window);
    else if (access->operation == GET)
        MPI_Get(buffer, count, element, target, at, 1, type, window);
    else if (access->operation == ADD)
        MPI_Accumulate(buffer, count, element, target, at, 1, type, MPI_SUM, window);
    else
        MPI_Get_accumulate(NULL, 0, element, buffer, count, element, target, at, 1, type, MPI_NO_OP,
                           window);
    MPI_Type_free(&type);
}

static void open_epoch(enum synchronisation synchronisation, MPI_Group all)
{
    if (synchronisation == FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    } else if (synchronisation == START) {
        MPI_Win_post(all, 0, window);
        MPI_Win_start(all, 0, window);
    } else {
        MPI_Win_lock_all(0, window);
    }
}

static void close_epoch(enum synchronisation synchronisation)
{
    if (synchronisation == FENCE) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    } else if (synchronisation == START) {
        MPI_Win_complete(window);
        MPI_Win_wait(window);
    } else {
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_unlock_all(window);
    }
}

// Returns whether this rank is the target of a conflict. Under locks nobody fetches atomically,
// since flags that are polled are spared.
static bool run_epoch(struct rng *rng, enum synchronisation synchronisation, MPI_Group all)
{
    static struct access here[MOST_RANKS * MOST_ACCESSES];
    static char buffers[MOST_ACCESSES][LONGEST];
    int rank = rank_in(MPI_COMM_WORLD), ranks = size_of(MPI_COMM_WORLD), count = 0;
    bool has_conflict = false;
    open_epoch(synchronisation, all);
    for (int origin = 0; origin < ranks; origin++)
        for (int left = (int)rng_between(rng, 1, MOST_ACCESSES); left--;) {
            struct access access = draw(rng, ranks, synchronisation);
            if (synchronisation == LOCK_ALL && access.operation == FETCH)
                access.operation = GET;
            if (origin == rank)
                issue(&access, buffers[left]);
            if (access.target != rank)
                continue;
            for (int at = 0; at < count; at++)
                has_conflict |= conflict(&access, &here[at]);
            here[count++] = access;
        }
    close_epoch(synchronisation);
    return has_conflict;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK_LE(size_of(MPI_COMM_WORLD), MOST_RANKS);
    MPI_Group all;
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    struct rng rng = rng_stream(0);
    struct counter errors = counter_start("check_errors");
    int epochs = test_is_emulated() ? 60 : (int)quick_or_full(300, 6000);
    for (enum synchronisation synchronisation = FENCE; synchronisation <= LOCK_ALL;
         synchronisation++) {
        void *memory;
        MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
        int with_conflict = 0;
        for (int epoch = 0; epoch < epochs; epoch++) {
            int64_t before = counter_read(errors);
            MPI_Barrier(MPI_COMM_WORLD);
            bool has_conflict = run_epoch(&rng, synchronisation, all);
            MPI_Barrier(MPI_COMM_WORLD);
            CHECKF((counter_read(errors) > before) == has_conflict,
                   "epoch %d of synchronisation %d: the model has %s conflict", epoch,
                   synchronisation, has_conflict ? "a" : "no");
            with_conflict += has_conflict;
        }
        CHECK(with_conflict > 0 && with_conflict < epochs);
        MPI_Win_free(&window);
    }
    counter_finish(errors);
    MPI_Group_free(&all);
    printf("rank %d agrees with the model\n", rank_in(MPI_COMM_WORLD));
    MPI_Finalize();
    return 0;
}
