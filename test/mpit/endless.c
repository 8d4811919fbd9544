// endless ROLES [before|after DEED]: the ranks pass ten messages round a ring, write their process
// ids to ready.RANK, and then do for ever what their letters in ROLES say. The last letter serves
// for all further ranks. A handler of SIGTERM, set before or after MPI_Init, does the DEED.
#include "support/mpi_check.h"
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *deed = "";
static volatile sig_atomic_t has_signal;
static struct sigaction earlier;

static void handle(int number, siginfo_t *info, void *context)
{
    has_signal = 1;
    CHECK(info->si_code == SI_USER && write(STDOUT_FILENO, "handled\n", 8) == 8);
    if (earlier.sa_flags & SA_SIGINFO)
        earlier.sa_sigaction(number, info, context);
    if (strcmp(deed, "exit") == 0)
        exit(3); // NOLINT(bugprone-signal-handler): programs do.
    if (strcmp(deed, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 4);
    if (strcmp(deed, "raise") == 0 && signal(number, SIG_DFL) != SIG_ERR)
        raise(number);
}

static void set_handler(void)
{
    sigaction(SIGTERM, &(struct sigaction){.sa_sigaction = handle, .sa_flags = SA_SIGINFO},
              &earlier);
}

static void hang_in_waitall(int rank, int size)
{
    MPI_Request requests[3];
    MPI_Isend(NULL, 0, MPI_BYTE, rank, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(NULL, 0, MPI_BYTE, rank, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Irecv(NULL, 0, MPI_BYTE, (rank + 1) % size, 77, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
}

// All stop in the same round.
static void reduce_until_signal(void)
{
    for (int stops = 0; !stops;) {
        stops = has_signal && strcmp(deed, "finalize") == 0;
        if (has_signal && strcmp(deed, "linger") == 0) {
            stops = access("go", F_OK) == 0;
            usleep(10000);
        }
        MPI_Allreduce(MPI_IN_PLACE, &stops, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
}

// A child is no rank, and dies at once. TSan runs no handler in the child of a process with
// threads.
static void terminate_child(void)
{
#ifndef __SANITIZE_THREAD__
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(raise(SIGTERM));
    CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
#endif
}

static void play(char role, int rank, int size)
{
    if (role == 'p')
        MPI_Pcontrol(0);
    if (role == 'r' || role == 'p')
        MPI_Recv(NULL, 0, MPI_BYTE, (rank + 1) % size, 77, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (role == 'w')
        hang_in_waitall(rank, size);
    if (role == 'a')
        reduce_until_signal();
    if (role == 's')
        printf("woke with %u s left\n", sleep(1000));
    for (void *volatile memory = NULL; role == 'm' && (memory = malloc(10000));)
        free(memory);
    if (role == 'f')
        terminate_child();
    for (int call = 0; role == 'l' && call < 500000; call++)
        size_of(MPI_COMM_SELF);
    if (role == 'A')
        MPI_Abort(MPI_COMM_WORLD, 5);
    if (role == 'E')
        MPI_Send(NULL, 0, MPI_BYTE, size, 0, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    const char *roles = argv[1], *when = argc > 3 ? argv[2] : "";
    deed = argc > 3 ? argv[3] : "";
    setvbuf(stdout, NULL, _IONBF, 0);
    if (strcmp(when, "before") == 0)
        set_handler();
    MPI_Init(&argc, &argv);
    if (strcmp(when, "after") == 0) {
        set_handler();
        // Until the library has seen it, if it looks.
        struct sigaction now = {.sa_sigaction = handle};
        for (int naps = 0; now.sa_sigaction == handle && naps < 500; naps++, usleep(10000))
            sigaction(SIGTERM, NULL, &now);
    }
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD), word = 0;
    for (int step = 0; step < 10; step++)
        MPI_Sendrecv_replace(&word, 1, MPI_INT, (rank + 1) % size, step, (rank + size - 1) % size,
                             step, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    char name[32];
    snprintf(name, sizeof name, "ready.%d", rank);
    FILE *file = fopen(name, "w");
    CHECK(file && fprintf(file, "%d\n", getpid()) > 0 && fclose(file) == 0);
    play(roles[(size_t)rank < strlen(roles) ? (size_t)rank : strlen(roles) - 1], rank, size);
    return MPI_Finalize();
}
