// Programs that hang, for hang.sh: `hung TROUBLE`. Each rank prints "ready" before it does.
//
// build: -g -O1
#include "support/mpi_check.h"
#include <pthread.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define WORLD MPI_COMM_WORLD

static int rank, size, next, previous, value;
static char large[4 << 20];

APART static void compute(void)
{
    for (volatile bool goes_on = true; goes_on;)
        continue;
}

APART static void read_input(void)
{
    while (pause() < 0)
        continue;
}

static void ready(void)
{
    MPI_Barrier(WORLD);
    puts("ready");
}

static MPI_Win window(void)
{
    MPI_Win win;
    void *base;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &win); // The window.
    return win;
}

static MPI_Group group_of(int member)
{
    MPI_Group all, one;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 1, &member, &one);
    return one;
}

APART static void ring(void)
{
    ready();
    MPI_Recv(&value, 1, MPI_INT, next, 7, WORLD, MPI_STATUS_IGNORE); // The ring.
}

static void tags(void)
{
    MPI_Send(&value, 1, MPI_INT, previous, 8, WORLD);
    ring();
}

static void sends(void)
{
    ready();
    MPI_Send(large, sizeof large, MPI_CHAR, next, 0, WORLD);
}

static void any_source(void)
{
    ready();
    MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
}

// The last rank could yet serve the others.
static void any_source_but_one(void)
{
    if (rank < size - 1)
        return any_source();
    ready();
    read_input();
}

static void probe(void)
{
    ready();
    MPI_Probe(next, 5, WORLD, MPI_STATUS_IGNORE);
}

static void polls(void)
{
    MPI_Request request;
    MPI_Irecv(&value, 1, MPI_INT, next, 0, WORLD, &request);
    ready();
    for (int flag = 0; !flag;)
        if (rank)
            MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
        else
            MPI_Iprobe(next, 1, WORLD, &flag, MPI_STATUS_IGNORE);
}

// Ranks 0 and 1 wait for each other, and for rank 2, which is outside MPI.
static void several(bool needs_all)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    ready();
    if (rank == 2)
        read_input();
    MPI_Irecv(&value, 1, MPI_INT, 2, 0, WORLD, &requests[0]);
    MPI_Recv_init(large, 1, MPI_INT, 1 - rank, 0, WORLD, &requests[1]);
    MPI_Start(&requests[1]);
    if (needs_all)
        MPI_Waitall(2, requests, statuses);
    else
        MPI_Waitany(2, requests, &value, statuses);
}

static void waitall(void)
{
    several(true);
}

static void waitany(void)
{
    several(false);
}

static void duplicates(void)
{
    MPI_Comm copies[2];
    for (int index = 0; index < 2; index++)
        MPI_Comm_dup(WORLD, &copies[index]); // The duplicates.
    for (int round = 0; round < 100; round++)
        MPI_Barrier(copies[round % 2]);
    ready();
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, copies[rank == size - 1]);
}

static void named(void)
{
    MPI_Comm copy;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_set_name(copy, "solver");
    ready();
    MPI_Ibarrier(rank ? copy : WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void collectives(void)
{
    ready();
    if (rank)
        MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
    else
        MPI_Reduce(&rank, &value, 1, MPI_INT, MPI_SUM, 0, WORLD);
}

static void finalize(void)
{
    ready();
    if (rank == 0)
        MPI_Barrier(WORLD);
}

static void locks(void)
{
    MPI_Win win = window();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
    ready();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win);
}

// The lock's target has no part in the cycle.
static void lock_all(void)
{
    MPI_Win win = window();
    MPI_Win_set_name(win, "halo");
    if (rank == 1)
        MPI_Win_lock_all(0, win);
    ready();
    if (rank == 0)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 2, 0, win);
    if (rank == 1)
        MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    read_input();
}

static void lock_held(void)
{
    MPI_Win win = window();
    if (rank == 1)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 2, 0, win);
    ready();
    if (rank == 0)
        MPI_Win_lock_all(0, win);
    if (rank == 2)
        MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    read_input();
}

static void epochs(void)
{
    MPI_Win win = window();
    ready();
    MPI_Win_start(group_of(next), 0, win);
}

static void fence(void)
{
    MPI_Win win = window();
    ready();
    if (rank == 0)
        MPI_Win_fence(0, win);
    MPI_Barrier(WORLD);
}

static void file(void)
{
    MPI_File data;
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &data);
    ready();
    if (rank == 0)
        MPI_File_write_ordered(data, &value, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
}

