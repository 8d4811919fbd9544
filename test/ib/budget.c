// Who gets the reliable queue pairs, and what the others still can do.
//
// run: ranks=12 on=ib device=mlx5 VERBATIM_IB_MAX_CONNECTIONS=5 STRICT_DELAYS=never args=busiest
// run: ranks=6 on=ib device=mlx5 VERBATIM_IB_MAX_CONNECTIONS=3 args=popular
// run: ranks=3 on=ib device=real,strict VERBATIM_IB_MAX_CONNECTIONS=2 args=sleeping split=no
// run: ranks=12 on=ib device=mlx5 memlock=8M VERBATIM_IB_MAX_CONNECTIONS=0 VERBATIM_IB_TIMEOUT=1200s VERBATIM_P2P_IB_EAGER_LIMIT=64K STRICT_DELAYS=never STRICT_DATAGRAM_FAULTS=never args=flooded
// run: ranks=2 on=ib device=mlx5 VERBATIM_IB_MAX_CONNECTIONS=0 STRICT_DATAGRAM_FAULTS=never args=ping-pong
// run: ranks=2 on=ib device=mlx5 VERBATIM_IB_MAX_CONNECTIONS=0 STRICT_DATAGRAM_FAULTS=often args=lossy
// run: ranks=6 on=mixed hosts=3 device=mlx5 VERBATIM_IB_MAX_CONNECTIONS=5 args=fits
#include "support/mpi_check.h"
#include "support/random.h"
#include "support/settings.h"
#include <math.h>
#include <signal.h>
#include <unistd.h>

static int rank, ranks;

