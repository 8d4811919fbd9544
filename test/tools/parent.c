// parent WHEN COMMAND...: an MPI program whose last rank runs a command, "during" or "after" its
// use of MPI. With "copy" it passes on a copy of the environment that it started with, as Python
// does.
#include "support/mpi_check.h"
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

static void run(char **command, char **environment)
{
    pid_t pid;
    int status;
    CHECK_EQ(posix_spawnp(&pid, command[0], NULL, NULL, command, environment), 0);
    CHECK_EQ(waitpid(pid, &status, 0), pid);
    CHECK_EQ(status, 0);
}

int main(int count, char **arguments)
{
    static char *copy[1024];
    for (size_t index = 0; environ[index] && index < LENGTH(copy) - 1; index++)
        copy[index] = environ[index];
    MPI_Init(&count, &arguments);
    const char *when = arguments[1];
    bool is_last = rank_in(MPI_COMM_WORLD) == size_of(MPI_COMM_WORLD) - 1;
    if (is_last && strcmp(when, "after") != 0)
        run(arguments + 2, strcmp(when, "copy") == 0 ? copy : environ);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    if (is_last && strcmp(when, "after") == 0)
        run(arguments + 2, environ);
    return 0;
}
