// A long burst of small messages shares verbs sends, but none is held past a wait or a blocking
// call, in a short burst, or by a program that computes after its bursts. A receiver outside MPI
// holds up no sender, however many there are.
//
// run: ranks=4 on=ib VERBATIM_IB_BUFFERS=48 datagrams=no
// run: ranks=2 on=ib device=strict VERBATIM_IB_COALESCE_AFTER=0
#include "support/mpi_check.h"
#include "support/random.h"
#include <fcntl.h>

#define BURST 64
#define SHORT_BURST 8

static int rank, size;

// Files carry the signals, so that no MPI call makes progress.
static void signal_by_file(const char *name, int number)
{
    char path[64];
    snprintf(path, sizeof path, "%s.%d", name, number);
    CHECK_EQ(close(open(path, O_CREAT | O_WRONLY, 0600)), 0);
}

static void await_file(const char *name, int number)
{
    char path[64];
    snprintf(path, sizeof path, "%s.%d", name, number);
    while (access(path, F_OK) != 0)
        usleep(1000);
}

enum ending { WAITALL, WAIT, WAITANY, TEST, TESTALL, SEND, SENDRECV, BCAST, COMPUTE };

static MPI_Comm pair;

static void end_burst(enum ending ending, MPI_Request *requests, int count)
{
    int result = 0;
    if (ending == WAITALL)
        CHECK_OK(MPI_Waitall(count, requests, MPI_STATUSES_IGNORE));
    else if (ending == WAIT)
        CHECK_OK(MPI_Wait(&requests[count - 1], MPI_STATUS_IGNORE));
    else if (ending == WAITANY)
        CHECK_OK(MPI_Waitany(count, requests, &result, MPI_STATUS_IGNORE));
    else if (ending == TEST)
        CHECK_OK(MPI_Test(&requests[0], &result, MPI_STATUS_IGNORE));
    else if (ending == TESTALL)
        CHECK_OK(MPI_Testall(count, requests, &result, MPI_STATUSES_IGNORE));
    else if (ending == SEND)
        CHECK_OK(MPI_Send(NULL, 0, MPI_BYTE, 1, 1, pair));
    else if (ending == SENDRECV)
        CHECK_OK(MPI_Sendrecv(NULL, 0, MPI_BYTE, 1, 1, NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, pair,
                              MPI_STATUS_IGNORE));
    else if (ending == BCAST)
        CHECK_OK(MPI_Bcast(&result, 1, MPI_INT, 0, pair));
}

// As rank 0 counted them. `late_sends` left after the burst's last call had returned.
struct outcome {
    int64_t held, sends, late_sends;
};

static struct outcome send_burst(int round, int count, enum ending ending)
{
    int64_t values[BURST];
    MPI_Request requests[BURST];
    struct counter held = counter_start("ib_coalesced_packets"), sends = counter_start("ib_sends");
    for (int at = 0; at < count; at++) {
        values[at] = round * BURST + at;
        CHECK_OK(MPI_Isend(&values[at], 1, MPI_INT64_T, 1, 0, pair, &requests[at]));
    }
    end_burst(ending, requests, count);
    int64_t prompt_sends = counter_read(sends);
    if (ending == COMPUTE)
        usleep(10000);
    await_file("burst", round);
    struct outcome outcome = {counter_finish(held), counter_finish(sends), 0};
    outcome.late_sends = outcome.sends - prompt_sends;
    CHECK_OK(MPI_Waitall(count, requests, MPI_STATUSES_IGNORE));
    return outcome;
}

static void receive_burst(int round, int count, enum ending ending)
{
    for (int64_t at = 0, value; at < count; at++) {
        CHECK_OK(MPI_Recv(&value, 1, MPI_INT64_T, 0, 0, pair, MPI_STATUS_IGNORE));
        CHECK_EQ(value, round * BURST + at);
    }
    if (ending == SEND || ending == SENDRECV)
        CHECK_OK(MPI_Recv(NULL, 0, MPI_BYTE, 0, 1, pair, MPI_STATUS_IGNORE));
    else if (ending == BCAST)
        end_burst(ending, NULL, 0);
    signal_by_file("burst", round);
}

