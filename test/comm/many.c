// Threads make communicators at once, and 100,000 that are alive together keep their messages
// apart.
//
// run: ranks=3 on=shm
// run: ranks=2 on=ib
// run: ranks=2 on=tcp only=full limit=300
#include "members.h"
#include <pthread.h>

#define THREADS 4

static int me, size;

struct worker {
    pthread_t thread;
    int number;
    MPI_Comm comm;
};

static MPI_Comm make_somehow(const struct worker *worker, int way, MPI_Group all)
{
    MPI_Comm made;
    MPI_Request request;
    char tag[16];
    sprintf(tag, "thread %d", worker->number);
    switch (way % 5) {
    case 0:
        CHECK_OK(MPI_Comm_dup(worker->comm, &made));
        break;
    case 1:
        CHECK_OK(MPI_Comm_split(worker->comm, 0, me, &made));
        break;
    case 2:
        CHECK_OK(MPI_Comm_create_group(MPI_COMM_WORLD, all, worker->number, &made));
        break;
    case 3:
        CHECK_OK(MPI_Comm_create_from_group(all, tag, MPI_INFO_NULL, MPI_ERRORS_RETURN, &made));
        break;
    default:
        CHECK_OK(MPI_Comm_idup(worker->comm, &made, &request));
        CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    }
    return made;
}

static void *work(void *argument)
{
    const struct worker *worker = argument;
    MPI_Group all;
    CHECK_OK(MPI_Comm_group(worker->comm, &all));
    for (int round = 0; round < (test_is_emulated() ? 10 : quick_or_full(50, 2000)); round++) {
        int first = (round * THREADS + worker->number) * size;
        check_and_free(make_somehow(worker, round + worker->number / 2, all), first + me,
                       members_from(first, size));
    }
    CHECK_OK(MPI_Group_free(&all));
    return NULL;
}

static void check_threads(void)
{
    struct worker workers[THREADS];
    for (int at = 0; at < THREADS; at++) {
        workers[at].number = at;
        CHECK_OK(MPI_Comm_dup(MPI_COMM_WORLD, &workers[at].comm));
        CHECK_EQ(pthread_create(&workers[at].thread, NULL, work, &workers[at]), 0);
    }
    for (int at = 0; at < THREADS; at++) {
        pthread_join(workers[at].thread, NULL);
        CHECK_OK(MPI_Comm_free(&workers[at].comm));
    }
}

static void check_many_alive(int count)
{
    int64_t before = counter_level("comm_live");
    MPI_Comm *comms = test_alloc(count * sizeof(MPI_Comm));
    for (int at = 0; at < count; at++)
        CHECK_OK(MPI_Comm_dup(MPI_COMM_WORLD, &comms[at]));
    CHECK_EQ(counter_level("comm_live"), before + count);

    enum { BATCH = 100 };
    for (int first = 0; first < count; first += BATCH) {
        MPI_Request receives[BATCH];
        int got[BATCH];
        for (int at = 0; at < BATCH; at++)
            CHECK_OK(MPI_Irecv(&got[at], 1, MPI_INT, MPI_ANY_SOURCE, 0, comms[first + at],
                               &receives[at]));
        for (int at = first + BATCH - 1; at >= first; at--)
            CHECK_OK(MPI_Send(&at, 1, MPI_INT, (me + 1) % size, 0, comms[at]));
        CHECK_OK(MPI_Waitall(BATCH, receives, MPI_STATUSES_IGNORE));
        for (int at = 0; at < BATCH; at++)
            CHECK_EQ(got[at], first + at);
    }
    for (int at = 0; at < count; at++)
        CHECK_OK(MPI_Comm_free(&comms[at]));
    CHECK_EQ(counter_level("comm_live"), before);
    free((void *)comms);
}

int main(void)
{
    int provided;
    CHECK_OK(MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided));
    CHECK_EQ(provided, MPI_THREAD_MULTIPLE);
    me = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    check_threads();
    check_many_alive(test_is_on("shm") || test_is_full() ? 100000 : 500);
    CHECK_OK(MPI_Finalize());
    return 0;
}
