// A rank that stands still for longer than VERBATIM_IB_TIMEOUT is not dead: before it has
// connected, while the rank that waits for it stands still too, and with its receive queue full.
//
// run: ranks=4 on=ib device=real,mlx5 VERBATIM_IB_CONNECT=rdmacm
// run: ranks=4 on=rails device=mlx5 VERBATIM_IB_CONNECT=ud
// run: ranks=4 on=rails device=real VERBATIM_IB_CONNECT=ud only=full
// run: ranks=4 on=ib device=lid,meagre only=full
#include "support/mpi_check.h"
#include "support/random.h"
#include <signal.h>
#include <time.h>

#define SLEEPER 1
#define SMALL 2000 // Too long to share a send.
#define LARGE (256 * 1024)
#define MESSAGES 40

static int rank, timeout;

// A timer's SIGCONT ends the pause.
static void stand_still(void)
{
    timer_t timer;
    struct sigevent resume = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    struct itimerspec when = {.it_value.tv_sec = 2L * timeout, .it_interval.tv_sec = 1};
    CHECK(timer_create(CLOCK_MONOTONIC, &resume, &timer) == 0);
    CHECK(timer_settime(timer, 0, &when, NULL) == 0);
    raise(SIGSTOP);
    timer_delete(timer);
}

// By a file, since a message would connect the ranks.
static void stop_sleeper(const char *file)
{
    if (rank == SLEEPER) {
        CHECK(fclose(fopen(file, "w")) == 0);
        stand_still();
        return;
    }
    while (access(file, F_OK) != 0)
        usleep(10000);
    usleep(50000);
}

static void before_connecting(void)
{
    test_case("before connecting");
    int word = rank;
    stop_sleeper("first pause");
    if (rank == SLEEPER) {
        MPI_Send(&word, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
        for (int from = 2; from < 4; from++) {
            MPI_Recv(&word, 1, MPI_INT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK_EQ(word, from);
        }
    } else if (rank == 0) {
        MPI_Recv(&word, 1, MPI_INT, SLEEPER, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(word, SLEEPER);
    } else {
        MPI_Request request;
        MPI_Issend(&word, 1, MPI_INT, SLEEPER, 0, MPI_COMM_WORLD, &request);
        if (rank == 3) {
            usleep(100000); // Until its call has left.
            stand_still();
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

// Three senders' credits are more than the receive queue holds. Rank 0 also has the sleeper's
// further rails to set up, and rank 3 goes straight on to finalise.
static void with_full_queue(void)
{
    test_case("with a full queue");
    static char bytes[LARGE];
    stop_sleeper("second pause");
    for (int from = 0; from < 4; from++) {
        if (from == SLEEPER || (rank != from && rank != SLEEPER))
            continue;
        for (int at = 0; at < (from == 3 ? 8 : MESSAGES); at++) {
            int size = from == 0 && at % 10 == 9 ? LARGE : SMALL;
            if (rank == from) {
                pattern_fill(bytes, size, from + at);
                MPI_Send(bytes, size, MPI_BYTE, SLEEPER, 0, MPI_COMM_WORLD);
            } else {
                MPI_Recv(bytes, size, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
                CHECK_PATTERN(bytes, size, from + at);
            }
        }
    }
}

int main(void)
{
    timeout = test_is_emulated() ? 4 : 1;
    setenv("VERBATIM_IB_TIMEOUT", test_is_emulated() ? "4s" : "1s", 1);
    setenv("VERBATIM_IB_BUFFERS", "24", 1);
    MPI_Init(NULL, NULL);
    rank = rank_in(MPI_COMM_WORLD);
    before_connecting();
    with_full_queue();
    MPI_Finalize();
    return 0;
}
