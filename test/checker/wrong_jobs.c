// Jobs of unusual shapes, for jobs.sh: `wrong_jobs SHAPE`.
//
// build: -g -O0
#include "support/mpi_check.h"
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

static void mistype(MPI_Comm comm, int to, int from)
{
    int sent = 0, received;
    MPI_Sendrecv(&sent, 1, MPI_INT, to, 0, &received, 1, MPI_FLOAT, from, 0, comm,
                 MPI_STATUS_IGNORE);
}

static void mistype_around(MPI_Comm comm)
{
    int rank = rank_in(comm), size = size_of(comm);
    mistype(comm, (rank + 1) % size, (rank + size - 1) % size);
}

// The second session is used after the first has ended.
static void sessions(bool deadlocks)
{
    for (int round = 0; round < 2; round++) {
        MPI_Session session;
        MPI_Group group;
        MPI_Comm comm;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        if (round == 1 && deadlocks)
            MPI_Recv(&round, 1, MPI_INT, 1 - rank_in(comm), 0, comm, MPI_STATUS_IGNORE);
        if (round == 1)
            mistype_around(comm);
        else
            MPI_Group_free(&group);
        MPI_Comm_free(&comm);
        MPI_Session_finalize(&session);
    }
}

// Earlier children have ended by the time that the last is spawned.
static void family(char *program)
{
    MPI_Comm parent, child;
    MPI_Comm_get_parent(&parent);
    for (int round = 0; round < (parent == MPI_COMM_NULL ? 3 : 1); round++) {
        int value = round;
        child = parent;
        if (parent == MPI_COMM_NULL)
            MPI_Comm_spawn(program, (char *[]){"family", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF,
                           &child, MPI_ERRCODES_IGNORE);
        MPI_Bcast(&value, 1, MPI_INT, parent == MPI_COMM_NULL ? MPI_ROOT : 0, child);
        if (value == 2)
            mistype(child, 0, 0);
        MPI_Comm_disconnect(&child);
        usleep(50 * 1000);
    }
}

static void survive(void)
{
    MPI_Comm survivors;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank_in(MPI_COMM_WORLD) == 1)
        raise(SIGKILL);
    CHECK_NE(MPI_Barrier(MPI_COMM_WORLD), MPI_SUCCESS);
    CHECK_OK(MPIX_Comm_shrink(MPI_COMM_WORLD, &survivors));
    CHECK_OK(MPI_Barrier(survivors));
    MPI_Comm_free(&survivors);
}

// Only rank 1 can tell, and rank 0 ends the job as soon as its send returns.
static void send_and_abort(void)
{
    int value = 0;
    if (rank_in(MPI_COMM_WORLD) == 0) {
        MPI_Send(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
        MPI_Abort(MPI_COMM_WORLD, 0);
    }
    MPI_Recv(&value, 1, MPI_FLOAT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

// Rank 1 polls for a later message, and makes no cycle.
static void poll_for_later(void)
{
    int value = 0, has_come = 0;
    for (int tag = 0; tag < 2 && rank_in(MPI_COMM_WORLD) == 0; tag++)
        MPI_Send(&value, 1, MPI_INT, 1, tag, MPI_COMM_WORLD);
    while (rank_in(MPI_COMM_WORLD) == 1 && !has_come)
        MPI_Iprobe(0, 1, MPI_COMM_WORLD, &has_come, MPI_STATUS_IGNORE);
    for (int tag = 0; tag < 2 && has_come; tag++)
        MPI_Recv(&value, 1, MPI_INT, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static sem_t may_send;

static void wake_sender(int signal_number)
{
    (void)signal_number;
    sem_post(&may_send);
}

static void *send_when_woken(void *by_signal)
{
    while (sem_wait(&may_send) != 0)
        continue;
    if (!by_signal)
        usleep(400 * 1000);
    MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    return NULL;
}

// The thread that ends the wait is older than MPI, and takes no signals.
static void early_thread(bool by_signal)
{
    pthread_t sender;
    sigset_t all, old;
    int provided;
    sem_init(&may_send, 0, 0);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    pthread_create(&sender, NULL, send_when_woken, by_signal ? &may_send : NULL);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    signal(SIGALRM, wake_sender);
    if (by_signal)
        ualarm(400 * 1000, 0);
    else
        sem_post(&may_send);
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    pthread_join(sender, NULL);
    MPI_Finalize();
}

// Rank 1 waits for the send's end by other means than MPI's.
static void wait_for_file(void)
{
    int value = 0;
    if (rank_in(MPI_COMM_WORLD) == 0) {
        MPI_Send(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
        fclose(fopen("sent", "w"));
        return;
    }
    while (access("sent", F_OK) != 0)
        usleep(1000);
    MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    const char *shape = argv[1];
    if (strncmp(shape, "session", 7) == 0) {
        sessions(strcmp(shape, "session_deadlock") == 0);
        return 0;
    }
    if (strncmp(shape, "early_thread", 12) == 0) {
        early_thread(strcmp(shape, "early_thread_and_alarm") == 0);
        return 0;
    }
    MPI_Init(&argc, &argv);
    if (strcmp(shape, "family") == 0)
        family(argv[0]);
    else if (strcmp(shape, "send_and_abort") == 0)
        send_and_abort();
    else if (strcmp(shape, "poll_for_later") == 0)
        poll_for_later();
    else if (strcmp(shape, "survive") == 0)
        survive();
    else if (strcmp(shape, "wait_for_file") == 0)
        wait_for_file();
    else
        mistype_around(MPI_COMM_WORLD);
    if (strcmp(shape, "crash") == 0)
        raise(SIGKILL);
    MPI_Finalize();
    if (strcmp(shape, "quick_exit") == 0)
        _exit(0);
    printf("written at exit\n");
    return strcmp(shape, "own_code") == 0 ? 7 : 0;
}
