// For sites.sh: rank 1 waits once in MPI_Barrier. Then both make calls that are too short for each
// to find its site, three times as many at one site as at another.
#include <mpi.h>
#include <unistd.h>

static int in[256], out[256];

__attribute__((noinline)) static void often(void)
{
    MPI_Reduce_local(in, out, 256, MPI_INT, MPI_BXOR); // often
    in[0]++;
}

__attribute__((noinline)) static void seldom(void)
{
    MPI_Reduce_local(in, out, 256, MPI_INT, MPI_BXOR); // seldom
    in[1]++;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        usleep(50000);
    MPI_Barrier(MPI_COMM_WORLD); // waits
    for (int call = 0; call < 400000; call++)
        (call % 4 ? often : seldom)();
    MPI_Finalize();
    return 0;
}