static void trade(int to, int from, int size)
{
    char *out = test_alloc(size), *in = test_alloc(size);
    pattern_fill(out, size, (uint64_t)rank * ranks + to);
    MPI_Sendrecv(out, size, MPI_BYTE, to, 0, in, size, MPI_BYTE, from, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    CHECK_PATTERN(in, size, (uint64_t)from * ranks + rank);
    free(out);
    free(in);
}

static void dense_exchange(int size)
{
    for (int distance = 1; distance < ranks; distance++)
        trade((rank + distance) % ranks, (rank + ranks - distance) % ranks, size);
}

// Gives the datagrams that so many small messages with that peer took.
static int64_t talk(int peer, int times)
{
    struct counter datagrams = counter_start("ib_datagrams");
    for (int time = 0; time < times; time++)
        trade(peer, peer, 8);
    return counter_finish(datagrams);
}

static void check_busiest(void)
{
    test_case("one dense exchange");
    dense_exchange(8);
    dense_exchange(quick_or_full(20000, 60000));
    dense_exchange(quick_or_full(70000, 1 << 22));
    CHECK_EQ(counter_level("ib_queue_pairs"), 0);
    CHECK_EQ(counter_level("ib_datagram_peers"), ranks - 1);

    test_case("many dense exchanges");
    for (int round = 0; round < 150; round++)
        dense_exchange(8);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_LE(counter_level("ib_queue_pairs"), 3); // One of them may be on offer.

    test_case("a peer that stands out afterwards");
    talk(rank ^ 1, 800);
    CHECK_LT(talk(rank ^ 1, 200), 20); // Others may still ask for something.
}

// Everybody's busiest peer is rank 0, which has too few places for all.
static void check_popular(void)
{
    struct counter declined = counter_start("ib_declined_promotions");
    for (int round = 0; round < 400; round++)
        for (int peer = rank ? 0 : 1; peer < (rank ? 1 : ranks); peer++)
            talk(peer, 1);
    int64_t own[] = {counter_finish(declined), rank ? counter_level("ib_queue_pairs") : 0}, all[2];
    MPI_Reduce(own, all, 2, MPI_INT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) {
        CHECK_GT(all[0], 0);
        CHECK_LE(counter_level("ib_queue_pairs"), 2);
        CHECK_LE(all[1], 3); // Those that were declined have given their places back.
    }
}

// Gives rank 0's process, which the others signal once they have finished with it.
static pid_t share_sleeper(void)
{
    sigset_t done;
    sigemptyset(&done);
    sigaddset(&done, SIGRTMIN);
    pthread_sigmask(SIG_BLOCK, &done, NULL);
    int process = getpid();
    MPI_Bcast(&process, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return process;
}

static void sleep_outside_mpi(void)
{
    sigset_t done;
    sigemptyset(&done);
    sigaddset(&done, SIGRTMIN);
    for (int left = ranks - 1; left > 0; left -= sigwaitinfo(&done, NULL) > 0)
        continue;
}

static void check_sleeping(void)
{
    enum { WORDS = 1 << 15 };
    int64_t *words, one = 1, old;
    MPI_Win win;
    MPI_Win_allocate(WORDS * sizeof *words, sizeof *words, MPI_INFO_NULL, MPI_COMM_WORLD, &words,
                     &win);
    *words = 0;
    pid_t sleeper = share_sleeper();
    if (rank == 0) {
        sleep_outside_mpi();
        CHECK_GT(counter_level("ib_datagram_peers"), 0);
    } else {
        int64_t *out = test_alloc(sizeof *out * WORDS), *in = test_alloc(sizeof *in * WORDS);
        pattern_fill(out, sizeof *out * (WORDS - 1), rank);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Fetch_and_op(&one, &old, MPI_INT64_T, 0, 0, MPI_SUM, win);
        MPI_Put(out, WORDS - 1, MPI_INT64_T, 0, 1, WORDS - 1, MPI_INT64_T, win);
        MPI_Win_flush(0, win);
        MPI_Get(in, WORDS - 1, MPI_INT64_T, 0, 1, WORDS - 1, MPI_INT64_T, win);
        MPI_Win_unlock(0, win);
        CHECK_PATTERN(in, sizeof *in * (WORDS - 1), rank);
        kill(sleeper, SIGRTMIN);
        free(out);
        free(in);
    }
    MPI_Win_fence(0, win);
    CHECK(rank != 0 || *words == ranks - 1);
    MPI_Win_free(&win);
}

// Eager messages, too short to fill a window, together fill a sleeper's queue. It still answers.
static void check_flooded(void)
{
    static char message[45000];
    char *base;
    MPI_Win win;
    MPI_Win_allocate(ranks, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    dense_exchange(8);
    pid_t sleeper = share_sleeper();
    double start = MPI_Wtime() + 0.3;
    MPI_Bcast(&start, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    if (rank == 0) {
        sleep_outside_mpi();
    } else {
        usleep((useconds_t)fmax(0, (start - MPI_Wtime()) * 1e6));
        MPI_Send(message, sizeof message, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        usleep(50000);
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
        MPI_Put(&(char){(char)rank}, 1, MPI_CHAR, 0, rank, 1, MPI_CHAR, win);
        MPI_Win_unlock(0, win);
        kill(sleeper, SIGRTMIN);
    }
    for (int other = 1; rank == 0 && other < ranks; other++) {
        MPI_Recv(message, sizeof message, MPI_BYTE, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(base[other], other);
    }
    MPI_Win_free(&win);
}

// A message is one datagram, which also acknowledges the last. Only the clock adds any.
static void check_ping_pong(void)
{
    enum { ROUNDS = 1000 };
    talk(!rank, 1);
    struct counter datagrams = counter_start("ib_datagrams"),
                   repeated = counter_start("ib_repeated_datagrams"),
                   acknowledgements = counter_start("ib_acknowledgements");
    double start = MPI_Wtime();
    for (int turn = 0, word = 0; turn < 2 * ROUNDS; turn++) {
        if (turn % 2 == rank)
            MPI_Send(&word, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(&word, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    CHECK_EQ(counter_finish(datagrams) - counter_finish(repeated), ROUNDS);
    int64_t alone = counter_finish(acknowledgements),
            ticks = (int64_t)((MPI_Wtime() - start) * 200);
    CHECK_LE(alone, 2 * ticks + 2);
}

static void check_lossy(void)
{
    struct counter repeated = counter_start("ib_repeated_datagrams"),
                   acknowledgements = counter_start("ib_acknowledgements");
    dense_exchange(1 << 20);
    CHECK_GT(counter_finish(repeated), 0);
    CHECK_GT(counter_finish(acknowledgements), 0);
}

// `expected` is the limit, or 0 for any.
static void check_all_take(bool takes_queue_pairs, int64_t expected)
{
    dense_exchange(8);
    trade(rank ^ 1, rank ^ 1, 200000);
    CHECK_EQ(counter_level("ib_datagram_peers") == 0, takes_queue_pairs);
    if (expected)
        CHECK_EQ(setting_read("IB_MAX_CONNECTIONS"), expected);
    CHECK_LE(counter_level("ib_queue_pairs"), setting_read("IB_MAX_CONNECTIONS"));
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    rank = rank_in(MPI_COMM_WORLD);
    ranks = size_of(MPI_COMM_WORLD);
    static const struct {
        const char *name;
        void (*check)(void);
    } cases[] = {{"busiest", check_busiest},     {"popular", check_popular},
                 {"sleeping", check_sleeping},   {"flooded", check_flooded},
                 {"ping-pong", check_ping_pong}, {"lossy", check_lossy}};
    size_t chosen = 0;
    while (chosen < LENGTH(cases) && strcmp(cases[chosen].name, argv[1]) != 0)
        chosen++;
    if (chosen < LENGTH(cases))
        cases[chosen].check();
    else
        check_all_take(strcmp(argv[1], "fits") == 0, argc > 2 ? strtol(argv[2], NULL, 10) : 0);
    return MPI_Finalize();
}
