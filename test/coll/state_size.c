// What collectives leave in a communicator does not grow with its ranks: the world takes the heap
// that 16 of its ranks take.
//
// run: ranks=96 on=mixed hosts=8 device=mlx5 only=full limit=900 sanitize=no
#include "support/growth.h"

#define COMMS 8
#define ALLOCATOR_SLACK 96 // An aligned block leaves a gap, which may count as in use.

static void use(MPI_Comm comm)
{
    int one = 1, sum;
    CHECK_OK(MPI_Barrier(comm));
    CHECK_OK(MPI_Bcast(&one, 1, MPI_INT, 0, comm));
    CHECK_OK(MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm));
    CHECK_EQ(sum, size_of(comm));
}

// The first few fill the pools and the recent schedules.
static int64_t heap_of_each(MPI_Comm parent)
{
    MPI_Comm comms[2 * COMMS];
    int64_t before = 0;
    for (int at = 0, rank = rank_in(parent); at < 2 * COMMS; at++) {
        CHECK_OK(MPI_Comm_dup(parent, &comms[at]));
        // The table of the peers in use is not the collectives' own, so a message makes it first.
        CHECK_OK(MPI_Sendrecv(NULL, 0, MPI_INT, rank, 0, NULL, 0, MPI_INT, rank, 0, comms[at],
                              MPI_STATUS_IGNORE));
    }
    for (int at = 0; at < 2 * COMMS; at++) {
        before = at == COMMS ? heap_in_use() : before;
        use(comms[at]);
    }
    int64_t each = (heap_in_use() - before) / COMMS;
    for (int at = 0; at < 2 * COMMS; at++)
        CHECK_OK(MPI_Comm_free(&comms[at]));
    return each;
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    MPI_Comm few;
    CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, (rank + 1) % (size / 16) ? MPI_UNDEFINED : 0, 0, &few));
    int64_t small = few == MPI_COMM_NULL ? 0 : heap_of_each(few);
    int64_t large = heap_of_each(MPI_COMM_WORLD);
    if (rank == size - 1) {
        printf("%lld bytes at 16 ranks, %lld at %d\n", (long long)small, (long long)large, size);
        CHECK_GT(small, 0);
        CHECK_LE(large, small + ALLOCATOR_SLACK);
    }
    if (few != MPI_COMM_NULL)
        CHECK_OK(MPI_Comm_free(&few));
    return MPI_Finalize();
}
