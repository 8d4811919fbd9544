// A rank whose calls never block still does the rest of its duties.
//
// run: ranks=3 on=shm,ib
// run: ranks=3 on=tcp hosts=3
#include "pair.h"

enum { NOTE, STOP, STRIDED };

// Rank 1 keeps ahead, so each of rank 0's receives finds its message waiting.
static void send_moves_while_receiving(void)
{
    MPI_Datatype words;
    MPI_Request request;
    CHECK_OK(MPI_Type_vector(5000, 1, 2, MPI_UINT64_T, &words));
    CHECK_OK(MPI_Type_commit(&words));
    static uint64_t buffer[10000];
    if (rank == 0) {
        MPI_Status status;
        CHECK_OK(MPI_Recv(NULL, 0, MPI_BYTE, 1, NOTE, WORLD, &status));
        CHECK_OK(MPI_Isend(buffer, 1, words, 2, STRIDED, WORLD, &request));
        while (status.MPI_TAG != STOP) {
            usleep(100);
            CHECK_OK(MPI_Recv(NULL, 0, MPI_BYTE, 1, MPI_ANY_TAG, WORLD, &status));
        }
        CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    } else if (rank == 1) {
        CHECK_OK(MPI_Irecv(NULL, 0, MPI_BYTE, 2, STOP, WORLD, &request));
        do
            CHECK_OK(MPI_Send(NULL, 0, MPI_BYTE, 0, NOTE, WORLD));
        while (!is_done(&request));
        CHECK_OK(MPI_Send(NULL, 0, MPI_BYTE, 0, STOP, WORLD));
    } else {
        usleep(50000);
        CHECK_OK(MPI_Recv(buffer, 1, words, 0, STRIDED, WORLD, MPI_STATUS_IGNORE));
        CHECK_OK(MPI_Send(NULL, 0, MPI_BYTE, 1, STOP, WORLD));
    }
    CHECK_OK(MPI_Type_free(&words));
}

// Without probes it would never hear that the peer's host is lost.
static void rare_tests_probe_the_peer(void)
{
    if (rank == 0) {
        MPI_Request request;
        struct counter probes = counter_start("ib_probes");
        CHECK_OK(MPI_Irecv(NULL, 0, MPI_BYTE, 1, STOP, WORLD, &request));
        for (int tests = 0; counter_read(probes) == 0; tests++) {
            CHECK(tests < 500 && !is_done(&request));
            usleep(20000);
        }
        counter_finish(probes);
        CHECK_OK(MPI_Send(NULL, 0, MPI_BYTE, 1, NOTE, WORLD));
        CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    } else if (rank == 1) {
        CHECK_OK(MPI_Recv(NULL, 0, MPI_BYTE, 0, NOTE, WORLD, MPI_STATUS_IGNORE));
        CHECK_OK(MPI_Send(NULL, 0, MPI_BYTE, 0, STOP, WORLD));
    }
}

int main(void)
{
    start_pair(MPI_THREAD_SINGLE);
    if (test_is_on("ib"))
        rare_tests_probe_the_peer();
    else
        send_moves_while_receiving();
    return MPI_Finalize();
}
