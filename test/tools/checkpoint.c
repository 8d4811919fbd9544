// checkpoint MILLISECONDS: after a SIGTERM, each rank works for so long, and then all save
// together.
#include "support/mpi_check.h"
#include <signal.h>
#include <unistd.h>

static volatile sig_atomic_t signals;

static void count_signal(int signal)
{
    signals += signal == SIGTERM;
}

int main(int count, char **arguments)
{
    signal(SIGTERM, count_signal);
    MPI_Init(&count, &arguments);
    puts("ready");
    while (!signals)
        usleep(10000);
    puts("saving");
    for (long left = strtol(arguments[1], NULL, 10); left > 0; left -= 10)
        usleep(10000);
    int all = signals;
    MPI_Allreduce(MPI_IN_PLACE, &all, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    printf("saved after %d signal\n", all);
    return MPI_Finalize();
}
