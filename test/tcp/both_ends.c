// Each pair of ranks makes its first contact from both ends at about the same time. No message is
// lost or overtaken, and one socket remains.
//
// run: ranks=16 on=tcp VERBATIM_TRANSPORT=tcp
// run: ranks=32 on=tcp hosts=4 VERBATIM_TRANSPORT=tcp only=full
#include "sockets.h"
#include "support/mpi_check.h"
#include "support/random.h"
#include <stdatomic.h>
#include <sys/mman.h>

enum { MESSAGES = 6, LARGEST = 100000 };

static int rank, ranks;
static atomic_int *steps; // Each rank's, in a file: MPI must not bring them together.

static void map_steps(void)
{
    int fd = open("steps", O_RDWR | O_CREAT, 0666);
    CHECK_EQ(ftruncate(fd, ranks * sizeof *steps), 0);
    steps = mmap(NULL, ranks * sizeof *steps, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    CHECK(steps != MAP_FAILED);
    close(fd);
}

static int bytes_of(int key)
{
    struct rng rng = rng_stream(key);
    return (int)rng_size(&rng, LARGEST);
}

static void meet(int peer, struct rng *rng)
{
    static char out[MESSAGES][LARGEST], in[LARGEST];
    int own_keys = (rank * ranks + peer) * MESSAGES, peers_keys = (peer * ranks + rank) * MESSAGES;
    MPI_Request sends[MESSAGES];
    for (int at = 0; at < MESSAGES; at++)
        pattern_fill(out[at], bytes_of(own_keys + at), own_keys + at);
    for (steps[rank]++; steps[peer] < steps[rank];)
        usleep(50);
    for (int at = 0; at < MESSAGES; at++) {
        CHECK_OK(MPI_Isend(out[at], bytes_of(own_keys + at), MPI_BYTE, peer, at, MPI_COMM_WORLD,
                           &sends[at]));
        if (rng_one_in(rng, 3))
            usleep(rng_size(rng, 500));
    }
    for (int at = 0; at < MESSAGES; at++) {
        MPI_Status status;
        CHECK_OK(MPI_Recv(in, LARGEST, MPI_BYTE, peer, MPI_ANY_TAG, MPI_COMM_WORLD, &status));
        CHECK_EQ(status.MPI_TAG, at);
        CHECK_PATTERN(in, bytes_of(peers_keys + at), peers_keys + at);
    }
    CHECK_OK(MPI_Waitall(MESSAGES, sends, MPI_STATUSES_IGNORE));
}

int main(void)
{
    struct counter connections = counter_start("tcp_connections");
    CHECK_OK(MPI_Init(NULL, NULL));
    rank = rank_in(MPI_COMM_WORLD);
    ranks = size_of(MPI_COMM_WORLD);
    map_steps();
    struct rng rng = rng_stream(1000000 + rank);
    for (int step = 1; step < ranks; step++) {
        test_case("with rank %d", rank ^ step);
        meet(rank ^ step, &rng);
    }
    test_case("afterwards");
    int found;
    for (double end = MPI_Wtime() + 10; count_sockets() >= ranks && MPI_Wtime() < end; usleep(1000))
        CHECK_OK(MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE));
    CHECK_EQ(count_sockets(), ranks - 1);
    CHECK_EQ(counter_finish(connections), ranks - 1);
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    return MPI_Finalize();
}
