#!/bin/bash
# The default budget is a rank's share of the adapter and of the locked-memory limit, and ranks whose
# budgets differ agree on datagrams by either handshake.
#
# uses: budget.c
# run: on=ib device=mlx5,irdma memlock=8M
. "$TEST_ROOT/test/support/check.sh"
unset VERBATIM_IB_MAX_CONNECTIONS

# Seven eighths, among 8 ranks, less two for datagrams.
check_ok mpirun -n 8 env STRICT_MAX_QP=96 budget fits 8
check_ok mpirun -n 8 env STRICT_MAX_QP=64 budget exceeds 5
check_ok mpirun -n 8 env STRICT_MAX_QP=16 budget exceeds

# What the manual gives for this limit on locked memory.
[ "$TEST_DEVICE" = mlx5 ] && share=184 || share=25
check_ok mpirun -n 2 env STRICT_DEVICES=1 budget fits "$share"

# Without a shared receive queue, each queue pair pins its own buffers.
[ "$TEST_DEVICE" != irdma ] || check_ok mpirun -n 28 env STRICT_DEVICES=1 budget exceeds

for VERBATIM_IB_CONNECT in ud rdmacm; do
    export VERBATIM_IB_CONNECT
    check_ok mpirun -n 2 budget exceeds : -n 1 env VERBATIM_IB_MAX_CONNECTIONS=0 budget exceeds \
        : -n 1 budget exceeds
done
