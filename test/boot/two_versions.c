// two_versions spawn|connect|join ENV VARIABLE PROGRAM: meets a copy of itself that runs with the
// variable. It fails only if one of the two does.
#include "support/mpi_check.h"
#include <sys/socket.h>
#include <sys/wait.h>

enum { SOCKET = 100 };

static void meet_copy(char **arguments)
{
    MPI_Comm other;
    char port[MPI_MAX_PORT_NAME];
    int ends[2], status;
    CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    MPI_Open_port(MPI_INFO_NULL, port);
    if (fork() == 0) {
        dup2(ends[1], SOCKET);
        execlp(arguments[2], arguments[2], "-u", "PMI_FD", "-u", "PMI_SIZE", "-u", "MPIRUN_LINE_FD",
               arguments[3], arguments[4], arguments[1], port, NULL);
        _exit(0);
    }
    if (strcmp(arguments[1], "join") == 0)
        MPI_Comm_join(ends[0], &other);
    CHECK(wait(&status) > 0 && status == 0);
}

int main(int count, char **arguments)
{
    MPI_Comm other;
    MPI_Init(NULL, NULL);
    if (count == 5 && strcmp(arguments[1], "spawn") == 0)
        MPI_Comm_spawn(arguments[2], arguments + 3, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other,
                       MPI_ERRCODES_IGNORE);
    else if (count == 5)
        meet_copy(arguments);
    else if (count == 3 && strcmp(arguments[1], "join") == 0)
        MPI_Comm_join(SOCKET, &other);
    else if (count == 3)
        MPI_Comm_connect(arguments[2], MPI_INFO_NULL, 0, MPI_COMM_SELF, &other);
    return MPI_Finalize();
}
