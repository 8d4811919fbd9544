// Several endpoints: the bounds on rings and connections, waits across them, one poller, tags that
// are spread, and a partner with one thread. No call here that the threads make takes all locks, so
// that nothing hides a race from TSan.
//
// run: ranks=2 on=shm,ib VERBATIM_P2P_SLEEP_AFTER=3600s
// run: ranks=2 on=shm VERBATIM_P2P_SLEEP_AFTER=0
// run: ranks=2 on=ib device=mlx5 VERBATIM_P2P_SLEEP_AFTER=0
// run: ranks=2 on=shm VERBATIM_P2P_ENDPOINTS=16 VERBATIM_SHM_RING_BUDGET=64K args=small
// run: ranks=2 on=shm,ib device=mlx5 args=unlike
// run: ranks=2 on=tcp VERBATIM_P2P_SLEEP_AFTER=3600s only=full limit=300
// run: ranks=2 on=tcp VERBATIM_P2P_SLEEP_AFTER=0 limit=300
#include "crew.h"

static MPI_Comm tagged;
static int rounds;

static void exchange(MPI_Comm comm, int tag, int size, uint64_t key)
{
    char *ours = filled(size, key + rank), *theirs = test_alloc(size + 1);
    MPI_Request requests[2];
    CHECK_OK(MPI_Irecv(theirs, size, MPI_BYTE, 1 - rank, tag, comm, &requests[0]));
    CHECK_OK(MPI_Isend(ours, size, MPI_BYTE, 1 - rank, tag, comm, &requests[1]));
    CHECK_OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    CHECK_PATTERN(theirs, size, key + 1 - rank);
    free(ours);
    free(theirs);
}

static void converse(int number)
{
    struct rng rng = rng_stream(number);
    for (int round = 0; round < rounds; round++) {
        exchange(comms[number], 0, (int)rng_size(&rng, LARGE), round);
        exchange(tagged, number, (int)rng_size(&rng, 2000), round);
        int sum = rank + round;
        CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comms[number]));
        CHECK_EQ(sum, 1 + 2 * round);
    }
}

// The same messages from one thread, whose turns may come in any order at the other end.
static void converse_alone(void)
{
    for (int number = 0; number < CREW; number++)
        converse(number);
}

// The large message's receiver never waits on its communicator.
static void check_that_waits_serve_others(void)
{
    char *data = filled(LARGE, 5);
    MPI_Request request;
    if (rank == 0) {
        CHECK_OK(MPI_Ssend(data, LARGE, MPI_BYTE, 1, 0, comms[1]));
        CHECK_OK(MPI_Send(NULL, 0, MPI_BYTE, 1, 0, comms[0]));
    } else {
        memset(data, 0, LARGE);
        CHECK_OK(MPI_Irecv(data, LARGE, MPI_BYTE, 0, 0, comms[1], &request));
        CHECK_OK(MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, comms[0], MPI_STATUS_IGNORE));
        CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK_PATTERN(data, LARGE, 5);
    }
    free(data);
}

static void await_and_answer(int number)
{
    MPI_Comm comm = comms[number / 2]; // Two threads to each.
    CHECK_OK(MPI_Recv(NULL, 0, MPI_BYTE, 0, number, comm, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_Send(NULL, 0, MPI_BYTE, 0, number, comm));
}

// All but one sleep long before their time. Each wakes, whichever of them has been polling.
static void check_one_poller(int first)
{
    if (rank == 1) {
        struct counter sleeps = counter_start("p2p_sleeps");
        start_crew(CREW, await_and_answer);
        while (counter_read(sleeps) < CREW - 1)
            usleep(1000);
        counter_finish(sleeps);
        CHECK_OK(MPI_Send(NULL, 0, MPI_BYTE, 0, 0, WORLD));
        join_crew(CREW);
        return;
    }
    CHECK_OK(MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE));
    for (int step = 0; step < CREW; step++) {
        int number = (first + step) % CREW;
        CHECK_OK(MPI_Sendrecv(NULL, 0, MPI_BYTE, 1, number, NULL, 0, MPI_BYTE, 1, number,
                              comms[number / 2], MPI_STATUS_IGNORE));
    }
}

static MPI_Comm blamed;

static void note_error(MPI_Comm *comm, int *code, ...)
{
    (void)code;
    blamed = *comm;
}

