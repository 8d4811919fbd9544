// Ranks that are stopped for longer than the timeout, as in a debugger, are not dead: their hosts
// still answer. Rank 0 waits for all of them at once.
//
// run: ranks=7 on=tcp mpirun="--host node1:1,node2:6" VERBATIM_TCP_TIMEOUT=1s socket_buffers=32K
// run: ranks=7 on=tcp mpirun="--host node1:1,node2:6" VERBATIM_TCP_TIMEOUT=1s VERBATIM_TCP_MAX_CONNECTIONS=2 socket_buffers=32K only=full limit=120
#include "sockets.h"
#include "support/mpi_check.h"
#include "support/random.h"
#include <signal.h>
#include <sys/stat.h>
#include <time.h>

// A rank's number says when it stops.
enum { IDLE = 1, FLOODED, FLOODING, UNMET_RECEIVER, UNMET_SENDER, CALLING, RANKS };
enum { MESSAGES = 100, SMALL = 4000, LARGE = 1 << 20 };

struct flow {
    char *buffers[MESSAGES];
    MPI_Request requests[MESSAGES];
};

static int size_of_message(int index)
{
    return index % 50 == 1 ? LARGE : SMALL;
}

static void start(struct flow *flow, int peer, bool sends)
{
    for (int at = 0; at < MESSAGES; at++) {
        int bytes = size_of_message(at);
        char *buffer = flow->buffers[at] = test_alloc(bytes);
        if (sends)
            pattern_fill(buffer, bytes, at);
        MPI_Request *request = &flow->requests[at];
        CHECK_OK(sends ? MPI_Isend(buffer, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, request)
                       : MPI_Irecv(buffer, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, request));
    }
}

static void finish(struct flow *flow)
{
    CHECK_OK(MPI_Waitall(MESSAGES, flow->requests, MPI_STATUSES_IGNORE));
    for (int at = 0; at < MESSAGES; at++) {
        CHECK_PATTERN(flow->buffers[at], size_of_message(at), at);
        free(flow->buffers[at]);
    }
}

static void stop_for_a_while(void)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    struct itimerspec when = {{1, 0}, {quick_or_full(3, 15), 500000000}};
    CHECK_EQ(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    CHECK_EQ(timer_settime(timer, 0, &when, NULL), 0);
    say_ready();
    raise(SIGSTOP);
}

static void greet(int peer)
{
    CHECK_OK(MPI_Sendrecv(NULL, 0, MPI_BYTE, peer, 1, NULL, 0, MPI_BYTE, peer, 1, MPI_COMM_WORLD,
                          MPI_STATUS_IGNORE));
}

static bool receives(int rank)
{
    return rank == FLOODED || rank == UNMET_RECEIVER;
}

static void be_stopped(int rank)
{
    struct flow flow;
    MPI_Request call = MPI_REQUEST_NULL;
    int is_done;
    if (rank < UNMET_RECEIVER)
        greet(0);
    if (rank == FLOODING)
        start(&flow, 0, true);
    if (rank == CALLING) { // With luck, its socket is connected and has yet to say who calls.
        CHECK_OK(MPI_Isend(NULL, 0, MPI_BYTE, 0, 2, MPI_COMM_WORLD, &call));
        while (count_sockets() == 0)
            CHECK_OK(MPI_Test(&call, &is_done, MPI_STATUS_IGNORE));
    }
    stop_for_a_while();
    if (rank != FLOODING)
        start(&flow, 0, !receives(rank));
    finish(&flow);
    CHECK_OK(MPI_Wait(&call, MPI_STATUS_IGNORE));
    greet(0);
}

static void wait_for_all(void)
{
    static struct flow flows[RANKS];
    for (int peer = IDLE; peer < UNMET_RECEIVER; peer++)
        greet(peer);
    for (struct stat ready; stat("ready", &ready) != 0 || ready.st_size < RANKS - 1;)
        usleep(5000);
    for (int peer = IDLE; peer < RANKS; peer++)
        start(&flows[peer], peer, receives(peer));
    // A wait for several has all their peers probed.
    MPI_Request farewells[RANKS] = {MPI_REQUEST_NULL};
    for (int peer = IDLE; peer < RANKS; peer++)
        CHECK_OK(MPI_Irecv(NULL, 0, MPI_BYTE, peer, 1, MPI_COMM_WORLD, &farewells[peer]));
    CHECK_OK(MPI_Waitall(RANKS, farewells, MPI_STATUSES_IGNORE));
    CHECK_OK(MPI_Recv(NULL, 0, MPI_BYTE, CALLING, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    for (int peer = IDLE; peer < RANKS; peer++) {
        finish(&flows[peer]);
        CHECK_OK(MPI_Send(NULL, 0, MPI_BYTE, peer, 1, MPI_COMM_WORLD));
    }
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    int rank = rank_in(MPI_COMM_WORLD);
    if (rank == 0)
        wait_for_all();
    else
        be_stopped(rank);
    return MPI_Finalize();
}
