// A rank that stands still within a collective is waited for, even after another has died: the
// allreduce that the dead one had finished succeeds everywhere.
//
// run: ranks=4 on=shm mpirun="--with-ft"
// run: ranks=4 on=ib mpirun="--with-ft" device=strict only=full
// run: ranks=4 on=tcp mpirun="--with-ft" VERBATIM_TRANSPORT=tcp only=full
#include "support/mpi_check.h"
#include <signal.h>

static int rank;

// By recursive doubling, rank 3 finishes and dies while rank 2 waits for rank 0.
// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature.
static void slow_sum(void *in, void *inout, int *count, MPI_Datatype *type)
{
    static int calls;
    CHECK(*type == MPI_INT && *count == 1);
    if (rank == 0 && calls++ == 0)
        usleep(3500000);
    *(int *)inout += *(int *)in;
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    CHECK_OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    rank = rank_in(MPI_COMM_WORLD);
    MPI_Op op;
    int sum;
    CHECK_OK(MPI_Op_create(slow_sum, true, &op));
    CHECK_OK(MPI_Allreduce(&rank, &sum, 1, MPI_INT, op, MPI_COMM_WORLD));
    CHECK_EQ(sum, 6);
    if (rank == 3)
        raise(SIGKILL);
    CHECK_CLASS(MPI_Barrier(MPI_COMM_WORLD), MPIX_ERR_PROC_FAILED);
    CHECK_OK(MPI_Op_free(&op));
    return MPI_Finalize();
}
