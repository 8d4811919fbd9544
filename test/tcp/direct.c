// Large messages, puts and gets go between users' buffers and the socket with no
// copy, if their blocks are large. Any two layouts give the right bytes, and leave the holes alone.
// With tiny socket buffers, reads and writes end anywhere.
//
// run: ranks=2 on=tcp
// run: ranks=2 on=tcp socket_buffers=4K args=tiny
#include "support/mpi_check.h"
#include "support/random.h"

enum way { MESSAGE, UNEXPECTED, PUT, GET, WAYS };
enum { LARGE = 2 << 20, ROOM = 3 * LARGE, MOST_BLOCKS = 5000 };

static const char *const way_names[] = {"message", "unexpected message", "put", "get"};
static char memory[ROOM], expected[ROOM], data[LARGE];
static MPI_Win window;
static int rank;

struct blocks {
    int count, sizes[MOST_BLOCKS], offsets[MOST_BLOCKS];
    MPI_Datatype type;
};

// Blocks of `typical` bytes, give or take a half.
static void draw_blocks(struct blocks *blocks, struct rng *rng, int bytes, int typical)
{
    int offset = (int)rng_below(rng, 100);
    for (blocks->count = 0; bytes > 0; blocks->count++) {
        int size = (int)rng_between(rng, typical - typical / 2, typical + typical / 2);
        size = size > bytes || blocks->count == MOST_BLOCKS - 1 ? bytes : size;
        blocks->sizes[blocks->count] = size;
        blocks->offsets[blocks->count] = offset;
        offset += size + (int)rng_between(rng, 1, 100);
        bytes -= size;
    }
    CHECK_OK(
        MPI_Type_indexed(blocks->count, blocks->sizes, blocks->offsets, MPI_BYTE, &blocks->type));
    CHECK_OK(MPI_Type_commit(&blocks->type));
}

// Returns how far they reach, with some bytes beyond.
static int lay_out(char *place, const struct blocks *blocks, bool has_data)
{
    int last = blocks->count - 1, reach = blocks->offsets[last] + blocks->sizes[last] + 100;
    memset(place, 0x55, reach);
    for (int at = 0, done = 0; has_data && at <= last; done += blocks->sizes[at++])
        memcpy(place + blocks->offsets[at], data + done, blocks->sizes[at]);
    return reach;
}

// From rank 0 to rank 1.
static void carry(enum way way, MPI_Datatype from, MPI_Datatype to)
{
    CHECK_OK(MPI_Win_fence(0, window));
    if (way == UNEXPECTED && rank == 1)
        CHECK_OK(MPI_Probe(0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    if (way == MESSAGE || way == UNEXPECTED)
        CHECK_OK(rank == 0 ? MPI_Send(memory, 1, from, 1, 0, MPI_COMM_WORLD)
                           : MPI_Recv(memory, 1, to, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    if (way == PUT && rank == 0)
        CHECK_OK(MPI_Put(memory, 1, from, 1, 0, 1, to, window));
    if (way == GET && rank == 1)
        CHECK_OK(MPI_Get(memory, 1, to, 0, 0, 1, from, window));
    CHECK_OK(MPI_Win_fence(0, window));
}

// Returns the bytes that this rank did not copy.
static int64_t check_transfer(enum way way, struct rng *rng, int bytes, int from_block,
                              int to_block)
{
    static struct blocks sides[2];
    test_case("%s of %d bytes, blocks of %d to %d", way_names[way], bytes, from_block, to_block);
    draw_blocks(&sides[0], rng, bytes, from_block);
    draw_blocks(&sides[1], rng, bytes, to_block);
    pattern_fill(data, bytes, rng_next(rng));
    lay_out(memory, &sides[rank], rank == 0);
    struct counter direct =
        counter_start(rank == 0 ? "tcp_direct_sent_bytes" : "tcp_direct_received_bytes");
    carry(way, sides[0].type, sides[1].type);
    CHECK_BYTES(memory, expected, lay_out(expected, &sides[rank], true));
    CHECK_OK(MPI_Type_free(&sides[0].type));
    CHECK_OK(MPI_Type_free(&sides[1].type));
    return counter_finish(direct);
}

int main(int argc, char **argv)
{
    bool is_tiny = argc > 1;
    CHECK_OK(MPI_Init(&argc, &argv));
    rank = rank_in(MPI_COMM_WORLD);
    CHECK_OK(MPI_Win_create(memory, ROOM, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window));
    struct rng rng = rng_stream(0);
    for (enum way way = 0; !is_tiny && way < WAYS; way++)
        for (int layouts = 0; layouts < 4; layouts++) {
            int64_t direct = check_transfer(way, &rng, LARGE, layouts & 1 ? 16384 : 2 * LARGE,
                                            layouts & 2 ? 16384 : 2 * LARGE);
            // A read for a header may bring some data with it.
            CHECK_GE(direct, LARGE / 4 * 3);
        }
    for (int64_t round = quick_or_full(150, 3000); round > 0; round--) {
        int most = is_tiny ? LARGE / 8 : LARGE;
        int bytes = 1 + (int)(round % 2 ? rng_below(&rng, most) : rng_size(&rng, most - 1));
        int from_block = 1 + (int)rng_size(&rng, most), to_block = 1 + (int)rng_size(&rng, most);
        check_transfer(rng_below(&rng, WAYS), &rng, bytes, from_block, to_block);
    }
    CHECK_OK(MPI_Win_free(&window));
    return MPI_Finalize();
}
