// culprit FAULT: two ranks, of which rank 1 has that fault for a tool to find.
#include "support/mpi_check.h"
#include <pthread.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define COUNT 100000

static int rank;
static long *volatile longs; // Never set. Volatile, so that the compiler finds no fault.
static volatile long total;

static void use(const long *value)
{
    if (*value == 12345)
        puts("what a coincidence");
}

static void pass(int count)
{
    static long zeros[COUNT + 1];
    CHECK_OK(rank ? MPI_Recv(longs, count, MPI_LONG, 0, 0, WORLD, MPI_STATUS_IGNORE)
                  : MPI_Send(zeros, count, MPI_LONG, 1, 0, WORLD));
}

static void past_message(void)
{
    pass(COUNT - 1);
    if (rank)
        use(&longs[COUNT - 1]);
}

static void past_put(void)
{
    MPI_Win win;
    CHECK_OK(MPI_Win_create(longs, COUNT * sizeof *longs, 1, MPI_INFO_NULL, WORLD, &win));
    CHECK_OK(MPI_Win_fence(0, win));
    CHECK_OK(MPI_Put(&(long){1}, 1, MPI_LONG, 1 - rank, 0, 1, MPI_LONG, win));
    CHECK_OK(MPI_Win_fence(0, win));
    if (rank)
        use(&longs[1]);
    CHECK_OK(MPI_Win_free(&win));
}

static void overrun(void)
{
    pass(COUNT + 1);
}

static void freed_send(void)
{
    long *kept = longs;
    if (rank)
        free(longs = malloc(COUNT * sizeof *longs));
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): that is the fault.
    CHECK_OK(rank ? MPI_Send(longs, COUNT, MPI_LONG, 0, 0, WORLD)
                  : MPI_Recv(longs, COUNT, MPI_LONG, 1, 0, WORLD, MPI_STATUS_IGNORE));
    longs = kept;
}

static void leak(void)
{
    for (int block = 0; rank && block < 10; block++)
        longs = malloc(100);
}

static void *add_unguarded(void *unused)
{
    total += rank_in(WORLD);
    return unused;
}

static void racing_threads(void)
{
    pthread_t threads[2];
    for (int at = 0; rank && at < 2; at++)
        CHECK_EQ(pthread_create(&threads[at], NULL, add_unguarded, NULL), 0);
    for (int at = 0; rank && at < 2; at++)
        CHECK_EQ(pthread_join(threads[at], NULL), 0);
}

// By files, so that rank 1 is in no call while its data comes.
static void tell(const char *news)
{
    CHECK_EQ(symlink(news, news), 0);
}

static void await(const char *news)
{
    while (unlink(news) != 0)
        usleep(1000);
}

static void early_read(void)
{
    MPI_Request request;
    if (!rank) {
        await("posted");
        pass(COUNT);
        tell("sent");
        return;
    }
    CHECK_OK(MPI_Irecv(longs, COUNT, MPI_LONG, 0, 0, WORLD, &request));
    use(&longs[0]);
    tell("posted");
    await("sent");
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

int main(int argc, char **argv)
{
#define FAULT(name)                                                                                \
    {                                                                                              \
#name, name                                                                                \
    }
    static const struct {
        const char *name;
        void (*commit)(void);
    } faults[] = {FAULT(past_message), FAULT(past_put),       FAULT(overrun),   FAULT(freed_send),
                  FAULT(leak),         FAULT(racing_threads), FAULT(early_read)};
    int provided;
    CHECK_OK(MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided));
    rank = rank_in(WORLD);
    for (int argument = 1; argument < argc; argument++) {
        size_t at = 0;
        while (strcmp(faults[at].name, argv[argument]) != 0)
            CHECK_LT(++at, LENGTH(faults));
        longs = malloc(COUNT * sizeof *longs);
        faults[at].commit();
        free(longs);
    }
    return MPI_Finalize();
}
