// Two ranks lose each other, and no launcher tells the rest. One that thus lacks the sizes of a v
// form leaves the call, and those who wait for it return too, though they know of no failure.
//
// The two share a host. Or they lead two hosts, whose other ranks come too late.
//
// build: static
// run: ranks=6 on=mixed hosts=3 device=mlx5 VERBATIM_COLL_FLAT_RANKS=1
// run: ranks=6 on=mixed hosts=3 device=mlx5 VERBATIM_COLL_FLAT_RANKS=1 args=late
#include "support/mpi_check.h"
#include "transport/peer.h"

#define RANKS 6
#define LARGE 100000 // Too much to relay, or to send eagerly.

enum { ALLTOALLV, GATHERV, SCATTERV, CALLS };
enum { BLOCKING, PERSISTENT, FORMS };

static int rank, counts[RANKS], starts[RANKS];
static char in[RANKS * LARGE], out[RANKS * LARGE];

static int make_blocking_call(int call, MPI_Comm comm)
{
    if (call == ALLTOALLV)
        return MPI_Alltoallv(in, counts, starts, MPI_BYTE, out, counts, starts, MPI_BYTE, comm);
    if (call == GATHERV)
        return MPI_Gatherv(in, counts[0], MPI_BYTE, out, counts, starts, MPI_BYTE, 0, comm);
    return MPI_Scatterv(in, counts, starts, MPI_BYTE, out, counts[0], MPI_BYTE, 0, comm);
}

static MPI_Request make_request(int call, MPI_Comm comm)
{
    MPI_Request request;
    if (call == ALLTOALLV)
        CHECK_OK(MPI_Alltoallv_init(in, counts, starts, MPI_BYTE, out, counts, starts, MPI_BYTE,
                                    comm, MPI_INFO_NULL, &request));
    else if (call == GATHERV)
        CHECK_OK(MPI_Gatherv_init(in, counts[0], MPI_BYTE, out, counts, starts, MPI_BYTE, 0, comm,
                                  MPI_INFO_NULL, &request));
    else
        CHECK_OK(MPI_Scatterv_init(in, counts, starts, MPI_BYTE, out, counts[0], MPI_BYTE, 0, comm,
                                   MPI_INFO_NULL, &request));
    return request;
}

// The root, and in an alltoallv everybody, depends on the two.
static void check_outcome(int call, int code)
{
    if (call == ALLTOALLV || rank == 0)
        CHECK_NE(code, MPI_SUCCESS);
}

static void check_call(int call, int form, int bytes, MPI_Comm comm)
{
    test_case("call %d in form %d with %d bytes", call, form, bytes);
    for (int other = 0; other < RANKS; other++) {
        counts[other] = bytes;
        starts[other] = other * bytes;
    }
    if (form == BLOCKING) {
        check_outcome(call, make_blocking_call(call, comm));
        return;
    }
    MPI_Request request = make_request(call, comm);
    for (int start = 0; start < 2; start++) {
        CHECK_OK(MPI_Start(&request));
        check_outcome(call, MPI_Wait(&request, MPI_STATUS_IGNORE));
    }
    CHECK_OK(MPI_Request_free(&request));
}

// Through rank 0, which reaches all. A rank that ended early would be a failure that others see.
static void meet(MPI_Comm comm)
{
    for (int other = 1; rank == 0 && other < RANKS; other++)
        CHECK_OK(MPI_Recv(NULL, 0, MPI_BYTE, other, 0, comm, MPI_STATUS_IGNORE));
    for (int other = 1; rank == 0 && other < RANKS; other++)
        CHECK_OK(MPI_Send(NULL, 0, MPI_BYTE, other, 0, comm));
    if (rank != 0)
        CHECK_OK(MPI_Sendrecv(NULL, 0, MPI_BYTE, 0, 0, NULL, 0, MPI_BYTE, 0, 0, comm,
                              MPI_STATUS_IGNORE));
}

int main(int argc, VB_UNUSED char **argv)
{
    bool has_late_ranks = argc > 1;
    MPI_Session session; // It ends without a barrier.
    MPI_Group world;
    MPI_Comm all, comms[CALLS * FORMS * 2];
    CHECK_OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session));
    CHECK_OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &world));
    CHECK_OK(MPI_Comm_create_from_group(world, "all", MPI_INFO_NULL, MPI_ERRORS_RETURN, &all));
    CHECK_OK(MPI_Group_free(&world));
    rank = rank_in(all);
    for (size_t at = 0; at < LENGTH(comms); at++)
        CHECK_OK(MPI_Comm_dup(all, &comms[at]));
    meet(all);
    int first = has_late_ranks ? 2 : 5, second = 4;
    if (rank == first || rank == second) {
        vb_lock();
        vb_peer_fail(vb_peer_get(first + second - rank), "the test has cut the link.");
        vb_unlock();
    }
    for (int at = 0; at < (int)LENGTH(comms); at++) {
        if (has_late_ranks && rank >= 2 && rank % 2 == 1)
            CHECK_OK(MPI_Recv(NULL, 0, MPI_BYTE, rank - 1, 0, all, MPI_STATUS_IGNORE));
        check_call(at % CALLS, at / CALLS % FORMS, at < CALLS * FORMS ? 10 : LARGE, comms[at]);
        if (has_late_ranks && rank >= 2 && rank % 2 == 0)
            CHECK_OK(MPI_Send(NULL, 0, MPI_BYTE, rank + 1, 0, all));
        meet(all);
        CHECK_OK(MPI_Comm_free(&comms[at]));
    }
    CHECK_OK(MPI_Comm_free(&all));
    return MPI_Session_finalize(&session);
}
