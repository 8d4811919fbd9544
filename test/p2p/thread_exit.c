// The library's threads keep no process alive, whichever thread finalizes and ends last; and they
// come back for a later session. The strict device has a thread of its own, which would.
// So has TSan, under which no thread can outlive main().
//
// run: ranks=2 on=shm,ib device=real args=main limit=20
// run: ranks=2 on=shm,ib device=real args=other limit=20 sanitize=no
// run: ranks=2 on=tcp args=main limit=20 only=full
#include "pair.h"
#include <pthread.h>

static void *use_world(void *unused)
{
    start_pair(MPI_THREAD_SINGLE);
    if (rank == 0)
        send_pattern(1, 0, LARGE);
    else
        expect(0, 0, LARGE);
    CHECK_OK(MPI_Finalize());
    return unused;
}

// The receiver's progress thread must answer the synchronous send, since the receiver itself only
// watches.
static void *use_session(void *unused)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Request request;
    CHECK_OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    CHECK_OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &group));
    CHECK_OK(MPI_Comm_create_from_group(group, "late", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    if (rank == 1)
        CHECK_OK(MPI_Irecv(NULL, 0, MPI_BYTE, 0, 0, comm, &request));
    struct counter turns = counter_start("p2p_helper_turns");
    CHECK_OK(MPI_Barrier(comm));
    if (rank == 0) {
        usleep(200000);
        CHECK_OK(MPI_Ssend(NULL, 0, MPI_BYTE, 1, 0, comm));
        CHECK_EQ(fclose(fopen("answered", "w")), 0);
    } else {
        while (access("answered", F_OK) != 0)
            usleep(1000);
        CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    }
    CHECK_GE(counter_finish(turns), rank);
    CHECK_OK(MPI_Comm_free(&comm));
    CHECK_OK(MPI_Group_free(&group));
    CHECK_OK(MPI_Session_finalize(&session));
    return unused;
}

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 2);
    pthread_t thread;
    if (strcmp(argv[1], "main") == 0) {
        use_world(NULL);
    } else {
        CHECK_EQ(pthread_create(&thread, NULL, use_world, NULL), 0);
        CHECK_EQ(pthread_join(thread, NULL), 0);
        CHECK_EQ(pthread_create(&thread, NULL, use_session, NULL), 0);
    }
    test_exit_thread();
}