// Each begins with all its credits, which the answer to the last one brought.
static struct outcome burst(int count, enum ending ending)
{
    static int round;
    struct outcome outcome = {0};
    if (rank == 0)
        outcome = send_burst(round, count, ending);
    else
        receive_burst(round, count, ending);
    round++;
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, &outcome, 3, MPI_INT64_T, MPI_SUM, pair));
    return outcome;
}

// A sender that loses its processor seems to compute, so this takes as many rounds as it takes.
static void burst_until_sends_are_shared(void)
{
    for (int round = 0; burst(BURST, WAITALL).sends >= BURST / 4; round++)
        CHECK_LT(round, 500);
}

static void check_endings(void)
{
    for (enum ending ending = WAITALL; ending < COMPUTE; ending++) {
        test_case("ending %d", ending);
        struct outcome outcome = {0};
        for (int round = 0; !outcome.held; round++) {
            CHECK_LT(round, 100);
            burst_until_sends_are_shared();
            outcome = burst(SHORT_BURST + 3, ending);
            CHECK_EQ(outcome.late_sends, 0);
        }
    }
}

static void check_computing_sender(void)
{
    test_case("a short burst before a computation");
    burst_until_sends_are_shared();
    struct outcome outcome = burst(SHORT_BURST, COMPUTE);
    CHECK_EQ(outcome.sends, SHORT_BURST);
    CHECK_EQ(outcome.late_sends, 0);

    test_case("long bursts before computations");
    // The first is held. Another may seem prompt, if its sender lost the processor while it posted.
    int held = 0;
    for (int round = 0; round < 12; round++)
        held += burst(SHORT_BURST + 3, COMPUTE).held > 0;
    CHECK_LE(held, 3);
}

static void check_blocking_sends(void)
{
    test_case("blocking sends");
    burst_until_sends_are_shared();
    struct counter held = counter_start("ib_coalesced_packets");
    for (int round = 0, value = 0; round < SHORT_BURST + 3; round++)
        CHECK_OK(rank == 0 ? MPI_Send(&round, 1, MPI_INT, 1, 0, pair)
                           : MPI_Recv(&value, 1, MPI_INT, 0, 0, pair, MPI_STATUS_IGNORE));
    CHECK_EQ(counter_finish(held), 0);
}

static void check_bursts(void)
{
    CHECK_OK(MPI_Barrier(pair));
    if (!getenv("VERBATIM_IB_COALESCE_AFTER")) {
        check_endings();
        check_computing_sender();
        check_blocking_sends();
        return;
    }
    test_case("with no holding");
    for (int round = 0; round < 5; round++)
        CHECK_EQ(burst(BURST, WAITALL).sends, BURST);
}

// Each sender uses up its credits several times, and together they exceed the receive queue.
static void check_absent_receiver(void)
{
    test_case("a receiver outside MPI");
    enum { MESSAGES = 100, BYTES = 2000 };
    char buffer[BYTES];
    struct counter stalls = counter_start("ib_credit_stalls");
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank > 0) {
        await_file("absent", 0);
        for (int at = 0; at < MESSAGES; at++) {
            pattern_fill(buffer, BYTES, rank * MESSAGES + at);
            CHECK_OK(MPI_Send(buffer, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD));
        }
        CHECK(counter_finish(stalls) > 0 || test_limits_connections());
        signal_by_file("sent", rank);
        return;
    }
    counter_finish(stalls);
    signal_by_file("absent", 0);
    for (int from = 1; from < size; from++)
        await_file("sent", from);
    for (int from = 1; from < size; from++)
        for (int at = 0; at < MESSAGES; at++) {
            CHECK_OK(MPI_Recv(buffer, BYTES, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
            CHECK_PATTERN(buffer, BYTES, from * MESSAGES + at);
        }
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, rank / 2, 0, &pair));
    if (rank < 2) {
        check_bursts();
        signal_by_file("bursts", rank);
    }
    await_file("bursts", 0);
    CHECK_OK(MPI_Comm_free(&pair));
    check_absent_receiver();
    CHECK_OK(MPI_Finalize());
    return 0;
}
