// Shared memory, verbs and TCP in one job, pair by pair: the last of three hosts has no device. A
// rank with verbs learns that only at first contact, so each run makes that in another way.
//
// run: ranks=6 on=mixed hosts=3 device=mlx5 STRICT_DEVICES=1,0@4,0@5 args=messages
// run: ranks=6 on=mixed hosts=3 device=lid STRICT_DEVICES=1,0@4,0@5 args=collectives
// run: ranks=6 on=mixed hosts=3 device=mlx5 STRICT_DEVICES=1,0@4,0@5 args=threads
// run: ranks=6 on=mixed hosts=3 device=meagre STRICT_DEVICES=1,0@4,0@5 args=windows
#include "support/mpi_check.h"
#include "support/random.h"
#include <pthread.h>

enum { RANKS = 6, FIRST_WITHOUT = 4, THREADS = 3, LARGE = 300000 };

static int rank;

static const char *transport_to(int other)
{
    return other / 2 == rank / 2                           ? "shm"
           : other < FIRST_WITHOUT && rank < FIRST_WITHOUT ? "ib"
                                                           : "tcp";
}

// All are under way before the first can leave.
static void swap_messages(MPI_Comm comm, int other, int key, bool waits_for_other)
{
    static const int sizes[] = {8, 2000, 8000, 20000, LARGE, 0, 40};
    char *out[LENGTH(sizes)], *in[LENGTH(sizes)];
    MPI_Request requests[2 * LENGTH(sizes)];
    if (waits_for_other)
        CHECK_OK(MPI_Probe(other, key, comm, MPI_STATUS_IGNORE));
    for (size_t at = 0; at < LENGTH(sizes); at++) {
        out[at] = test_alloc(sizes[at] + 1);
        in[at] = test_alloc(sizes[at] + 1);
        pattern_fill(out[at], sizes[at], key + 10 * at + 100 * rank);
        CHECK_OK(MPI_Irecv(in[at], sizes[at], MPI_BYTE, other, key, comm, &requests[2 * at]));
        CHECK_OK((at == 1 ? MPI_Issend : MPI_Isend)(out[at], sizes[at], MPI_BYTE, other, key, comm,
                                                    &requests[2 * at + 1]));
    }
    CHECK_OK(MPI_Waitall(LENGTH(requests), requests, MPI_STATUSES_IGNORE));
    for (size_t at = 0; at < LENGTH(sizes); at++) {
        CHECK_PATTERN(in[at], sizes[at], key + 10 * at + 100 * other);
        free(out[at]);
        free(in[at]);
    }
}

// By pair, the lower rank begins, or the higher, or both.
static void check_messages(void)
{
    static const char *const names[] = {"shm", "ib", "tcp"};
    for (int round = 0; round < RANKS; round++) {
        int other = (round - rank + RANKS) % RANKS;
        if (other == rank)
            continue;
        struct counter sent[LENGTH(names)][2];
        for (size_t at = 0; at < 2 * LENGTH(names); at++) {
            char name[64];
            snprintf(name, sizeof name, "p2p_%s_%s_messages", names[at / 2],
                     at % 2 ? "rendezvous" : "eager");
            sent[at / 2][at % 2] = counter_start(name);
        }
        swap_messages(MPI_COMM_WORLD, other, 0, round % 3 == (rank < other));
        for (size_t at = 0; at < LENGTH(names); at++) {
            int64_t eager = counter_finish(sent[at][0]), rendezvous = counter_finish(sent[at][1]);
            bool is_used = strcmp(names[at], transport_to(other)) == 0;
            CHECKF(eager + rendezvous == (is_used ? 7 : 0) && (rendezvous > 0) == is_used,
                   "%d and %d messages went to rank %d by %s", (int)eager, (int)rendezvous, other,
                   names[at]);
        }
    }
}

// Receives of this size offer their buffers to whoever is thought to have verbs.
static void check_collectives(void)
{
    char *out = test_alloc((size_t)RANKS * LARGE), *in = test_alloc((size_t)RANKS * LARGE);
    for (int round = 0; round < 2; round++) {
        for (int other = 0; other < RANKS; other++)
            pattern_fill(out + (size_t)other * LARGE, LARGE, round + 10 * other + 100 * rank);
        MPI_Request request;
        CHECK_OK(
            MPI_Ialltoall(out, LARGE, MPI_BYTE, in, LARGE, MPI_BYTE, MPI_COMM_WORLD, &request));
        CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        for (int other = 0; other < RANKS; other++)
            CHECK_PATTERN(in + (size_t)other * LARGE, LARGE, round + 10 * rank + 100 * other);
    }
    int *numbers = (int *)out;
    for (int at = 0; at < LARGE; at++)
        numbers[at] = at + rank;
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, numbers, LARGE, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    for (int at = 0; at < LARGE; at++)
        CHECK_EQ(numbers[at], RANKS * at + RANKS * (RANKS - 1) / 2);
    free(out);
    free(in);
}

