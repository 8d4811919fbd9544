// A send whose data was written to its receiver succeeds, though that has finalised and exited
// before the sender looks at the write's completion.
//
// build: static
// run: ranks=2 on=ib device=real,mlx5 datagrams=no
#include "core/endpoint.h"
#include "support/mpi_check.h"
#include "support/random.h"
#include <signal.h>

#define SIZE (96 << 10)

// With a session, which ends without a barrier.
static MPI_Comm open_world(MPI_Session *session)
{
    MPI_Group group;
    MPI_Comm comm;
    CHECK_OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session));
    CHECK_OK(MPI_Group_from_session_pset(*session, "mpi://WORLD", &group));
    CHECK_OK(MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    CHECK_OK(MPI_Group_free(&group));
    return comm;
}

int main(void)
{
    MPI_Session session;
    MPI_Request request;
    MPI_Comm comm = open_world(&session);
    int rank = rank_in(comm), receiver = getpid();
    char *buffer = test_alloc(SIZE);
    pattern_fill(buffer, SIZE, rank);
    CHECK_OK(rank == 0
                 ? MPI_Psend_init(buffer, 1, SIZE, MPI_BYTE, 1, 0, comm, MPI_INFO_NULL, &request)
                 : MPI_Precv_init(buffer, 1, SIZE, MPI_BYTE, 0, 0, comm, MPI_INFO_NULL, &request));
    CHECK_OK(MPI_Barrier(comm));
    CHECK_OK(MPI_Start(&request));
    CHECK_OK(MPI_Bcast(&receiver, 1, MPI_INT, 1, comm)); // It follows the offer.
    CHECK_OK(MPI_Comm_free(&comm));
    if (rank == 0) {
        struct counter offered = counter_start("p2p_ib_offered_messages");
        CHECK_OK(MPI_Pready(0, request));
        CHECK_EQ(counter_finish(offered), 1);
        vb_lock(); // Keeps the progress thread out, as a long call would.
        while (kill(receiver, 0) == 0)
            usleep(1000);
        vb_unlock();
    }
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_PATTERN(buffer, SIZE, 0);
    CHECK_OK(MPI_Request_free(&request));
    free(buffer);
    return MPI_Session_finalize(&session);
}
