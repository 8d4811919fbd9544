// Collectives on intercommunicators, at every division of the ranks, against the model.
//
// run: ranks=2,7 on=shm
// run: ranks=5 on=shm VERBATIM_COLL_CHECK=1
// run: ranks=3 on=ib
// run: ranks=5 on=mixed device=strict
// run: ranks=5 on=tcp only=full
#include "model.h"

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    model_start();
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD), calls = 0;
    struct counter counted = counter_start("coll_intergroup");
    for (int cut = 1; cut < size; cut++) {
        MPI_Comm group, inter;
        CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, rank < cut, rank, &group));
        CHECK_OK(MPI_Intercomm_create(group, 0, MPI_COMM_WORLD, rank < cut ? cut : 0, 0, &inter));
        struct rng rng = rng_stream(cut);
        int64_t before = counter_read(counted);
        for (int round = 0; round < quick_or_full(3, 30); round++) {
            for (enum collective collective = BARRIER; collective < SCAN; collective++) {
                struct trial *trial = trial_new(inter, collective, round % 3 ? 100 : 9000, &rng);
                calls += trial->form == PERSISTENT ? 2 : 1;
                trial_run(trial, "intercommunicator");
            }
        }
        CHECK_EQ(counter_read(counted) - before, calls);
        calls = 0;
        CHECK_OK(MPI_Comm_free(&inter));
        CHECK_OK(MPI_Comm_free(&group));
    }
    counter_finish(counted);
    model_finish();
    return MPI_Finalize();
}
