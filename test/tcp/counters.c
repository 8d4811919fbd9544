// Known traffic shows in TCP's counters: which protocol each message took, and which packets shared
// a system call.
//
// run: ranks=2 on=tcp VERBATIM_P2P_TCP_EAGER_LIMIT=8K
// run: ranks=2 on=tcp VERBATIM_P2P_TCP_EAGER_LIMIT=8K VERBATIM_TCP_COALESCE_AFTER=0
#include "support/settings.h"

enum { LIMIT = 8 << 10, LARGE = 1 << 20, BURST = 1000 };

static char buffer[2 * LARGE];
static int rank;

// `expected` is in the order of `names`.
static void check_message(int count, MPI_Datatype type, const int64_t *expected)
{
    static const char *const names[] = {"p2p_tcp_eager_messages",      "p2p_tcp_eager_bytes",
                                        "p2p_tcp_rendezvous_messages", "p2p_tcp_rendezvous_bytes",
                                        "p2p_tcp_packed_messages",     "p2p_tcp_packed_bytes"};
    struct counter counters[LENGTH(names)];
    for (size_t at = 0; at < LENGTH(names); at++)
        counters[at] = counter_start(names[at]);
    CHECK_OK(rank == 0 ? MPI_Send(buffer, count, type, 1, 0, MPI_COMM_WORLD)
                       : MPI_Recv(buffer, count, type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    for (size_t at = 0; at < LENGTH(names); at++) {
        test_case("%s after a count of %d", names[at], count);
        CHECK_EQ(counter_finish(counters[at]), rank == 0 ? expected[at] : 0);
    }
}

static void check_protocols(void)
{
    MPI_Datatype strided;
    CHECK_OK(MPI_Type_vector(LARGE / 8, 8, 16, MPI_BYTE, &strided));
    CHECK_OK(MPI_Type_commit(&strided));
    check_message(8, MPI_BYTE, (int64_t[6]){1, 8});
    check_message(LIMIT, MPI_BYTE, (int64_t[6]){1, LIMIT});
    check_message(LARGE, MPI_BYTE, (int64_t[6]){0, 0, 1, LARGE});
    check_message(1, strided, (int64_t[6]){0, 0, 1, LARGE, 1, LARGE});
    CHECK_OK(MPI_Type_free(&strided));
}

// Returns how many packets the sender held back. Every other one takes a call of its own.
static int64_t held_of(int window)
{
    static int numbers[BURST];
    static MPI_Request requests[BURST];
    test_case("windows of %d", window);
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    struct counter calls = counter_start("tcp_sends"),
                   held = counter_start("tcp_coalesced_packets");
    for (int at = 0; at < BURST; at++) {
        numbers[at] = rank == 0 ? at : -1;
        CHECK_OK(rank == 0
                     ? MPI_Isend(&numbers[at], 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &requests[at])
                     : MPI_Irecv(&numbers[at], 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &requests[at]));
        if ((at + 1) % window == 0)
            CHECK_OK(MPI_Waitall(window, requests + at + 1 - window, MPI_STATUSES_IGNORE));
    }
    for (int at = 0; at < BURST; at++)
        CHECK_EQ(numbers[at], at);
    int64_t call_count = counter_finish(calls), held_count = counter_finish(held);
    if (rank == 0) {
        CHECK_GE(call_count + held_count, BURST);
        CHECK_LE(call_count, BURST - held_count / 2 + 10);
    }
    return held_count;
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    rank = rank_in(MPI_COMM_WORLD);
    check_protocols();
    int64_t alone = held_of(1), in_bursts = 0;
    // Packets are held only after bursts that ended promptly, which a busy machine can spoil.
    for (int round = 0; round < 10; round++)
        in_bursts += held_of(20);
    if (rank == 0) {
        CHECK_EQ(alone, 0);
        CHECK_EQ(in_bursts > 0, setting_read("TCP_COALESCE_AFTER") > 0);
    }
    return MPI_Finalize();
}
