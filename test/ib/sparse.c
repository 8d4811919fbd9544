// However far apart a datatype's blocks lie, the memory that a send, a receive, a put or a get
// pins and makes resident stays in proportion to its data.
//
// run: ranks=2 on=ib
#include "ib/large_messages.h"

#define BLOCKS_MAX 24
#define BLOCK_MAX (16 * KIB)
#define PINNED_PER_BYTE 4

struct shape {
    int count, lengths[BLOCKS_MAX];
    MPI_Aint offsets[BLOCKS_MAX];
    size_t size, span;
};

// Blocks in any order, with gaps up to some power of two.
static struct shape random_shape(struct rng *rng)
{
    struct shape shape = {.count = 2 + (int)rng_size(rng, BLOCKS_MAX - 2)};
    int64_t gap_max = (int64_t)1 << rng_between(rng, 10, 24);
    for (int at = 0; at < shape.count; at++) {
        int other = (int)rng_below(rng, at + 1), length = (int)rng_between(rng, 5 * KIB, BLOCK_MAX);
        shape.lengths[at] = shape.lengths[other];
        shape.offsets[at] = shape.offsets[other];
        shape.lengths[other] = length;
        shape.offsets[other] = (MPI_Aint)shape.span;
        shape.size += length;
        shape.span += length + 1 + rng_below(rng, gap_max);
    }
    return shape;
}

static size_t resident_bytes(char *area, size_t size)
{
    size_t page = getpagesize(), pages = (size + page - 1) / page, resident = 0;
    unsigned char *states = test_alloc(pages);
    CHECK_EQ(mincore(area, size, states), 0);
    for (size_t at = 0; at < pages; at++)
        resident += states[at] & 1;
    free(states);
    return resident * page;
}

enum call { SEND, RECEIVE, PUT, GET, CALLS };

// Rank 0 has the sparse buffer, and rank 1 the window's memory.
static void move(enum call call, char *area, MPI_Datatype type, char *dense, int size, MPI_Win win)
{
    CHECK_OK(MPI_Win_fence(0, win));
    if (call == SEND || call == RECEIVE)
        transfer(call == RECEIVE, rank ? dense : area, rank ? size : 1, rank ? MPI_BYTE : type);
    else if (rank == 0 && call == PUT)
        CHECK_OK(MPI_Put(area, 1, type, 1, 0, size, MPI_BYTE, win));
    else if (rank == 0)
        CHECK_OK(MPI_Get(area, 1, type, 1, 0, size, MPI_BYTE, win));
    CHECK_OK(MPI_Win_fence(0, win));
}

static void check_shape(const struct shape *shape, enum call call, uint64_t key, char *dense,
                        MPI_Win win)
{
    int size = (int)shape->size;
    MPI_Datatype type;
    CHECK_OK(
        MPI_Type_create_hindexed(shape->count, shape->lengths, shape->offsets, MPI_BYTE, &type));
    CHECK_OK(MPI_Type_commit(&type));
    char *area = map(NULL, shape->span);
    madvise(area, shape->span, MADV_NOHUGEPAGE);
    bool is_source = (call == SEND || call == PUT) == (rank == 0);
    if (is_source)
        pattern_fill(dense, size, key);
    if (is_source && rank == 0)
        CHECK_OK(MPI_Unpack(dense, size, &(int){0}, area, 1, type, comm));

    int64_t pinned = counter_level("ib_pinned_bytes");
    move(call, area, type, dense, size, win);
    int64_t bound = PINNED_PER_BYTE * size + 2 * shape->count * getpagesize();
    CHECK_LE(counter_level("ib_pinned_bytes") - pinned, bound);
    CHECK_LE(resident_bytes(area, shape->span), bound);

    if (rank == 0)
        CHECK_OK(MPI_Pack(area, 1, type, dense, size, &(int){0}, comm));
    CHECK_PATTERN(dense, size, key);
    CHECK_OK(MPI_Type_free(&type));
    CHECK_EQ(munmap(area, shape->span), 0);
}

static void check_few_blocks_are_not_copied(char *dense, MPI_Win win)
{
    test_case("a few blocks far apart");
    struct shape shape = {3, {SIZE, SIZE, SIZE}, {0, 100 * MIB, 50 * MIB}, 3 * SIZE, 101 * MIB};
    struct counter packed = counter_start("p2p_ib_packed_bytes");
    struct counter copied = counter_start("ib_rdma_copied_bytes");
    for (int call = 0; call < CALLS; call++)
        check_shape(&shape, call, call + 1, dense, win);
    CHECK_EQ(counter_finish(packed), 0);
    CHECK(counter_finish(copied) < (int64_t)KIB || test_limits_connections());
}

static void check_short_message(char *dense)
{
    test_case("a message that fills little of its receive");
    char *area = map(NULL, 64 * MIB);
    madvise(area, 64 * MIB, MADV_NOHUGEPAGE);
    MPI_Datatype halves;
    CHECK_OK(MPI_Type_vector(2, 30 * MIB, 32 * MIB, MPI_BYTE, &halves));
    CHECK_OK(MPI_Type_commit(&halves));
    transfer(0, rank ? area : dense, rank ? 1 : SIZE, rank ? halves : MPI_BYTE);
    transfer(0, rank ? area : dense, rank ? 64 * MIB : SIZE, MPI_BYTE);
    CHECK_LE(resident_bytes(area, 64 * MIB), SIZE);
    CHECK_OK(MPI_Type_free(&halves));
    CHECK_EQ(munmap(area, 64 * MIB), 0);
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    rank = rank_in(comm);
    char *dense = map(NULL, BLOCKS_MAX * BLOCK_MAX);
    MPI_Win win;
    CHECK_OK(MPI_Win_create(dense, BLOCKS_MAX * BLOCK_MAX, 1, MPI_INFO_NULL, comm, &win));
    check_few_blocks_are_not_copied(dense, win);
    check_short_message(dense);
    struct rng rng = rng_stream(2);
    for (int round = 0; round < quick_or_full(40, 1000); round++) {
        test_case("random shapes, round %d", round);
        struct shape shape = random_shape(&rng);
        check_shape(&shape, round % CALLS, 100 + round, dense, win);
    }
    CHECK_OK(MPI_Win_free(&win));
    CHECK_OK(MPI_Finalize());
    return 0;
}
