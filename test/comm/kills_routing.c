// Ranks are killed at seeded moments in splits that go as large ones do. None hangs or is wrong.
//
// build: static routed.c
// run: ranks=12 on=shm mpirun="--with-ft"
// run: ranks=30 on=shm mpirun="--with-ft" only=full limit=300
#include "kills.h"

static bool work(MPI_Comm comm, struct rng *rng, int step)
{
    int rank = rank_in(comm), colors = (int)rng_between(rng, 1, 4);
    MPI_Comm made = MPI_COMM_NULL;
    bool good = GOES_ON(comm, MPI_Comm_split(comm, rank % colors, -rank, &made));
    if (good) {
        CHECK_EQ(size_of(made), (size_of(comm) - rank % colors + colors - 1) / colors);
        CHECK_EQ(rank_in(made), size_of(made) - 1 - rank / colors);
    }
    return use_and_free(comm, good, made, step % 2);
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    work_and_finalize(work);
    return 0;
}