static void agree(void)
{
    MPI_Request request;
    ready();
    if (rank)
        MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPIX_Comm_iagree(WORLD, &value, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void partitions(void)
{
    MPI_Request request;
    if (rank == 0)
        MPI_Psend_init(large, 2, 1, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, &request);
    else
        MPI_Precv_init(large, 2, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    if (rank == 0)
        MPI_Pready(0, request);
    ready();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static int query(void *state, MPI_Status *status)
{
    return state == status;
}

static int dispose(void *state)
{
    return state != NULL;
}

static int cancel(void *state, int is_complete)
{
    return state && is_complete;
}

static void no_rank(void)
{
    MPI_Request request;
    MPI_Comm clients;
    char port[MPI_MAX_PORT_NAME];
    ready();
    if (rank == 0) {
        MPI_Grequest_start(query, dispose, cancel, NULL, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &clients);
}

static void spawn(void)
{
    MPI_Comm children;
    ready();
    MPI_Comm_spawn("sleep", (char *[]){"600", NULL}, 1, MPI_INFO_NULL, 0, WORLD, &children,
                   MPI_ERRCODES_IGNORE);
}

// Receives that are only posted are no waits.
APART static void late(void)
{
    MPI_Request request;
    MPI_Irecv(large, 1, MPI_INT, next, 0, WORLD, &request);
    ready();
    if (rank == size / 2)
        compute();
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, WORLD); // The allreduce.
}

APART static void descend(int depth)
{
    if (depth)
        descend(depth - 1);
    else
        read_input();
    value++;
}

// No two ranks have the same stack.
APART static void scattered(void)
{
    ready();
    descend(rank);
    value++;
}

static void *worker(void *argument)
{
    read_input();
    return argument;
}

static void threads(void)
{
    pthread_t thread;
    for (int count = 0; count < 3; count++)
        pthread_create(&thread, NULL, worker, NULL);
    ring();
}

static void exchange(void)
{
    ready();
    MPI_Sendrecv(large, sizeof large / 2, MPI_CHAR, next, 1, large + sizeof large / 2,
                 sizeof large / 2, MPI_CHAR, previous, 2, WORLD, MPI_STATUS_IGNORE);
}

// Rank 2 is slow, and rank 0's receive has nothing to do with its wait.
static void detach(void)
{
    MPI_Request request;
    void *buffer;
    ready();
    if (rank == 1)
        MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 2)
        read_input();
    MPI_Irecv(&value, 1, MPI_INT, 1, 0, WORLD, &request);
    MPI_Buffer_attach(malloc(2 * sizeof large), 2 * sizeof large);
    MPI_Bsend(large, sizeof large, MPI_CHAR, 2, 0, WORLD);
    MPI_Buffer_detach(&buffer, &value);
    free(buffer);
}

// One long wait on each rank, in which messages come and go.
static void healthy_collective(void)
{
    enum { AT_ONCE = 2000 };
    static MPI_Request requests[AT_ONCE];
    static MPI_Status statuses[AT_ONCE];
    ready();
    for (;;) {
        for (int index = 0; index < AT_ONCE; index++)
            MPI_Ibcast(large, sizeof large, MPI_CHAR, index % size, WORLD, &requests[index]);
        MPI_Waitall(AT_ONCE, requests, statuses);
    }
}

// The target waits for the origin, which needs no call of the target's.
static void healthy_get(void)
{
    MPI_Win win;
    MPI_Win_create(large, sizeof large, 1, MPI_INFO_NULL, WORLD, &win);
    ready();
    if (rank)
        MPI_Barrier(WORLD);
    for (MPI_Win_lock_all(0, win);; MPI_Win_flush_all(win))
        for (int count = 0; count < 200; count++)
            MPI_Get(large, sizeof large, MPI_CHAR, 1, 0, sizeof large, MPI_CHAR, win);
}

// Most of the time, each rank waits for the other.
static void healthy(void)
{
    ready();
    for (;;) {
        if (rank)
            MPI_Recv(&value, 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
        usleep(1000);
        MPI_Ssend(&value, 1, MPI_INT, next, 0, WORLD);
        if (!rank)
            MPI_Recv(&value, 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

#define TROUBLE(name)                                                                              \
    if (strcmp(argv[1], #name) == 0)                                                               \
    name()

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    TROUBLE(ring);
    TROUBLE(tags);
    TROUBLE(sends);
    TROUBLE(any_source);
    TROUBLE(any_source_but_one);
    TROUBLE(probe);
    TROUBLE(polls);
    TROUBLE(waitall);
    TROUBLE(waitany);
    TROUBLE(duplicates);
    TROUBLE(named);
    TROUBLE(collectives);
    TROUBLE(finalize);
    TROUBLE(locks);
    TROUBLE(lock_all);
    TROUBLE(lock_held);
    TROUBLE(epochs);
    TROUBLE(fence);
    TROUBLE(file);
    TROUBLE(agree);
    TROUBLE(partitions);
    TROUBLE(no_rank);
    TROUBLE(spawn);
    TROUBLE(late);
    TROUBLE(scattered);
    TROUBLE(threads);
    TROUBLE(exchange);
    TROUBLE(detach);
    TROUBLE(healthy);
    TROUBLE(healthy_collective);
    TROUBLE(healthy_get);
    MPI_Finalize();
}
