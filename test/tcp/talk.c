// talk [BEFORE [AFTER]]: every two ranks swap checked messages, and each rank prints the other ends
// of its sockets. Ranks say that they are ready and wait for the file BEFORE ahead of their first
// contact, and likewise for AFTER ahead of MPI_Finalize.
#include "sockets.h"
#include "support/mpi_check.h"
#include "support/random.h"
#include <netdb.h>

static void swap(int rank, int ranks, int bytes)
{
    char *out = test_alloc(bytes), *in = test_alloc(bytes);
    for (int step = 1; step < ranks; step++) {
        int to = (rank + step) % ranks, from = (rank + ranks - step) % ranks;
        pattern_fill(out, bytes, rank * ranks + to);
        CHECK_OK(MPI_Sendrecv(out, bytes, MPI_BYTE, to, 0, in, bytes, MPI_BYTE, from, 0,
                              MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        CHECK_PATTERN(in, bytes, from * ranks + rank);
    }
    free(out);
    free(in);
}

static void print_sockets(int rank)
{
    for (int fd = 0; fd < DESCRIPTORS; fd++) {
        struct sockaddr_storage other;
        socklen_t size = sizeof other;
        char host[NI_MAXHOST], port[NI_MAXSERV];
        if (socket_state(fd) == TCP_ESTABLISHED && getpeername(fd, (void *)&other, &size) == 0 &&
            getnameinfo((void *)&other, size, host, sizeof host, port, sizeof port,
                        NI_NUMERICHOST | NI_NUMERICSERV) == 0)
            printf("rank %d talks to %s port %s\n", rank,
                   strncmp(host, "::ffff:", 7) == 0 ? host + 7 : host, port);
    }
}

static void pause_for(const char *file)
{
    say_ready();
    await_file(file);
}

int main(int argc, char **argv)
{
    struct counter dropped = counter_start("tcp_dropped_callers");
    CHECK_OK(MPI_Init(&argc, &argv));
    int rank = rank_in(MPI_COMM_WORLD), ranks = size_of(MPI_COMM_WORLD);
    if (argc > 1)
        pause_for(argv[1]);
    for (int bytes = 1; bytes <= 1000000; bytes *= 100)
        swap(rank, ranks, bytes);
    print_sockets(rank);
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    if (argc > 2)
        pause_for(argv[2]);
    printf("rank %d dropped %lld callers\n", rank, (long long)counter_finish(dropped));
    return MPI_Finalize();
}
