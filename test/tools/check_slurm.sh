#!/bin/bash
# verbatim-info --check runs under srun, with several ranks on each node.
#
# run: on=ib device=mlx5 only=full limit=180
. "$TEST_ROOT/test/support/check.sh"
. "$TEST_ROOT/test/boot/support/slurm_cluster.sh"
unset VERBATIM_TRANSPORT

for interface in pmi2 pmix; do
    check_fabric=(srun "--mpi=$interface" -N 2 --ntasks-per-node 2 verbatim-info --check)
    run "${check_fabric[@]}"
    check_output '^2 hosts, 1 link tested: 0 slow, 0 dead' 'rendezvous +verified' ': (PASS|WARN)$'
    STRICT_FAIL=wrong_byte:1+ check_status 1 "${check_fabric[@]}"
    check_output '^WRONG .*\(rank 0\) - .*\(rank 2\): put delivered wrong bytes'
done
