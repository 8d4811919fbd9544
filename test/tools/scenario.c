// An MPI program that behaves, or misbehaves, as its arguments say. The last rank is at fault.
#include "support/mpi_check.h"
#include <signal.h>
#include <unistd.h>

static int rank, size, last;
static MPI_Win window;

static void ring(void)
{
    int token = -1, *program, found;
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 0, &token, 1, MPI_INT, (rank + last) % size,
                 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQ(token, (rank + last) % size);
    MPI_Comm host;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &program, &found);
    printf("rank %d of %d, program %d, %d on its host\n", rank, size, found ? *program : 0,
           size_of(host));
    MPI_Comm_free(&host);
}

static void spawn(char *program, int count, const char *hosts)
{
    MPI_Info info;
    MPI_Comm children;
    MPI_Info_create(&info);
    if (hosts)
        MPI_Info_set(info, "host", hosts);
    MPI_Comm_spawn(program, (char *[]){"child", NULL}, count, info, 0, MPI_COMM_WORLD, &children,
                   MPI_ERRCODES_IGNORE);
    MPI_Info_free(&info);
    MPI_Bcast(&size, 1, MPI_INT, rank == 0 ? MPI_ROOT : MPI_PROC_NULL, children);
    MPI_Comm_disconnect(&children);
}

static void be_child(void)
{
    MPI_Comm parent;
    int parents;
    MPI_Comm_get_parent(&parent);
    MPI_Bcast(&parents, 1, MPI_INT, 0, parent);
    int *universe, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, &universe, &found);
    CHECK(found && *universe > size);
    printf("child %d of %d has %d parents\n", rank, size, parents);
    if (getenv("CHILD_DIES"))
        raise(SIGKILL);
    MPI_Comm_disconnect(&parent);
    if (getenv("CHILD_ABORTS_LATE")) {
        usleep(300000);
        MPI_Abort(MPI_COMM_WORLD, 7);
    }
}

static int wait_in(const char *call, int peer)
{
    if (strcmp(call, "barrier") == 0)
        return MPI_Barrier(MPI_COMM_WORLD);
    if (strcmp(call, "fence") == 0)
        return MPI_Win_fence(0, window);
    return MPI_Recv(NULL, 0, MPI_INT, peer, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void prepare(const char *call)
{
    void *base;
    if (strcmp(call, "fence") == 0)
        MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void misbehave(const char *how, int number)
{
    if (strcmp(how, "exit") == 0)
        exit(number);
    if (strcmp(how, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, number);
    if (strcmp(how, "raise") == 0)
        raise(number);
    if (strcmp(how, "publish") == 0)
        MPI_Publish_name("service", MPI_INFO_NULL, "port");
    puts("ready");
    for (;;)
        pause();
}

static void survive(const char *call)
{
    int class;
    MPI_Error_class(wait_in(call, last), &class);
    CHECK_EQ(class, MPIX_ERR_PROC_FAILED);
    printf("rank %d survives\n", rank);
}

// Each sends with a tag that its neighbour does not wait for.
static void deadlock(void)
{
    MPI_Send(&rank, 1, MPI_INT, (rank + last) % size, 8, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        puts("ready");
    wait_in("recv", (rank + 1) % size);
}

// scenario ring | deadlock | late CODE | spawn COUNT [HOSTS]
// scenario exit|abort|raise|publish|idle NUMBER [recv|barrier|fence [survive]]
int main(int count, char **arguments)
{
    MPI_Init(&count, &arguments);
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    last = size - 1;
    const char *mode = arguments[1], *call = count > 3 ? arguments[3] : "recv";
    int number = count > 2 ? (int)strtol(arguments[2], NULL, 10) : 0;
    if (strcmp(mode, "ring") == 0) {
        ring();
    } else if (strcmp(mode, "deadlock") == 0) {
        deadlock();
    } else if (strcmp(mode, "spawn") == 0) {
        spawn(arguments[0], number, arguments[3]);
    } else if (strcmp(mode, "child") == 0) {
        be_child();
    } else if (strcmp(mode, "late") != 0) {
        if (count > 4) // The failure may overtake the barrier.
            MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        prepare(call);
        if (rank == last)
            misbehave(mode, number);
        if (count > 4)
            survive(call);
        else
            wait_in(call, last);
    }
    MPI_Finalize();
    return strcmp(mode, "late") == 0 && rank == last ? number : 0;
}
