// A rank that passes on requests for the shared pointer loses rank 0, and no launcher tells the
// asker. That one gets an error, and does not wait for ever.
//
// build: static
// run: ranks=34 on=shm
#include "files.h"
#include "transport/peer.h"

#define RELAY 32
#define ASKER 33

static int append(MPI_File file)
{
    return MPI_File_write_shared(file, &(int){0}, 1, MPI_INT, MPI_STATUS_IGNORE);
}

int main(void)
{
    MPI_Session session; // It ends without a barrier.
    MPI_Group world;
    MPI_Comm all;
    CHECK_OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session));
    CHECK_OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &world));
    CHECK_OK(MPI_Comm_create_from_group(world, "all", MPI_INFO_NULL, MPI_ERRORS_RETURN, &all));
    CHECK_OK(MPI_Group_free(&world));
    int rank = rank_in(all);
    MPI_File file = scratch_file(all, "log");
    CHECK_OK(MPI_Barrier(all));
    if (rank == RELAY) {
        vb_lock();
        vb_peer_fail(vb_peer_get(0), "the test has cut the link.");
        vb_unlock();
        CHECK_OK(MPI_Send(NULL, 0, MPI_BYTE, ASKER, 0, all));
    }
    if (rank == ASKER) {
        CHECK_OK(MPI_Recv(NULL, 0, MPI_BYTE, RELAY, 0, all, MPI_STATUS_IGNORE));
        CHECK_NE(append(file), MPI_SUCCESS);
        for (int other = 0; other < ASKER; other++)
            CHECK_OK(MPI_Send(NULL, 0, MPI_BYTE, other, 1, all));
    } else {
        CHECK_OK(MPI_Recv(NULL, 0, MPI_BYTE, ASKER, 1, all, MPI_STATUS_IGNORE));
    }
    CHECK_NE(MPI_File_close(&file), MPI_SUCCESS);
    CHECK_OK(MPI_Comm_free(&all));
    return MPI_Session_finalize(&session);
}
