// A thread that has added the process's lock to its own may advance the main endpoint. It still has
// that lock after a call to the user's code there, which runs with none.
//
// build: static
// run: ranks=1 on=shm
#include "p2p/progress.h"
#include "support/mpi_check.h"
#include <pthread.h>

static vb_endpoint_set held_afterwards;

static void call_user(VB_UNUSED struct vb_deferred_call *call)
{
    vb_lock_some(vb_unlock());
    held_afterwards = vb_locks_held();
}

static void *poll_main_endpoint(VB_UNUSED void *argument)
{
    struct vb_deferred_call call = {.run = call_user};
    vb_lock_some(vb_endpoint_bit(1));
    vb_lock_process();
    vb_defer(&vb_main_endpoint, &call);
    while (!held_afterwards)
        vb_progress_on(VB_PROCESS_LOCK);
    CHECK_EQ(held_afterwards, vb_endpoint_bit(1) | VB_PROCESS_LOCK);
    CHECK_EQ(vb_unlock(), vb_endpoint_bit(1));
    return NULL;
}

int main(void)
{
    pthread_t thread;
    CHECK_OK(MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0}));
    CHECK_EQ(pthread_create(&thread, NULL, poll_main_endpoint, NULL), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    return MPI_Finalize();
}
