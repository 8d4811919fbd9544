// cycles COUNT LARGEST: that many cycles of the mixed workload. It then names the transports that
// rank 0 used, for scripts that run it under hardship.
//
// build: workload.c
// run: ranks=3 on=shm args="100 1000000"
// run: ranks=4 on=ib,mixed,rails device=strict args="15 600000"
// run: ranks=4 on=mixed device=real args="2 100000"
// run: ranks=4 on=ib device=mlx5 args="15 100000" STRICT_RNR=fail only=full
// run: ranks=3 on=ib device=strict args="3 100000" STRICT_DELAYS=always only=full
// run: ranks=4 on=tcp args="15 600000"
#include "workload.h"

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 3);
    struct counter shm = counter_start("p2p_shm_eager_messages");
    struct counter ib = counter_start("p2p_ib_eager_messages");
    MPI_Init(&argc, &argv);
    int rank = rank_in(MPI_COMM_WORLD);
    workload_open(atoi(argv[2]));
    for (int cycle = atoi(argv[1]); cycle > 0; cycle--)
        workload_cycle();
    workload_close();
    bool used_shm = counter_finish(shm) > 0, used_ib = counter_finish(ib) > 0;
    MPI_Finalize();
    if (rank == 0)
        printf("all is right over%s%s\n", used_shm ? " shm" : "", used_ib ? " ib" : "");
    return 0;
}
