// A manager hears from two workers by a wildcard, and nobody disconnects. A worker that ends MPI
// early is not taken for failed, whether it is in another job or in a session.
//
// run: ranks=2 on=shm args=spawn
// run: ranks=3 on=shm args=session
// run: ranks=2 on=tcp args=spawn
// run: ranks=3 on=tcp args=session VERBATIM_TRANSPORT=tcp only=full
#include "members.h"

// Rank 1 reports after the manager has begun to check that those it waits for are alive.
static void take_part(MPI_Comm comm)
{
    int rank = rank_in(comm);
    if (rank == 1)
        usleep(1500000);
    if (rank > 0)
        CHECK_OK(MPI_Send(NULL, 0, MPI_INT, 0, 0, comm));
    for (int heard = 0; rank == 0 && heard < 2; heard++)
        CHECK_OK(MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE));
    if (rank > 0)
        CHECK_OK(MPI_Comm_free(&comm));
}

static void run_in_two_jobs(char **argv)
{
    MPI_Comm inter, all;
    CHECK_OK(MPI_Init(NULL, NULL));
    CHECK_OK(MPI_Comm_get_parent(&inter));
    bool is_child = inter != MPI_COMM_NULL;
    if (!is_child)
        CHECK_OK(MPI_Comm_spawn(argv[0], argv + 1, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter,
                                MPI_ERRCODES_IGNORE));
    CHECK_OK(MPI_Intercomm_merge(inter, is_child, &all));
    CHECK_OK(MPI_Comm_disconnect(&inter));
    take_part(all);
    CHECK_OK(MPI_Finalize());
}

static void run_in_session(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm all;
    CHECK_OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    CHECK_OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &group));
    CHECK_OK(MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_RETURN, &all));
    CHECK_OK(MPI_Group_free(&group));
    take_part(all);
    CHECK_OK(MPI_Session_finalize(&session));
}

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 2);
    if (strcmp(argv[1], "spawn") == 0)
        run_in_two_jobs(argv);
    else
        run_in_session();
    return 0;
}
