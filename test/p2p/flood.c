// Eager-sized messages, sent at a receiver that takes the last tag first, arrive whole while their
// data stays within the budget. On shared memory that is 1 GiB under the default budget.
//
// run: ranks=2 on=shm args=131072 sanitize=no
// run: ranks=2 on=shm,ib args=1024 VERBATIM_P2P_UNEXPECTED_BUDGET=1M
// run: ranks=2 on=ib args=131072 only=full limit=300 sanitize=no
// run: ranks=2 on=tcp args=1024 VERBATIM_P2P_UNEXPECTED_BUDGET=1M socket_buffers=128K
// run: ranks=2 on=tcp args=16384 socket_buffers=128K only=full sanitize=no
#include "pair.h"
#include <sys/resource.h>

#define SIZE 8192
#define MIB (1L << 20)

// As the manual states, with its place in the index.
#define ENVELOPE_COST (160 + 96)

static int64_t peak_memory(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss * 1024;
}

// Message `tag` starts at word `tag` of one long pattern.
static void flood(const char *pattern, int count)
{
    MPI_Request *requests = test_alloc(count * sizeof(MPI_Request));
    struct counter held = counter_start("p2p_held_messages");
    for (int tag = 0; tag < count; tag++)
        CHECK_OK(MPI_Isend(pattern + 8L * tag, SIZE, MPI_BYTE, 1, tag, WORLD, &requests[tag]));
    CHECK_OK(MPI_Waitall(count, requests, MPI_STATUSES_IGNORE));
    CHECK_GT(counter_finish(held), count / 2);
    free(requests);
}

static void take_in_reverse(const char *pattern, int count, struct counter kept)
{
    int64_t before = peak_memory();
    for (int tag = count - 1; tag >= 0; tag--) {
        char buffer[SIZE];
        CHECK_OK(MPI_Recv(buffer, SIZE, MPI_BYTE, 0, tag, WORLD, MPI_STATUS_IGNORE));
        CHECK_BYTES(buffer, pattern + 8L * tag, SIZE);
    }
    bool by_default = !getenv("VERBATIM_P2P_UNEXPECTED_BUDGET");
    CHECK_LE(counter_read(kept), by_default ? 34 * MIB : 3 * MIB);
    if (by_default)
        CHECK_LE(peak_memory() - before, 64 * MIB + (int64_t)count * ENVELOPE_COST);
}

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 2);
    int count = (int)strtol(argv[1], NULL, 10);
    start_pair(MPI_THREAD_SINGLE);
    char *pattern = filled(8L * count + SIZE, 1);
    struct counter kept = counter_start("p2p_unexpected_bytes_peak");
    meet();
    if (rank == 0)
        flood(pattern, count);
    else
        take_in_reverse(pattern, count, kept);
    counter_finish(kept);
    free(pattern);

    // Small sends no longer wait for their receives.
    meet();
    meet();
    send_pattern(1 - rank, 1, SIZE);
    expect(1 - rank, 1, SIZE);
    return MPI_Finalize();
}
