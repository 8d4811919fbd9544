// Collectives that disagree, and deadlocks, for order.sh.
//
// build: -g -O0
#include "support/cases.h"
#include <pthread.h>
#include <unistd.h>

enum { LARGE = 1 << 20 };

static int ints[LARGE], more_ints[LARGE];
static MPI_Request requests[2];

static bool errs(void)
{
    return wrong && rank == size - 1;
}

static void other_call(void)
{
    if (errs())
        MPI_Barrier(WORLD); // The barrier.
    else
        MPI_Bcast(ints, 1, MPI_INT, 0, WORLD); // The broadcast.
}

static void other_constructor(void)
{
    MPI_Comm made;
    if (errs())
        MPI_Comm_split(WORLD, 0, 0, &made);
    else
        MPI_Comm_dup(WORLD, &made);
    MPI_Comm_free(&made);
}

static void other_root(void)
{
    MPI_Reduce(ints, more_ints, 1, MPI_INT, MPI_MAX, errs(), WORLD);
}

static void other_count(void)
{
    MPI_Gather(ints, 2 + errs(), MPI_INT, more_ints, 2, MPI_INT, 0, WORLD);
}

static void other_operation(void)
{
    MPI_Allreduce(ints, more_ints, 1, MPI_INT, errs() ? MPI_MIN : MPI_MAX, WORLD);
}

// The twin's ranks describe the same data in different ways, with a large-count call too.
static void other_type(void)
{
    MPI_Datatype pair;
    MPI_Type_contiguous(2, errs() ? MPI_FLOAT : MPI_INT, &pair);
    MPI_Type_commit(&pair);
    if (rank == 0)
        MPI_Ibcast(ints, 4, MPI_INT, 0, WORLD, requests); // The ints.
    else
        MPI_Ibcast_c(ints, 2, pair, 0, WORLD, requests); // The pairs.
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    MPI_Type_free(&pair);
}

static void other_block(void)
{
    int counts[size], places[size];
    MPI_Datatype sent[size], received[size];
    for (int peer = 0; peer < size; peer++) {
        counts[peer] = 1 + (peer + rank) % 3;
        places[peer] = 16 * peer;
        sent[peer] = MPI_INT;
        received[peer] = errs() && peer == 0 ? MPI_FLOAT : MPI_INT;
    }
    MPI_Alltoallw(ints, counts, places, sent, more_ints, counts, places, received, WORLD);
}

static void across_groups(void)
{
    MPI_Comm half, both;
    MPI_Comm_split(WORLD, rank == 0, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank == 0, 0, &both);
    MPI_Bcast(ints, 3, errs() ? MPI_FLOAT : MPI_INT, rank ? 0 : MPI_ROOT, both);
    MPI_Comm_free(&both);
    MPI_Comm_free(&half);
}

static void blocks_overlap(void)
{
    int counts[size], places[size];
    for (int peer = 0; peer < size; peer++) {
        counts[peer] = 2;
        places[peer] = wrong ? peer : 2 * peer;
    }
    MPI_Gatherv(ints, 2, MPI_INT, more_ints, counts, places, MPI_INT, 0, WORLD);
}

// In the twin, rank 0 does the second step first.
#define IN_A_RING(first, second)                                                                   \
    for (int step = 0; step < 2; step++)                                                           \
    (step == (!wrong && rank == 0)) ? (second) : (first)

static int send_on(int count)
{
    return MPI_Send(ints, count, MPI_INT, next, 0, WORLD); // The send.
}

static int receive_from(int source)
{
    return MPI_Recv(more_ints, LARGE, MPI_INT, source, 0, WORLD, MPI_STATUS_IGNORE); // The receive.
}

static void receives_first(void)
{
    IN_A_RING(send_on(1), receive_from(previous));
}

static void wildcards_first(void)
{
    IN_A_RING(send_on(1), receive_from(MPI_ANY_SOURCE));
}

static void large_sends_first(void)
{
    IN_A_RING(receive_from(previous), send_on(LARGE));
}

// It is found once, and slows no later round.
static void small_sends_first(void)
{
    for (int round = 0; round < 100; round++)
        IN_A_RING(receive_from(previous), send_on(1));
}

static void waits_first(void)
{
    MPI_Isend(ints, 1, MPI_INT, next, 0, WORLD, requests); // The nonblocking send.
    IN_A_RING(receive_from(previous), MPI_Wait(requests, MPI_STATUS_IGNORE));
}

