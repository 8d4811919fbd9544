// Long broadcasts through shared memory arrive whole with either kind of store, also while trials
// change the kind, from any root and with any tail or gaps.
//
// run: ranks=2,3 on=shm VERBATIM_COLL_BCAST=shared
// run: ranks=3 on=shm VERBATIM_COLL_BCAST=shared VERBATIM_SHM_BYPASS_CACHE=always
#include "support/mpi_check.h"
#include "support/random.h"

#define PIECE (16 << 10)
#define MOST (24 * PIECE)

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    MPI_Datatype every_other;
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &every_other);
    MPI_Type_commit(&every_other);
    static char data[MOST], buffer[2 * MOST];
    struct counter shared = counter_start("coll_bcast_shared");
    struct rng rng = rng_stream(0);
    int rounds = 200 * size; // Over a trial's pieces from each root.
    for (int round = 0; round < rounds; round++) {
        int root = round % size, has_gaps = rng_one_in(&rng, 8) && rank == root;
        int bytes = PIECE * (int)rng_between(&rng, 1, 22) + (int)rng_between(&rng, -70, 70);
        test_case("round %d, of %d bytes", round, bytes);
        pattern_fill(data, bytes, round);
        memset(buffer, 0, bytes + 1);
        for (int at = 0; rank == root && at < bytes; at++)
            buffer[at << has_gaps] = data[at];
        CHECK_OK(MPI_Bcast(buffer, bytes, has_gaps ? every_other : MPI_BYTE, root, MPI_COMM_WORLD));
        if (rank != root) {
            CHECK_BYTES(buffer, data, bytes);
            CHECK_EQ(buffer[bytes], 0);
        }
    }
    CHECK_EQ(counter_finish(shared), rounds);
    MPI_Type_free(&every_other);
    return MPI_Finalize();
}
