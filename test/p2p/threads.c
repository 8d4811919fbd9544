// Several threads of each rank send, receive and probe at once, and wake each other.
//
// run: ranks=2 on=shm,ib
// run: ranks=2 on=shm,ib device=strict VERBATIM_P2P_SLEEP_AFTER=0
// run: ranks=2 on=tcp
#include "pair.h"
#include <pthread.h>
#include <stdatomic.h>

#define THREADS 4
#define SHARED_TAG 100

static int rounds;
static _Atomic int64_t shared_sum;

// Takes any thread's message, and learns its size from the probe.
static void take_shared(void)
{
    MPI_Message message;
    MPI_Status status;
    int size;
    CHECK_OK(MPI_Mprobe(MPI_ANY_SOURCE, SHARED_TAG, WORLD, &message, &status));
    CHECK_OK(MPI_Get_count(&status, MPI_BYTE, &size));
    char *buffer = test_alloc(size);
    CHECK_OK(MPI_Mrecv(buffer, size, MPI_BYTE, &message, MPI_STATUS_IGNORE));
    CHECK_PATTERN(buffer, size, SHARED_TAG);
    shared_sum -= size;
    free(buffer);
}

static void *converse(void *argument)
{
    int thread = *(int *)argument;
    struct rng rng = rng_stream(thread);
    for (int round = 0; round < rounds; round++) {
        int size = (int)rng_size(&rng, LARGE), small = (int)rng_size(&rng, 1000);
        if (rank == 0)
            send_pattern(1, thread, size);
        expect(1 - rank, thread, size);
        if (rank == 1)
            send_pattern(0, thread, size);

        // To the neighbouring thread of this rank.
        if (thread % 2)
            send_pattern(rank, THREADS + thread, 20000);
        else
            expect(rank, THREADS + thread + 1, 20000);

        shared_sum += small;
        send_pattern(1 - rank, SHARED_TAG, small);
        take_shared();
    }
    return NULL;
}

static void *complete_later(void *request)
{
    usleep(30000);
    CHECK_OK(MPI_Grequest_complete(*(MPI_Request *)request));
    return NULL;
}

static void wait_for_another_thread(void)
{
    MPI_Request request, copy;
    CHECK_OK(MPI_Grequest_start(NULL, NULL, NULL, NULL, &request));
    copy = request;
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, complete_later, &copy), 0);
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

int main(void)
{
    start_pair(MPI_THREAD_MULTIPLE);
    rounds = (int)(test_is_emulated() ? quick_or_full(10, 100) : quick_or_full(150, 3000));
    pthread_t threads[THREADS];
    int numbers[THREADS];
    for (int at = 0; at < THREADS; at++) {
        numbers[at] = at;
        CHECK_EQ(pthread_create(&threads[at], NULL, converse, &numbers[at]), 0);
    }
    for (int at = 0; at < THREADS; at++)
        CHECK_EQ(pthread_join(threads[at], NULL), 0);
    CHECK_EQ(shared_sum, 0);
    wait_for_another_thread();
    return MPI_Finalize();
}
