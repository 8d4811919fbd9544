// Threads make, use and free integer handles at once, and finish each other's requests.
// A script compiles it for the MPICH ABI too.
//
// run: ranks=2 on=shm
#include "support/mpi_check.h"
#include "support/random.h"
#include <pthread.h>

#define THREADS 4
#define ROUNDS 20
#define MOST_REQUESTS 1500 // More than a thread keeps free handles for.

static struct worker {
    pthread_t thread;
    MPI_Comm comm;
    int count, sent[MOST_REQUESTS], received[MOST_REQUESTS];
    MPI_Request receives[MOST_REQUESTS], sends[MOST_REQUESTS];
} workers[THREADS];
static pthread_barrier_t barrier;

static void start_messages(struct worker *own, struct rng *rng)
{
    MPI_Datatype type;
    CHECK_OK(MPI_Type_contiguous(1, MPI_INT, &type));
    CHECK_OK(MPI_Type_commit(&type));
    int rank = rank_in(own->comm), size = size_of(own->comm);
    own->count = (int)rng_size(rng, MOST_REQUESTS);
    for (int at = 0; at < own->count; at++) {
        own->sent[at] = (int)rng_next(rng);
        CHECK_OK(MPI_Irecv(&own->received[at], 1, type, (rank + size - 1) % size, 0, own->comm,
                           &own->receives[at]));
        CHECK_OK(MPI_Isend(&own->sent[at], 1, MPI_INT, (rank + 1) % size, 0, own->comm,
                           &own->sends[at]));
        CHECK(MPI_Request_f2c(MPI_Request_c2f(own->receives[at])) == own->receives[at]);
    }
    CHECK_OK(MPI_Type_free(&type));
}

static void finish_messages(struct worker *other)
{
    CHECK_OK(MPI_Waitall(other->count, other->sends, MPI_STATUSES_IGNORE));
    for (int at = 0; at < other->count; at++) {
        CHECK_OK(MPI_Wait(&other->receives[at], MPI_STATUS_IGNORE));
        CHECK(other->receives[at] == MPI_REQUEST_NULL);
        CHECK_EQ(other->received[at], other->sent[at]); // All ranks draw the same numbers.
    }
}

static int compare_comm(MPI_Comm comm, int key, void *value, void *expected_key)
{
    CHECK(comm == *(MPI_Comm *)value);
    CHECK_EQ(key, *(int *)expected_key);
    return MPI_SUCCESS;
}

static int predefined_attribute(int key)
{
    int *value, is_set;
    CHECK_OK(MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &is_set));
    CHECK(is_set);
    return *value;
}

static void use_attributes(struct worker *own)
{
    int key;
    CHECK_OK(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, compare_comm, &key, &key));
    CHECK_OK(MPI_Comm_set_attr(own->comm, key, &own->comm));
    CHECK_OK(MPI_Comm_delete_attr(own->comm, key));
    CHECK_OK(MPI_Comm_free_keyval(&key));
    CHECK_EQ(predefined_attribute(MPI_HOST), MPI_PROC_NULL);
    CHECK_EQ(predefined_attribute(MPI_IO), MPI_ANY_SOURCE);
    CHECK_EQ(predefined_attribute(MPI_LASTUSEDCODE), MPI_ERR_LASTCODE);
}

static void *work(void *argument)
{
    struct worker *own = argument;
    int64_t number = own - workers;
    struct rng rng = rng_stream(number);
    for (int round = 0; round < ROUNDS; round++) {
        start_messages(own, &rng);
        use_attributes(own);
        pthread_barrier_wait(&barrier);
        finish_messages(&workers[(number + round) % THREADS]);
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

int main(void)
{
    int provided;
    CHECK_OK(MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided));
    CHECK_EQ(provided, MPI_THREAD_MULTIPLE);
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (int at = 0; at < THREADS; at++) {
        CHECK_OK(MPI_Comm_dup(MPI_COMM_WORLD, &workers[at].comm));
        CHECK_EQ(pthread_create(&workers[at].thread, NULL, work, &workers[at]), 0);
    }
    for (int at = 0; at < THREADS; at++)
        pthread_join(workers[at].thread, NULL);
    for (int at = 0; at < THREADS; at++)
        CHECK_OK(MPI_Comm_free(&workers[at].comm));
    return MPI_Finalize();
}
