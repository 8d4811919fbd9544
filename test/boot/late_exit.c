// Under a fast timer, each of four ranks leaves in its own way after MPI has ended, one after
// another. With the argument "sessions", ranks first meet in sessions after MPI_Finalize.
#include "support/mpi_check.h"
#include <signal.h>
#include <sys/time.h>
#include <time.h>

static void tick(int signal)
{
    (void)signal;
}

static void set_timer(int microseconds)
{
    struct timeval period = {0, microseconds};
    CHECK_EQ(sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL), 0);
    CHECK_EQ(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL), 0);
}

static void meet_in_session(int rank)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm all;
    CHECK_OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session));
    CHECK_OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &group));
    CHECK_OK(MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &all));
    for (int size = size_of(all), step = 1, got; step < size; step++) {
        int source = (rank + size - step) % size;
        CHECK_OK(MPI_Sendrecv(&rank, 1, MPI_INT, (rank + step) % size, 0, &got, 1, MPI_INT, source,
                              0, all, MPI_STATUS_IGNORE));
        CHECK_EQ(got, source);
    }
    CHECK_OK(MPI_Comm_free(&all));
    CHECK_OK(MPI_Group_free(&group));
    CHECK_OK(MPI_Session_finalize(&session));
}

int main(int count, char **arguments)
{
    set_timer(100);
    CHECK_OK(MPI_Init(&count, &arguments));
    int rank = rank_in(MPI_COMM_WORLD);
    bool is_on_one_host = strcmp(test_variable("SLURM_STEP_NUM_NODES", "1"), "1") == 0;
    if (rank == 0)
        CHECK_OK(MPI_Publish_name("service", MPI_INFO_NULL, "port"));
    CHECK_OK(MPI_Finalize());
    for (int round = 0; count > 1 && round < 2; round++)
        meet_in_session(rank);

    struct timespec pause = {0, rank % 4 * 100000000L};
    set_timer(0);
    nanosleep(&pause, NULL);
    printf("rank %d leaves\n", rank);
    if (rank % 4 == 0)
        _exit(0);
    if (rank % 4 == 1)
        execlp("true", "true", NULL);
    set_timer(100);
    if (rank % 4 == 2 && is_on_one_host) // The strict device has a thread that never ends.
        test_exit_thread();
    return 0;
}