struct exposed {
    int64_t count;
    char from[RANKS][LARGE];
};

static void access_all(MPI_Win win, const MPI_Aint *bases, int key)
{
    char *out = test_alloc(LARGE), *in = test_alloc(LARGE);
    for (int other = 0; other < RANKS; other++) {
        struct counter written = counter_start("osc_rdma_write_bytes");
        MPI_Aint at = bases[other] + (MPI_Aint)offsetof(struct exposed, from[rank]);
        int64_t old;
        pattern_fill(out, LARGE, key + 10 * other + 100 * rank);
        CHECK_OK(MPI_Win_lock(MPI_LOCK_SHARED, other, 0, win));
        CHECK_OK(MPI_Put(out, 8, MPI_BYTE, other, at, 8, MPI_BYTE, win));
        CHECK_OK(MPI_Put(out + 8, LARGE - 8, MPI_BYTE, other, at + 8, LARGE - 8, MPI_BYTE, win));
        CHECK_OK(
            MPI_Fetch_and_op(&(int64_t){1}, &old, MPI_INT64_T, other, bases[other], MPI_SUM, win));
        CHECK_OK(MPI_Win_flush(other, win));
        CHECK_OK(MPI_Get(in, LARGE, MPI_BYTE, other, at, LARGE, MPI_BYTE, win));
        CHECK_OK(MPI_Win_unlock(other, win));
        CHECK_BYTES(in, out, LARGE);
        int64_t by_rdma = counter_finish(written);
        if (other / 2 != rank / 2)
            CHECK_EQ(by_rdma, strcmp(transport_to(other), "ib") == 0 ? LARGE : 0);
    }
    free(out);
    free(in);
}

static void check_windows(void)
{
    for (int flavor = 0; flavor < 3; flavor++) {
        struct exposed *own = flavor ? test_alloc(sizeof *own) : NULL;
        MPI_Aint bases[RANKS] = {0};
        MPI_Win win;
        if (flavor == 0) {
            CHECK_OK(MPI_Win_allocate(sizeof *own, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &win));
        } else if (flavor == 1) {
            CHECK_OK(MPI_Win_create(own, sizeof *own, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win));
        } else {
            CHECK_OK(MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win));
            CHECK_OK(MPI_Win_attach(win, own, sizeof *own));
            CHECK_OK(MPI_Allgather(&own, 1, MPI_AINT, bases, 1, MPI_AINT, MPI_COMM_WORLD));
        }
        own->count = 0;
        CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
        access_all(win, bases, flavor);
        CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
        CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win));
        CHECK_EQ(own->count, RANKS);
        for (int other = 0; other < RANKS; other++)
            CHECK_PATTERN(own->from[other], LARGE, flavor + 10 * rank + 100 * other);
        CHECK_OK(MPI_Win_unlock(rank, win));
        CHECK_OK(MPI_Win_free(&win));
        if (flavor)
            free(own);
    }
    // One adapter's atomics would not hold against the processors of the others.
    CHECK_EQ(counter_level("osc_nic_atomics"), 0);
}

static MPI_Comm comms[THREADS];

static void *talk_to_all(void *comm)
{
    for (int round = 0; round < RANKS; round++)
        swap_messages(*(MPI_Comm *)comm, (round - rank + RANKS) % RANKS,
                      (int)((MPI_Comm *)comm - comms), false);
    return NULL;
}

static void check_threads(void)
{
    pthread_t threads[THREADS];
    for (int at = 0; at < THREADS; at++)
        CHECK_OK(MPI_Comm_dup(MPI_COMM_WORLD, &comms[at]));
    for (int at = 0; at < THREADS; at++)
        CHECK_EQ(pthread_create(&threads[at], NULL, talk_to_all, &comms[at]), 0);
    for (int at = 0; at < THREADS; at++)
        CHECK_EQ(pthread_join(threads[at], NULL), 0);
    for (int at = 0; at < THREADS; at++)
        CHECK_OK(MPI_Comm_free(&comms[at]));
}

int main(int count, char **arguments)
{
    CHECK_EQ(count, 2);
    setenv("SYSFS_PATH", "/nowhere", true); // This machine may have an adapter.
    bool has_threads = strcmp(arguments[1], "threads") == 0;
    CHECK_OK(MPI_Init_thread(NULL, NULL, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                             &(int){0}));
    rank = rank_in(MPI_COMM_WORLD);
    CHECK_EQ(size_of(MPI_COMM_WORLD), RANKS);
    struct counter verbs_peers = counter_start("ib_connections");
    if (has_threads)
        check_threads();
    else if (strcmp(arguments[1], "collectives") == 0)
        check_collectives();
    else if (strcmp(arguments[1], "windows") == 0)
        check_windows();
    check_messages();
    CHECK(counter_finish(verbs_peers) == 0 || rank < FIRST_WITHOUT);
    CHECK_OK(MPI_Finalize());
    return 0;
}
