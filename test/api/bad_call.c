// Makes the mistake that its argument names, with the default error handlers.
#include <mpi.h>
#include <string.h>

int main(int argc, char **argv)
{
    int rank = 0, error_class;
    if (strcmp(argv[1], "early") == 0)
        MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (strcmp(argv[1], "rank") == 0 && rank == 1)
        MPI_Send(&rank, 1, MPI_INT, 17, 0, MPI_COMM_WORLD);
    if (strcmp(argv[1], "own") == 0) {
        MPI_Add_error_class(&error_class);
        MPI_Add_error_string(error_class, "the mesh is tangled");
        MPI_Comm_call_errhandler(MPI_COMM_WORLD, error_class);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    if (strcmp(argv[1], "late") == 0)
        MPI_Barrier(MPI_COMM_WORLD);
    return 0;
}
