// Jobs that differ in their settings for collectives can still run them together.
//
// run: ranks=3 on=shm VERBATIM_COLL_RADIX=2 VERBATIM_COLL_ALLREDUCE=ring VERBATIM_COLL_BCAST=scatter_ring
// run: ranks=3 on=shm VERBATIM_COLL_CHECK=1
// run: ranks=3 on=ib VERBATIM_COLL_RADIX=2 VERBATIM_COLL_ALLREDUCE=ring device=strict
// run: ranks=3 on=tcp VERBATIM_COLL_RADIX=2 VERBATIM_COLL_ALLREDUCE=ring only=full
#include "model.h"

int main(int argc, char **argv)
{
    if (argc > 1) {
        CHECK_EQ(setenv("VERBATIM_COLL_RADIX", "5", true), 0);
        CHECK_EQ(setenv("VERBATIM_COLL_ALLREDUCE", "knomial", true), 0);
        CHECK_EQ(setenv("VERBATIM_COLL_BCAST", "auto", true), 0);
        CHECK_EQ(setenv("VERBATIM_COLL_CHECK", "0", true), 0);
    }
    CHECK_OK(MPI_Init(&argc, &argv));
    model_start();
    MPI_Comm inter, all;
    CHECK_OK(MPI_Comm_get_parent(&inter));
    if (argc == 1)
        CHECK_OK(MPI_Comm_spawn(argv[0], (char *[]){"child", NULL}, 3, MPI_INFO_NULL, 0,
                                MPI_COMM_WORLD, &inter, MPI_ERRCODES_IGNORE));
    CHECK_OK(MPI_Intercomm_merge(inter, argc > 1, &all));
    struct rng rng = rng_stream(0);
    for (int call = 0; call < 3 * COLLECTIVES; call++)
        trial_run(trial_new(all, call % COLLECTIVES, 3000, &rng), "two jobs");
    CHECK_OK(MPI_Comm_free(&all));
    CHECK_OK(MPI_Comm_disconnect(&inter));
    model_finish();
    return MPI_Finalize();
}
