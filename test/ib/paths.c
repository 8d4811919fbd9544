// Messages take the path that they should, as the library's and the port's counters show.
//
// run: ranks=2 on=ib device=real,mlx5,meagre VERBATIM_IB_CONNECT=rdmacm datagrams=no
// run: ranks=2 on=rails VERBATIM_IB_CONNECT=ud datagrams=no
// run: ranks=2 on=pair only=full datagrams=no
#include "support/mpi_check.h"
#include "support/random.h"
#include "support/settings.h"

#define KIB 1024
#define MIB (1024 * 1024)
#define HOLE 0xee

static int rank;

static int64_t sum_of(struct counter counter)
{
    int64_t own = counter_finish(counter), sum;
    CHECK_OK(MPI_Allreduce(&own, &sum, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD));
    return sum;
}

static void send_pattern(int size, uint64_t key)
{
    char *buffer = test_alloc(size);
    if (rank == 0) {
        pattern_fill(buffer, size, key);
        CHECK_OK(MPI_Send(buffer, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD));
    } else {
        CHECK_OK(MPI_Recv(buffer, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        CHECK_PATTERN(buffer, size, key);
    }
    free(buffer);
}

static int64_t total_of(const char *name)
{
    int64_t own = counter_level(name), sum;
    CHECK_OK(MPI_Allreduce(&own, &sum, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD));
    return sum;
}

static void check_connection(struct counter calls, struct counter datagrams)
{
    test_case("connecting");
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    bool by_datagrams = strcmp(test_variable("VERBATIM_IB_CONNECT", "auto"), "ud") == 0;
    CHECK_EQ(sum_of(calls) > 0, !by_datagrams);
    CHECK_EQ(sum_of(datagrams) > 0, by_datagrams);
    CHECK_EQ(total_of("ib_queue_pairs"), 2);
}

static void check_wire(void)
{
    test_case("the port's counters");
    if (!test_device_is("real"))
        return;
    struct counter sent = counter_start("ib_port_packets_sent");
    struct counter received = counter_start("ib_port_packets_received");
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    send_pattern(400 * KIB, 1);
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    usleep(50000);               // The kernel reads some of these counters only every 10 ms.
    CHECK_GE(sum_of(sent), 100); // No MTU is over 4 KiB.
    CHECK_GE(sum_of(received), 100);
}

static void check_ping_pong_is_never_held(void)
{
    test_case("lone messages");
    struct counter held = counter_start("ib_coalesced_packets");
    for (int64_t round = 0, value = 0; round < 100; round++) {
        if (round % 2 == rank) {
            CHECK_OK(MPI_Send(&round, 1, MPI_INT64_T, !rank, 0, MPI_COMM_WORLD));
        } else {
            CHECK_OK(MPI_Recv(&value, 1, MPI_INT64_T, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
            CHECK_EQ(value, round);
        }
    }
    CHECK_EQ(sum_of(held), 0);
}

// A block is `block` bytes, and as many follow it as a hole. With `uneven`, holes grow, which makes
// the layout's description longer than a packet.
struct layout {
    int block;
    bool uneven;
};

static MPI_Aint offset_of(struct layout layout, int index)
{
    return 2 * (MPI_Aint)index * layout.block + (layout.uneven ? index * index % 61 : 0);
}

static MPI_Datatype type_of(struct layout layout, int size)
{
    int count = size / layout.block;
    MPI_Aint *offsets = test_alloc(count * sizeof *offsets);
    for (int index = 0; index < count; index++)
        offsets[index] = offset_of(layout, index);
    MPI_Datatype type;
    CHECK_OK(MPI_Type_create_hindexed_block(count, layout.block, offsets, MPI_BYTE, &type));
    CHECK_OK(MPI_Type_commit(&type));
    free(offsets);
    return type;
}

static char *laid_out(struct layout layout, int size)
{
    char *packed = test_alloc(size), *buffer = memset(test_alloc(2 * size), HOLE, 2 * size);
    pattern_fill(packed, size, size);
    for (int index = 0; index < size / layout.block; index++)
        memcpy(buffer + offset_of(layout, index), packed + index * layout.block, layout.block);
    free(packed);
    return buffer;
}

static void check_layouts(struct layout from, struct layout to, int size, const char *way)
{
    test_case("blocks of %d to blocks of %d", from.block, to.block);
    struct layout own = rank == 0 ? from : to;
    MPI_Datatype type = type_of(own, size);
    char *expected = laid_out(own, size), *buffer = memset(test_alloc(2 * size), HOLE, 2 * size);
    struct counter zero_copy = counter_start("p2p_ib_zero_copy_bytes");
    struct counter packed = counter_start("p2p_ib_packed_bytes");
    struct counter copied = counter_start("ib_rdma_copied_bytes");
    struct counter by_way = counter_start(way ? way : "ib_reads");
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == 0) {
        CHECK_OK(MPI_Send(expected, 1, type, 1, 0, MPI_COMM_WORLD));
    } else {
        CHECK_OK(MPI_Recv(buffer, 1, type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        CHECK_BYTES(buffer, expected, 2 * size);
    }
    CHECK_EQ(sum_of(zero_copy), way ? size : 0);
    CHECK_EQ(sum_of(packed), way ? 0 : size);
    CHECK_EQ(sum_of(copied), 0);
    CHECK_EQ(sum_of(by_way), way ? 1 : 0);
    CHECK_OK(MPI_Type_free(&type));
    free(expected);
    free(buffer);
}

static void check_zero_copy(void)
{
    enum { SIZE = 15 * 16 * KIB, LONG_SIZE = 600 * 4 * KIB };
    const char *read = "p2p_ib_read_messages", *written = "p2p_ib_written_messages";
    struct layout whole = {SIZE, false}, small = {64, false};
    struct layout three = {3 * KIB, false}, five = {5 * KIB, false}, large = {80 * KIB, false};
    check_layouts(whole, whole, SIZE, read);
    check_layouts(whole, three, SIZE, read);
    check_layouts(three, whole, SIZE, written);
    check_layouts(three, five, SIZE, written);
    check_layouts(large, three, SIZE, written);
    check_layouts(small, whole, SIZE, NULL);
    check_layouts(whole, small, SIZE, NULL);
    check_layouts(five, small, SIZE, NULL);
    check_layouts(five, (struct layout){4 * KIB, true}, LONG_SIZE, written);
}

// One block is on the stack and one on the heap, so that no single registration holds both.
static void check_far_apart_blocks(void)
{
    test_case("blocks far apart");
    enum { BLOCK = 48 * KIB };
    char on_stack[BLOCK], *on_heap = test_alloc(BLOCK);
    MPI_Aint addresses[2];
    CHECK_OK(MPI_Get_address(on_stack, &addresses[rank]));
    CHECK_OK(MPI_Get_address(on_heap, &addresses[!rank]));
    MPI_Datatype type;
    CHECK_OK(MPI_Type_create_hindexed_block(2, BLOCK, addresses, MPI_BYTE, &type));
    CHECK_OK(MPI_Type_commit(&type));
    struct counter zero_copy = counter_start("p2p_ib_zero_copy_bytes");
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == 0) {
        pattern_fill(on_stack, BLOCK, 1);
        pattern_fill(on_heap, BLOCK, 2);
        CHECK_OK(MPI_Send(MPI_BOTTOM, 1, type, 1, 0, MPI_COMM_WORLD));
    } else {
        CHECK_OK(MPI_Recv(MPI_BOTTOM, 1, type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        CHECK_PATTERN(on_heap, BLOCK, 1);
        CHECK_PATTERN(on_stack, BLOCK, 2);
    }
    CHECK_EQ(sum_of(zero_copy), 2 * BLOCK);
    CHECK_OK(MPI_Type_free(&type));
    free(on_heap);
}

// The limit follows the port's speed, and a message of just that size is copied.
static void check_eager_limit(void)
{
    test_case("the eager limit");
    MPI_Count limit = setting_read("P2P_IB_EAGER_LIMIT");
    CHECK(!test_device_is("mlx5") || limit == 45 * KIB); // At 100 Gb/s.
    CHECK(!test_is_emulated() || limit == 64 * KIB);
    for (int above = 0; above < 2; above++) {
        struct counter rendezvous = counter_start("p2p_ib_rendezvous_messages");
        send_pattern((int)limit + above, 4);
        CHECK_EQ(sum_of(rendezvous), above);
    }
}

static void check_stripes(void)
{
    test_case("rails");
    // The second rail joins in once it has been tried.
    int64_t striped = 0;
    for (int tries = 0; tries < (test_is_on("rails") ? 200 : 1) && striped == 0; tries++) {
        struct counter counter = counter_start("ib_striped_bytes");
        send_pattern(256 * KIB, tries);
        striped = sum_of(counter);
    }
    if (test_is_on("rails"))
        CHECK_NEAR((double)striped, 128 * KIB, 4 * KIB);
    else
        CHECK_EQ(striped, 0);
    CHECK_EQ(total_of("ib_queue_pairs"), test_is_on("rails") ? 4 : 2);
}

// Soft-RoCE in Linux 6.1 takes 8 MiB at most, and the meagre device far less.
static void check_huge_message(void)
{
    test_case("a message over the port's limit");
    if (test_is_on("rails"))
        return;
    struct counter reads = counter_start("ib_reads");
    send_pattern(9 * MIB + 1, 3);
    CHECK_GE(sum_of(reads), test_device_is("meagre") ? 2 : 1);
}

int main(int argc, char **argv)
{
    struct counter calls = counter_start("ib_handshake_calls");
    struct counter datagrams = counter_start("ib_handshake_datagrams");
    CHECK_OK(MPI_Init(&argc, &argv));
    rank = rank_in(MPI_COMM_WORLD);
    check_connection(calls, datagrams);
    check_ping_pong_is_never_held();
    check_wire();
    check_eager_limit();
    check_stripes();
    check_zero_copy();
    check_far_apart_blocks();
    check_huge_message();
    CHECK_OK(MPI_Finalize());
    return 0;
}
