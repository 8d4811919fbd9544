// A dead rank or a revoked communicator ends each kind of collective with an error on the ranks
// that depend on it, by messages and through shared memory. Nobody hangs, even if another survivor
// never makes the call.
//
// run: ranks=5 on=shm,mixed mpirun="--with-ft"
// run: ranks=6 on=mixed hosts=3 mpirun="--with-ft" device=mlx5 VERBATIM_COLL_FLAT_RANKS=1
// run: ranks=18 on=shm mpirun="--with-ft"
// run: ranks=4 on=ib mpirun="--with-ft" device=strict VERBATIM_P2P_IB_EAGER_LIMIT=8K
// run: ranks=4 on=ib mpirun="--with-ft" device=real only=full
// run: ranks=5 on=tcp mpirun="--with-ft"
#include "warm.h"
#include <signal.h>

#define COUNT 20000
#define MOST_RANKS 18

enum {
    BARRIER,
    SMALL_SUM,
    LARGE_SUM,
    BCAST,
    ALLTOALL,
    ALLTOALLV,
    SCATTERV,
    NONBLOCKING,
    PERSISTENT,
    CALLS
};
enum { COLD, WARM, PATHS };

static int rank, size, failing;
static MPI_Comm comms[PATHS][CALLS];

static int make_call(int call, MPI_Comm comm)
{
    static int in[COUNT], out[COUNT];
    MPI_Request request;
    if (call == BARRIER)
        return MPI_Barrier(comm);
    if (call == SMALL_SUM || call == LARGE_SUM)
        return MPI_Allreduce(in, out, call == SMALL_SUM ? 1 : COUNT, MPI_INT, MPI_SUM, comm);
    if (call == BCAST)
        return MPI_Bcast(in, COUNT, MPI_INT, failing, comm);
    if (call == ALLTOALL)
        return MPI_Alltoall(in, 10, MPI_INT, out, 10, MPI_INT, comm);
    int counts[MOST_RANKS], starts[MOST_RANKS];
    for (int other = 0; other < size; other++) {
        counts[other] = 10;
        starts[other] = 10 * other;
    }
    if (call == ALLTOALLV)
        return MPI_Alltoallv(in, counts, starts, MPI_INT, out, counts, starts, MPI_INT, comm);
    if (call == SCATTERV)
        return MPI_Scatterv(in, counts, starts, MPI_INT, out, 10, MPI_INT, failing, comm);
    if (call == NONBLOCKING) {
        CHECK_OK(MPI_Iallgather(in, 1000, MPI_INT, out, 1000, MPI_INT, comm, &request));
        return MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    CHECK_OK(MPI_Barrier_init(comm, MPI_INFO_NULL, &request));
    CHECK_OK(MPI_Start(&request));
    int code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_OK(MPI_Request_free(&request));
    return code;
}

static void check_revoking(int path, int call)
{
    test_case("revoked in call %d on path %d", call, path);
    MPI_Comm comm = duplicate_world(path == WARM);
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == failing) {
        usleep(2000);
        CHECK_OK(MPIX_Comm_revoke(comm));
    }
    CHECK_CLASS(make_call(call, comm), MPIX_ERR_REVOKED);
    CHECK_CLASS(make_call(call, comm), MPIX_ERR_REVOKED);
    CHECK_OK(MPI_Comm_free(&comm));
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    CHECK_OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    failing = size - 1;
    for (int path = 0; path < PATHS; path++) {
        for (int call = 0; call < CALLS; call++) {
            check_revoking(path, call);
            comms[path][call] = duplicate_world(path == WARM);
        }
    }
    MPI_Comm unopened = duplicate_world(false),
             deserted[PATHS] = {duplicate_world(false), duplicate_world(true)};
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == failing) {
        usleep(50000);
        raise(SIGKILL);
    }
    for (int path = PATHS; path-- > 0;) {
        for (int call = 0; call < 2 * CALLS; call++) {
            test_case("a dead rank in call %d on path %d", call / 2, path);
            CHECK_CLASS(make_call(call / 2, comms[path][call / 2]), MPIX_ERR_PROC_FAILED);
        }
    }
    test_case("a dead rank when shared memory is to be made");
    for (int call = 0; call <= CALLS_TO_WARM; call++)
        CHECK_CLASS(MPI_Barrier(unopened), MPIX_ERR_PROC_FAILED);
    for (int call = 0; call < CALLS; call++) {
        test_case("a survivor who stays away from call %d", call);
        if (rank != 0 && call != BCAST && call != SCATTERV)
            CHECK_CLASS(make_call(call, deserted[rank % 2]), MPIX_ERR_PROC_FAILED);
    }

    MPI_Comm survivors;
    int count;
    CHECK_OK(MPIX_Comm_shrink(MPI_COMM_WORLD, &survivors));
    CHECK_OK(MPI_Allreduce(&(int){1}, &count, 1, MPI_INT, MPI_SUM, survivors));
    CHECK_EQ(count, size - 1);
    return MPI_Finalize();
}
