// A rank dies while the others' threads wait for it, each on an endpoint of its own. All hear of
// it, and go on among themselves.
//
// run: ranks=3 on=shm,ib,mixed mpirun="--with-ft"
// run: ranks=3 on=tcp mpirun="--with-ft" only=full
#include "p2p/crew.h"
#include "support/kill.h"

#define VICTIM 2

static MPI_Comm tagged;

static bool exchange(MPI_Comm comm, int partner, int tag, int size)
{
    char *ours = filled(size, tag), *theirs = test_alloc(size + 1);
    bool works = SUCCEEDED(MPI_Sendrecv(ours, size, MPI_BYTE, partner, tag, theirs, size, MPI_BYTE,
                                        partner, tag, comm, MPI_STATUS_IGNORE));
    if (works)
        CHECK_PATTERN(theirs, size, tag);
    free(ours);
    free(theirs);
    return works;
}

static void work(int number)
{
    MPI_Comm comm = number % 2 ? tagged : comms[number];
    struct rng rng = rng_stream(number);
    for (bool works = true; works;) {
        int size = (int)rng_size(&rng, LARGE);
        works = rank == VICTIM ? exchange(comm, 0, number, size) && exchange(comm, 1, number, size)
                               : exchange(comm, VICTIM, number, size);
    }
    CHECK(rank != VICTIM);
    CHECK(exchange(comm, 1 - rank, number, LARGE));
    CHECK(!SUCCEEDED(MPI_Barrier(comms[number])));
}

int main(void)
{
    start_pair(MPI_THREAD_MULTIPLE);
    make_comms(WORLD);
    tagged = with_no_any_tag(WORLD, true);
    CHECK_OK(MPIX_Comm_agree(WORLD, &(int){0}));
    start_crew(CREW, work);
    struct rng rng = rng_stream(CREW);
    if (rank == VICTIM)
        die_after(rng_between(&rng, 20000000, 100000000));
    join_crew(CREW);
    MPI_Comm survivors;
    CHECK_OK(MPIX_Comm_shrink(tagged, &survivors));
    CHECK_EQ(size_of(survivors), 2);
    CHECK_OK(MPI_Comm_free(&survivors));
    CHECK_OK(MPI_Comm_free(&tagged));
    free_comms();
    return MPI_Finalize();
}
