// The queues follow the demand: many senders make the shared receive queue grow, and a long run of
// puts finds the room that the first ones have left. Every size near the inline limits arrives.
//
// run: ranks=10 on=ib device=mlx5,bnxt_re datagrams=no
// run: ranks=3 on=ib device=real VERBATIM_IB_BUFFERS=24 datagrams=no
#include "support/mpi_check.h"
#include "support/random.h"
#include <fcntl.h>

#define LARGEST 300

static int rank, size;

static void check_small_sizes(MPI_Win window, const char *exposed)
{
    test_case("small sizes");
    char bytes[LARGEST];
    for (int count = 1; count <= LARGEST && rank < 2; count++) {
        if (rank == 0) {
            pattern_fill(bytes, count, count);
            CHECK_OK(MPI_Put(bytes, count, MPI_BYTE, 1, 0, count, MPI_BYTE, window));
            CHECK_OK(MPI_Win_flush(1, window));
            CHECK_OK(MPI_Send(bytes, count, MPI_BYTE, 1, 0, MPI_COMM_WORLD));
            CHECK_OK(MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        } else {
            CHECK_OK(MPI_Recv(bytes, count, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
            CHECK_OK(MPI_Win_sync(window));
            CHECK_PATTERN(bytes, count, count);
            CHECK_PATTERN(exposed, count, count);
            CHECK_OK(MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD));
        }
    }
}

// On a busy machine the adapter may fall behind, so one round without queueing is enough.
static void check_long_run_of_puts(MPI_Win window)
{
    test_case("puts with no progress between them");
    for (int64_t round = 0, queued = 1; rank == 0 && queued; round++) {
        CHECK_LT(round, 20);
        struct counter counter = counter_start("ib_queued_operations");
        for (int at = 0; at < 150; at++) {
            CHECK_OK(MPI_Put(&round, 1, MPI_INT64_T, 1, 0, 1, MPI_INT64_T, window));
            usleep(500);
        }
        queued = counter_finish(counter);
        CHECK_OK(MPI_Win_flush(1, window));
    }
}

// Small messages wake nobody until a sender's last credit, so they pile up while rank 0 is away.
static void check_many_senders(void)
{
    test_case("many senders");
    const char *setting = getenv("VERBATIM_IB_BUFFERS");
    int first_buffers = (setting ? atoi(setting) : 384) / 3 * 2;
    int each = first_buffers / (size - 1) - 1, has_grown = false;
    for (int round = 0, value; !has_grown; round++) {
        CHECK_LT(round, 20);
        for (int at = 0; at < each && rank > 0; at++)
            CHECK_OK(MPI_Send(&at, 1, MPI_INT, 0, 0, MPI_COMM_WORLD));
        if (rank == 0)
            usleep(100000 * (round + 1));
        for (int at = 0; at < each * (size - 1) && rank == 0; at++) {
            CHECK_OK(
                MPI_Recv(&value, 1, MPI_INT, 1 + at / each, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
            CHECK_EQ(value, at % each);
        }
        has_grown = counter_level("ib_receive_buffers") >= 2 * first_buffers;
        CHECK_OK(MPI_Bcast(&has_grown, 1, MPI_INT, 0, MPI_COMM_WORLD));
    }
    CHECK_LE(counter_level("ib_receive_buffers"), 16 * first_buffers);
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    char *exposed;
    MPI_Win window;
    CHECK_OK(MPI_Win_allocate(LARGEST, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &window));
    CHECK_OK(MPI_Win_lock_all(0, window));
    check_small_sizes(window, exposed);
    check_long_run_of_puts(window);
    CHECK_OK(MPI_Win_unlock_all(window));
    CHECK_OK(MPI_Win_free(&window));
    if (size > 2)
        check_many_senders();
    CHECK_OK(MPI_Finalize());
    return 0;
}
