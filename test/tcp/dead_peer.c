// Peers die while idle, within large messages and before first contact. What needs them fails, and
// what had arrived is right. With "accept" and "connect", the survivor is a job of its own.
//
// run: ranks=7 on=tcp mpirun="--with-ft --host node1:1,node2:6"
#include "sockets.h"
#include "support/kill.h"

// A victim's rank says how it dies.
enum { IDLE = 1, LAST_WORDS, SENDING, RECEIVING, UNMET_RECEIVER, UNMET_SENDER, RANKS };
enum { LARGE = 2 << 20, WINDOW = 8 };

static MPI_Comm comm;
static char sent[LARGE], received[WINDOW][LARGE];

static int tell(int peer)
{
    return MPI_Send(NULL, 0, MPI_BYTE, peer, 1, comm);
}

static int hear(int peer)
{
    return MPI_Recv(NULL, 0, MPI_BYTE, peer, 1, comm, MPI_STATUS_IGNORE);
}

static bool move_window(int peer, bool is_sender, bool checks)
{
    MPI_Request requests[WINDOW];
    bool arrived[WINDOW], all = true;
    for (int at = 0; at < WINDOW; at++) {
        requests[at] = MPI_REQUEST_NULL;
        arrived[at] = SUCCEEDED(
            is_sender ? MPI_Isend(sent, LARGE, MPI_BYTE, peer, 0, comm, &requests[at])
                      : MPI_Irecv(received[at], LARGE, MPI_BYTE, peer, 0, comm, &requests[at]));
    }
    for (int at = 0; at < WINDOW; at++)
        arrived[at] &= SUCCEEDED(MPI_Wait(&requests[at], MPI_STATUS_IGNORE));
    for (int at = 0; at < WINDOW; at++) {
        all &= arrived[at];
        if (checks && !is_sender && arrived[at]) {
            CHECK_BYTES(received[at], sent, LARGE);
            memset(received[at], 0, LARGE);
        }
    }
    return all;
}

static void die_within_a_window(bool is_sender)
{
    struct rng rng = rng_stream(is_sender);
    CHECK(move_window(0, is_sender, false));
    CHECK_OK(hear(0));
    double start = MPI_Wtime();
    CHECK(move_window(0, is_sender, false));
    int64_t nanoseconds = (int64_t)((MPI_Wtime() - start) * 1e9);
    CHECK_OK(hear(0));
    die_after(1 + rng_below(&rng, nanoseconds));
    while (true)
        CHECK(move_window(0, is_sender, false));
}

static void be_victim(int fate)
{
    if (fate < UNMET_RECEIVER)
        CHECK_OK(hear(0));
    else
        await_file("unmet");
    if (fate == SENDING || fate == RECEIVING)
        die_within_a_window(fate == SENDING);
    if (fate == LAST_WORDS)
        CHECK_OK(MPI_Send(sent, 1000, MPI_BYTE, 0, 0, comm));
    if (fate == IDLE || fate == LAST_WORDS)
        CHECK_OK(tell(0));
    if (fate != UNMET_RECEIVER)
        usleep(100000); // The survivor falls asleep meanwhile.
    raise(SIGKILL);
}

static void survive(void)
{
    for (int fate = IDLE; fate <= LAST_WORDS; fate++) {
        test_case("fate %d", fate);
        CHECK_OK(tell(fate));
        CHECK_OK(hear(fate));
        CHECK_CLASS(hear(fate), MPIX_ERR_PROC_FAILED);
    }
    CHECK_OK(MPI_Recv(received[0], 1000, MPI_BYTE, LAST_WORDS, 0, comm, MPI_STATUS_IGNORE));
    CHECK_BYTES(received[0], sent, 1000);

    for (int fate = SENDING; fate <= RECEIVING; fate++) {
        test_case("fate %d", fate);
        for (int round = 0; round < 2; round++) {
            CHECK_OK(tell(fate));
            CHECK(move_window(fate, fate == RECEIVING, true));
        }
        CHECK_OK(tell(fate));
        while (move_window(fate, fate == RECEIVING, true))
            continue;
    }

    test_case("before first contact");
    close(creat("unmet", 0666));
    CHECK_CLASS(hear(UNMET_SENDER), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Ssend(NULL, 0, MPI_BYTE, UNMET_RECEIVER, 0, comm), MPIX_ERR_PROC_FAILED);

    test_case("afterwards");
    for (int fate = IDLE; fate < RANKS; fate++)
        CHECK_CLASS(MPI_Send(sent, LARGE, MPI_BYTE, fate, 0, comm), MPIX_ERR_PROC_FAILED);
}

static void meet_other_job(bool accepts)
{
    char port[MPI_MAX_PORT_NAME] = "";
    if (accepts) {
        CHECK_OK(MPI_Open_port(MPI_INFO_NULL, port));
        CHECK_EQ(symlink(port, "port"), 0);
        say_ready();
        CHECK_OK(MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &comm));
    } else {
        CHECK_GT(readlink("port", port, sizeof port - 1), 0);
        CHECK_OK(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &comm));
    }
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    CHECK_OK(MPI_Comm_set_errhandler(comm = MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    pattern_fill(sent, LARGE, 1);
    int rank = rank_in(MPI_COMM_WORLD);
    bool has_other_job = argc > 1, accepts = has_other_job && strcmp(argv[1], "accept") == 0;
    if (has_other_job)
        meet_other_job(accepts);
    if (rank > 0)
        be_victim(rank);
    if (accepts || !has_other_job)
        survive();
    if (has_other_job) // The victims' rank 0 is still within reach.
        CHECK_OK(accepts ? tell(0) : hear(0));
    return MPI_Finalize();
}
