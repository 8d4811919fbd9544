// Programs that crash or hang in everyday ways, for docs/troubleshooting.md.
//
//     mpicc -g broken.c -o broken
//     mpirun -n 4 --timeout 5 ./broken crash|tags|locks|duplicate|loop
#include <mpi.h>
#include <string.h>

static int rank, size, value;

static void clear(double *cells, int count)
{
    for (int cell = 0; cell < count; cell++)
        cells[cell] = 0;
}

// The last rank has no neighbour, and so no halo.
static void crash(void)
{
    double halo[8];
    clear(rank < size - 1 ? halo : NULL, 8);
}

static void tags(void)
{
    if (rank == 0)
        MPI_Send(&value, 1, MPI_INT, 1, 8, MPI_COMM_WORLD);
    if (rank == 1)
        MPI_Recv(&value, 1, MPI_INT, 0, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void locks(void)
{
    int *account;
    MPI_Win accounts;
    MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &account, &accounts);
    MPI_Win_set_name(accounts, "accounts");
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, accounts);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, (rank + 1) % size, 0, accounts);
}

static void duplicate(void)
{
    MPI_Comm solver, output;
    MPI_Comm_dup(MPI_COMM_WORLD, &solver);
    MPI_Comm_dup(MPI_COMM_WORLD, &output);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, rank == 0 ? output : solver);
}

static void converge(double rate)
{
    volatile double error = 1;
    while (error > 1e-6)
        error *= rate;
}

static void loop(void)
{
    converge(rank == size / 2 ? 1 : 0.5);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } troubles[] = {{"crash", crash},
                    {"tags", tags},
                    {"locks", locks},
                    {"duplicate", duplicate},
                    {"loop", loop}};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (size_t index = 0; argc > 1 && index < sizeof troubles / sizeof *troubles; index++)
        if (strcmp(argv[1], troubles[index].name) == 0)
            troubles[index].run();
    MPI_Finalize();
}
