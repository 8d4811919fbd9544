// descriptors [LIMIT]: with more peers than it may have sockets, by the setting or by "ulimit -n
// LIMIT", a rank closes some and opens them again. Data and order stay right, and the program can
// still open files.
//
// build: stress/workload.c
// run: ranks=10 on=tcp VERBATIM_TRANSPORT=tcp VERBATIM_TCP_MAX_CONNECTIONS=3 limit=180
// run: ranks=40 on=tcp VERBATIM_TRANSPORT=tcp args=48 sanitize=no
// run: ranks=6,16 on=tcp hosts=3 VERBATIM_TCP_MAX_CONNECTIONS=2 only=full limit=300
// run: ranks=100 on=tcp hosts=4 VERBATIM_TRANSPORT=tcp args=64 only=full limit=600 sanitize=no
#include "sockets.h"
#include "stress/workload.h"
#include "support/random.h"
#include "support/settings.h"
#include <sys/resource.h>

enum { LARGE = 200000 };

static int rank, ranks, most_sockets;

static void look_at_descriptors(void)
{
    int sockets = count_sockets(), fd = open("/dev/null", O_RDONLY);
    most_sockets = sockets > most_sockets ? sockets : most_sockets;
    CHECK_GE(fd, 0);
    close(fd);
}

static int bytes_of(int sender, int receiver, int index)
{
    struct rng rng = rng_stream((sender * ranks + receiver) * 1000 + index);
    return (int)(rng_one_in(&rng, ranks) ? LARGE : rng_size(&rng, 3000));
}

// All send to all at once, in several turns, and take what comes.
static void all_to_any(int turns)
{
    static char in[LARGE];
    char *out = test_alloc(LARGE);
    int count = turns * ranks, *next = test_alloc(ranks * sizeof *next);
    MPI_Request *sends = test_alloc(count * sizeof(MPI_Request));
    pattern_fill(out, LARGE, rank);
    for (int at = 0; at < count; at++) {
        int peer = (rank + at) % ranks, turn = at / ranks;
        CHECK_OK(MPI_Isend(out, bytes_of(rank, peer, turn), MPI_BYTE, peer, turn, MPI_COMM_WORLD,
                           &sends[at]));
    }
    for (int at = 0; at < count; at++) {
        MPI_Status status;
        int bytes;
        CHECK_OK(
            MPI_Recv(in, LARGE, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status));
        CHECK_OK(MPI_Get_count(&status, MPI_BYTE, &bytes));
        CHECK_EQ(status.MPI_TAG, next[status.MPI_SOURCE]++);
        CHECK_EQ(bytes, bytes_of(status.MPI_SOURCE, rank, status.MPI_TAG));
        CHECK_PATTERN(in, bytes, status.MPI_SOURCE);
        if (at % 8 == 0)
            look_at_descriptors();
    }
    CHECK_OK(MPI_Waitall(count, sends, MPI_STATUSES_IGNORE));
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    free(sends);
    free(next);
    free(out);
}

// Each takes a ticket from each other, one target after another.
static void take_tickets(void)
{
    int *taken, one = 1, ticket;
    MPI_Win window;
    CHECK_OK(MPI_Win_allocate(sizeof *taken, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &taken, &window));
    *taken = 0;
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    for (int step = 0; step < ranks; step++) {
        int target = (rank + step) % ranks;
        CHECK_OK(MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window));
        CHECK_OK(MPI_Fetch_and_op(&one, &ticket, MPI_INT, target, 0, MPI_SUM, window));
        CHECK_OK(MPI_Win_unlock(target, window));
        CHECK_LT(ticket, ranks);
    }
    look_at_descriptors();
    CHECK_OK(MPI_Win_fence(0, window));
    CHECK_EQ(*taken, ranks);
    CHECK_OK(MPI_Win_free(&window));
}

int main(int argc, char **argv)
{
    rlim_t limit = argc > 1 ? atoi(argv[1]) : 0;
    if (limit)
        CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, limit}), 0);
    struct counter evictions = counter_start("tcp_evictions");
    CHECK_OK(MPI_Init(&argc, &argv));
    rank = rank_in(MPI_COMM_WORLD);
    ranks = size_of(MPI_COMM_WORLD);
    all_to_any(3);
    take_tickets();
    if (!limit) {
        workload_open(LARGE);
        for (int64_t cycle = quick_or_full(2, 20); cycle > 0; cycle--) {
            workload_cycle();
            all_to_any(2);
        }
        workload_close();
        // While we count, the progress thread may be turning a caller away, or replace a socket.
        CHECK_LE(most_sockets, setting_read("TCP_MAX_CONNECTIONS") + 2);
    }
    int64_t evicted = counter_finish(evictions);
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, &evicted, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD));
    CHECK_GT(evicted, 0);
    return MPI_Finalize();
}
