// A thread that has added the process's lock to its own may advance the main endpoint's
// collectives. So it has both again after a user's operation, which runs with none.
//
// build: static
// run: ranks=1 on=shm
#include "dt/op.h"
#include "support/mpi_check.h"
#include "util/lock.h"
#include <pthread.h>

static void add(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)count, (void)type;
    CHECK_EQ(vb_locks_held(), 0);
    *(int *)inout += *(int *)in;
}

static void *combine(void *op)
{
    int sum = 1;
    vb_lock_some(vb_endpoint_bit(1));
    vb_lock_process();
    vb_op_combine(vb_op_of(op), &(int){2}, &sum, &sum, 1, vb_type_of(MPI_INT));
    CHECK_EQ(vb_locks_held(), vb_endpoint_bit(1) | VB_PROCESS_LOCK);
    CHECK_EQ(vb_unlock(), vb_endpoint_bit(1));
    CHECK_EQ(sum, 3);
    return NULL;
}

int main(void)
{
    MPI_Op op;
    pthread_t thread;
    CHECK_OK(MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0}));
    CHECK_OK(MPI_Op_create(add, true, &op));
    CHECK_EQ(pthread_create(&thread, NULL, combine, op), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    CHECK_OK(MPI_Op_free(&op));
    return MPI_Finalize();
}
