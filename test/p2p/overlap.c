// Messages move while neither rank calls MPI, and a rank that stays outside holds nobody up. The
// ranks signal each other through files.
//
// run: ranks=2 on=shm,ib sanitize=no
// run: ranks=2 on=shm deny=cma sanitize=no
// run: ranks=2 on=shm deny=membarrier sanitize=no
// run: ranks=2 on=tcp sanitize=no
#include "pair.h"
#include <fcntl.h>

#define SIZE (4 << 20)
#define EAGER_SENDS 600

static void tell(const char *name)
{
    CHECK_EQ(close(creat(name, 0600)), 0);
}

static void await(const char *name)
{
    while (access(name, F_OK) != 0)
        usleep(1000);
}

// Looking at a buffer before its request completes is no MPI, but it shows what has arrived.
static void both_outside(int stride, const char *name)
{
    char *buffer = rank == 0 ? filled(SIZE, 1) : test_alloc(SIZE);
    char *expected = filled(SIZE, 1);
    MPI_Datatype words;
    CHECK_OK(MPI_Type_vector(SIZE / 8 / stride, 1, stride, MPI_UINT64_T, &words));
    CHECK_OK(MPI_Type_commit(&words));
    MPI_Request request;
    CHECK_OK(rank == 0 ? MPI_Isend(buffer, 1, words, 1, 0, WORLD, &request)
                       : MPI_Irecv(buffer, 1, words, 0, 0, WORLD, &request));
    for (size_t at = 0; at < SIZE / 8; at += stride)
        while (((volatile uint64_t *)buffer)[at] != ((uint64_t *)expected)[at])
            usleep(1000);
    if (rank == 1)
        tell(name);
    await(name);
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_Type_free(&words));
    free(buffer);
    free(expected);
}

// More than a ring or a sender's credits hold.
static void receiver_outside(void)
{
    if (rank == 1)
        await("sent");
    for (int tag = 0; tag < EAGER_SENDS; tag++) {
        if (rank == 0)
            send_pattern(1, tag, 1000);
        else
            expect(0, tag, 1000);
    }
    if (rank == 0)
        tell("sent");
}

int main(void)
{
    start_pair(MPI_THREAD_SINGLE);
    both_outside(1, "unconnected");
    usleep(50000); // The progress thread falls asleep.
    both_outside(1, "contiguous");
    both_outside(8, "strided");
    receiver_outside();
    return MPI_Finalize();
}