static void check_spread_tags(void)
{
    MPI_Errhandler handler;
    CHECK_OK(MPI_Comm_create_errhandler(note_error, &handler));
    CHECK_OK(MPI_Comm_set_errhandler(tagged, handler));
    CHECK_OK(MPI_Errhandler_free(&handler));
    char bytes[2] = {0};
    MPI_Request request;
    CHECK_CLASS(MPI_Irecv(bytes, 1, MPI_BYTE, 1 - rank, MPI_ANY_TAG, tagged, &request),
                MPI_ERR_TAG);
    for (int tag = 0; tag < 3; tag++) {
        blamed = MPI_COMM_NULL;
        CHECK_OK(MPI_Irecv(bytes, 1, MPI_BYTE, 1 - rank, tag, tagged, &request));
        CHECK_OK(MPI_Send("ab", 2, MPI_BYTE, 1 - rank, tag, tagged));
        CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
        CHECK(blamed == tagged);
    }
    struct counter posted = counter_start_on("comm_posted", tagged);
    MPI_Request requests[3];
    for (int tag = 0; tag < 3; tag++)
        CHECK_OK(MPI_Irecv(NULL, 0, MPI_BYTE, 1 - rank, tag, tagged, &requests[tag]));
    CHECK_EQ(counter_finish(posted), 3);
    meet();
    if (rank == 0)
        CHECK_OK(MPIX_Comm_revoke(tagged));
    for (int tag = 0; tag < 3; tag++)
        CHECK_CLASS(MPI_Wait(&requests[tag], MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
}

// Whichever endpoint a communicator gets, the main one included.
static void check_that_all_are_spread(void)
{
    MPI_Comm many[48];
    for (size_t at = 0; at < LENGTH(many); at++) {
        many[at] = with_no_any_tag(WORLD, true);
        CHECK_CLASS(MPI_Iprobe(0, MPI_ANY_TAG, many[at], &(int){0}, MPI_STATUS_IGNORE),
                    MPI_ERR_TAG);
        exchange(many[at], (int)at, 8, at);
    }
    for (size_t at = 0; at < LENGTH(many); at++)
        CHECK_OK(MPI_Comm_free(&many[at]));
}

// The assertion is a promise about one process only.
static void check_one_sided_assertion(void)
{
    MPI_Comm comm = with_no_any_tag(WORLD, rank == 0);
    for (int tag = 0; tag < 5; tag++) {
        MPI_Status status;
        if (rank == 0) {
            CHECK_OK(MPI_Send(NULL, 0, MPI_BYTE, 1, tag, comm));
        } else {
            CHECK_OK(MPI_Recv(NULL, 0, MPI_BYTE, 0, MPI_ANY_TAG, comm, &status));
            CHECK_EQ(status.MPI_TAG, tag);
        }
    }
    CHECK_OK(MPI_Comm_free(&comm));
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    bool are_unlike = strcmp(mode, "unlike") == 0;
    bool is_single = are_unlike && strcmp(getenv("PMI_RANK") ?: "", "1") == 0;
    struct counter network =
        counter_start(test_is_on("tcp") ? "tcp_connections" : "ib_connections");
    struct counter rings = counter_start("shm_connections");
    start_pair(is_single ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE);
    rounds = (int)(test_is_emulated() ? quick_or_full(4, 40) : quick_or_full(40, 1000));
    int64_t live = counter_level("comm_live");
    make_comms(WORLD);
    tagged = with_no_any_tag(WORLD, true);
    struct counter forwarded = counter_start("p2p_forwarded_packets");
    if (is_single) {
        converse_alone();
    } else {
        start_crew(CREW, converse);
        join_crew(CREW);
    }
    int64_t connections = counter_finish(network), ring_count = counter_finish(rings);
    bool is_small = strcmp(mode, "small") == 0;
    CHECK(ring_count ? connections == 0 : connections == 1);
    if (ring_count) // The small budget has two of 32 KiB.
        CHECK(is_small ? ring_count == 2 : ring_count > CREW && ring_count <= 16);
    check_that_waits_serve_others();
    for (int first = 0; first < CREW && !are_unlike; first++)
        check_one_poller(first);
    // Only connections that endpoints share bring one thread another's packets.
    bool shares = connections || is_small;
    int64_t packets = counter_finish(forwarded);
    CHECK(shares && !is_single ? packets > 0 || are_unlike : packets == 0);
    if (!are_unlike) {
        check_spread_tags();
        check_that_all_are_spread();
    }
    check_one_sided_assertion();
    CHECK_OK(MPI_Comm_free(&tagged));
    free_comms();
    meet();
    CHECK_EQ(counter_level("comm_live"), live);
    return MPI_Finalize();
}
