// Seeded traffic that is safe even if no send is buffered. Searches for deadlocks run all the time,
// and find none. Some receives use another name for the sender's type, and exactly those draw a
// warning, in whatever order and by whatever protocol they match.
//
// run: ranks=4 on=shm,tcp VERBATIM_CHECK=1 VERBATIM_CHECK_SEARCH_AFTER=0
// run: ranks=3 on=shm VERBATIM_CHECK=1 VERBATIM_CHECK_SEARCH_AFTER=0 VERBATIM_P2P_UNEXPECTED_BUDGET=16K
// run: ranks=3 on=ib,mixed device=mlx5 VERBATIM_CHECK=1 VERBATIM_CHECK_SEARCH_AFTER=0
// run: ranks=3 on=ib device=real VERBATIM_CHECK=1 VERBATIM_CHECK_SEARCH_AFTER=1ms
#include "support/mpi_check.h"
#include "support/random.h"
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

enum { MESSAGES = 8, LONGEST = 40000 };

static int rank, size, misnamed;
static struct rng common, own; // The first draws the same on all ranks.
static int sent[LONGEST], received[MESSAGES][LONGEST];

struct message {
    int count, tag;
    MPI_Datatype type, receivers_type;
};

static void dawdle(void)
{
    if (rng_one_in(&own, 8))
        usleep(rng_below(&own, 3000));
}

static struct message draw_message(void)
{
    struct message message = {1 + (int)rng_size(&common, LONGEST - 1), (int)rng_below(&common, 2),
                              MPI_FLOAT, MPI_FLOAT};
    if (rng_one_in(&common, 2)) {
        message.type = MPI_INT;
        message.receivers_type = rng_one_in(&common, 3) ? MPI_INT32_T : MPI_INT;
    }
    return message;
}

static void start_send(struct message message, int to, MPI_Request *request)
{
    CHECK_OK((rng_one_in(&own, 4) ? MPI_Issend : MPI_Isend)(sent, message.count, message.type, to,
                                                            message.tag, WORLD, request));
}

static void start_receive(struct message message, int from, void *buffer, MPI_Request *request)
{
    MPI_Message probed;
    int source = rng_one_in(&own, 2) ? MPI_ANY_SOURCE : from;
    int tag = rng_one_in(&own, 2) ? MPI_ANY_TAG : message.tag;
    misnamed += message.type != message.receivers_type;
    if (rng_one_in(&own, 4)) {
        CHECK_OK(MPI_Mprobe(source, tag, WORLD, &probed, MPI_STATUS_IGNORE));
        CHECK_OK(MPI_Imrecv(buffer, LONGEST, message.receivers_type, &probed, request));
    } else {
        CHECK_OK(MPI_Irecv(buffer, LONGEST, message.receivers_type, source, tag, WORLD, request));
    }
}

// The barrier keeps a wildcard from taking a later round's message.
static void shift(void)
{
    struct message messages[MESSAGES];
    MPI_Request requests[2 * MESSAGES];
    int distance = (int)rng_below(&common, size);
    for (int at = 0; at < MESSAGES; at++)
        start_send(messages[at] = draw_message(), (rank + distance) % size, requests + at);
    for (int at = 0; at < MESSAGES; at++) {
        dawdle();
        start_receive(messages[at], (rank + size - distance) % size, received[at],
                      requests + MESSAGES + at);
    }
    for (int at = 2 * MESSAGES - 1; at >= MESSAGES; at--)
        CHECK_OK(MPI_Wait(requests + at, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE));
    CHECK_OK(MPI_Barrier(WORLD));
}

// All wait for each other in a ring, but for the one that has the message.
static void pass_around(void)
{
    int first = (int)rng_below(&common, size), count = (int)rng_size(&common, LONGEST);
    for (int step = 0; step < 2; step++, dawdle())
        if (step == (rank != first))
            CHECK_OK(MPI_Send(sent, count, MPI_INT, (rank + 1) % size, 2, WORLD));
        else
            CHECK_OK(
                MPI_Recv(received, count, MPI_INT, MPI_ANY_SOURCE, 2, WORLD, MPI_STATUS_IGNORE));
}

static void collectives(void)
{
    MPI_Request request;
    int count = (int)rng_size(&common, LONGEST / size), root = (int)rng_below(&common, size);
    CHECK_OK(MPI_Iallreduce(sent, received[1], count, MPI_INT, MPI_MAX, WORLD, &request));
    if (rng_one_in(&common, 2))
        pass_around();
    dawdle();
    CHECK_OK(MPI_Gather(sent, count, MPI_INT, received[2], count, MPI_INT, root, WORLD));
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    for (int again = 0; again < 5; again++)
        CHECK_OK(MPI_Bcast(received[2], count, MPI_INT, root, WORLD));
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    struct counter warnings = counter_start("check_warnings"),
                   errors = counter_start("check_errors");
    common = rng_stream(0);
    own = rng_stream(1 + rank);
    for (int round = 0; round < (test_is_emulated() ? 10 : quick_or_full(100, 2000)); round++) {
        shift();
        pass_around();
        collectives();
    }
    CHECK_GT(misnamed, 0);
    CHECK_EQ(counter_finish(warnings), misnamed);
    CHECK_EQ(counter_finish(errors), 0);
    return MPI_Finalize();
}
