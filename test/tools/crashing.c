// The last rank crashes, for crash.sh: `crashing HOW [all|before|after|closed|replaced]`.
//
// build: -g -O1
#include "support/mpi_check.h"
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noinline, no_sanitize("undefined")))

static int *volatile nowhere = (int *)16;
static void (*volatile nothing)(void);

static inline __attribute__((always_inline)) void store(int *place)
{
    *place = 1; // The store.
}

APART static int recurse(int depth)
{
    volatile int levels[64] = {depth};
    return depth < 0 ? 0 : recurse(depth + 1) + levels[0];
}

APART static void *in_thread(void *place)
{
    store(place);
    return NULL;
}

// While the stack of the thread that has made this one is read.
static void *exit_soon(void *unused)
{
    while (wait4(-1, NULL, WNOHANG | __WALL, NULL) < 0)
        continue;
    exit(unused != NULL);
}

// So that malloc would crash or hang in the handler.
APART static void damage_heap(void)
{
    size_t *volatile block = malloc(5000);
    *(volatile size_t *)(block - 1) = 24; // NOLINT
    free(block);                          // The free.
    nowhere = NULL;
}

APART static void fail_in(const char *how)
{
    pthread_t thread;
    if (strcmp(how, "store") == 0)
        store(nowhere); // The inlined call.
    if (strcmp(how, "call") == 0)
        nothing(); // The bad call.
    if (strcmp(how, "recurse") == 0)
        recurse(0);
    if (strcmp(how, "thread") == 0 && !pthread_create(&thread, NULL, in_thread, nowhere))
        pthread_join(thread, NULL);
    if (strcmp(how, "race") == 0 && !pthread_create(&thread, NULL, exit_soon, NULL))
        abort();
    if (strcmp(how, "heap") == 0)
        damage_heap();
    if (strcmp(how, "assert") == 0)
        assert(!nowhere); // The assertion.
    if (strcmp(how, "buffer") == 0)
        MPI_Send(nowhere, 100, MPI_INT, 0, 0, MPI_COMM_WORLD); // The bad buffer.
    if (strcmp(how, "error") == 0)
        MPI_Send(NULL, 0, MPI_INT, 99, 0, MPI_COMM_WORLD); // The bad rank.
    if (strcmp(how, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 3); // The abort.
    if (strcmp(how, "child") == 0 && fork() == 0)
        store(nowhere);
    wait(NULL);
}

static void on_signal(int number)
{
    _exit(write(STDOUT_FILENO, "own handler\n", 12) > 0 ? 30 + number : 1);
}

int main(int count, char **arguments)
{
    const char *variant = count > 2 ? arguments[2] : "";
    if (strcmp(variant, "before") == 0)
        signal(SIGSEGV, on_signal);
    MPI_Init(&count, &arguments);
    if (strcmp(variant, "after") == 0)
        signal(SIGSEGV, on_signal);
    if (strcmp(variant, "closed") == 0)
        close(STDIN_FILENO);
    if (strcmp(variant, "replaced") == 0)
        CHECK(unlink(arguments[0]) == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (strcmp(variant, "all") == 0 || rank_in(MPI_COMM_WORLD) == size_of(MPI_COMM_WORLD) - 1)
        fail_in(arguments[1]); // The outer call.
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}