static void waits_for_any_first(void)
{
    MPI_Isend(ints, 1, MPI_INT, next, 0, WORLD, requests);
    IN_A_RING(receive_from(previous), MPI_Waitany(1, requests, &(int){0}, MPI_STATUS_IGNORE));
}

static void broadcast_passed(void)
{
    if (rank == 1 && wrong)
        receive_from(0);
    MPI_Bcast(ints, 1, MPI_INT, 0, WORLD); // The passed broadcast.
    if (rank == 0)
        send_on(1);
    if (rank == 1 && !wrong)
        receive_from(0);
}

// Two are in a deadlock while the others run on.
static void pair_among_others(void)
{
    if (rank < 2 && !wrong)
        MPI_Isend(ints, 1, MPI_INT, 1 - rank, 0, WORLD, requests);
    if (rank < 2) {
        MPI_Irecv(more_ints, 1, MPI_INT, 1 - rank, 0, WORLD, requests + 1); // The request.
        MPI_Waitall(wrong ? 1 : 2, requests + wrong, MPI_STATUSES_IGNORE);
    }
    while (wrong)
        pause();
}

static void barrier_before_send(void)
{
    if (rank == 0 && !wrong)
        send_on(1);
    if (rank == 1)
        receive_from(0);
    MPI_Barrier(WORLD);
}

static void two_communicators(void)
{
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    MPI_Ibarrier(errs() ? copy : WORLD, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    MPI_Comm_free(&copy);
}

static void never_sent(void)
{
    if (rank == 0 && !wrong)
        send_on(1);
    if (rank == 1)
        receive_from(0);
}

static void only_some_call(void)
{
    if (!errs())
        MPI_Bcast(ints, 1, MPI_INT, 0, WORLD);
}

static void locks(void)
{
    MPI_Win win;
    void *base;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
    MPI_Barrier(WORLD);
    if (!wrong)
        MPI_Win_unlock(rank, win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win); // The second lock.
    MPI_Win_unlock(next, win);
    MPI_Win_free(&win);
}

// The rest have no mistake. In each, ranks wait for long in what looks much like a cycle.
static void nap(void)
{
    usleep(300 * 1000);
}

static void late_alternative(void)
{
    if (rank == size - 1) {
        nap();
        MPI_Send(ints, 1, MPI_INT, 0, 0, WORLD);
    }
    if (rank == 0)
        receive_from(MPI_ANY_SOURCE);
    if (rank == 0 && size > 2)
        send_on(1);
    if (rank == 1 && size > 2)
        receive_from(0);
}

// Rank 1 takes part in the reduction while it waits for rank 0.
static void late_member(void)
{
    if (rank == size - 1)
        nap();
    MPI_Iallreduce(MPI_IN_PLACE, ints + 8, 1, MPI_INT, MPI_MAX, WORLD, requests);
    if (rank == 1)
        receive_from(0);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    if (rank == 0)
        send_on(1);
}

static void *send_late(void *unused)
{
    nap();
    send_on(1);
    return unused;
}

static void *receive_in_thread(void *unused)
{
    receive_from(previous);
    return unused;
}

// With WITH_THREADS. The first thread only joins the others.
static void threads(void)
{
    pthread_t receiver, sender;
    if (!getenv("WITH_THREADS"))
        return;
    pthread_create(&receiver, NULL, receive_in_thread, NULL);
    if (!wrong) {
        pthread_create(&sender, NULL, send_late, NULL);
        pthread_join(sender, NULL);
    }
    pthread_join(receiver, NULL);
}

int main(int argc, char **argv)
{
    static const struct mistake cases[] = {CASE(other_call),
                                           CASE(other_constructor),
                                           CASE(other_root),
                                           CASE(other_count),
                                           CASE(other_operation),
                                           CASE(other_type),
                                           CASE(other_block),
                                           CASE(across_groups),
                                           CASE(blocks_overlap),
                                           CASE(receives_first),
                                           CASE(wildcards_first),
                                           CASE(large_sends_first),
                                           CASE(small_sends_first),
                                           CASE(waits_first),
                                           CASE(waits_for_any_first),
                                           CASE(broadcast_passed),
                                           CASE(pair_among_others),
                                           CASE(barrier_before_send),
                                           CASE(two_communicators),
                                           CASE(never_sent),
                                           CASE(only_some_call),
                                           CASE(locks),
                                           CASE(late_alternative),
                                           CASE(late_member),
                                           CASE(threads)};
    return run_cases(argc, argv, cases, sizeof cases / sizeof *cases);
}
