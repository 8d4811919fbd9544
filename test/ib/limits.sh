#!/bin/bash
# With too little locked memory MPI_Init names the fix; with a little more, all works. Only the hard
# limit counts.
#
# uses: traffic.c
# run: on=ib device=real memlock=1M
. "$TEST_ROOT/test/support/check.sh"

check_ok mpirun -n 2 traffic
check_output 'all is right'

ulimit -S -l 0
check_ok mpirun -n 2 traffic
check_output 'all is right'

for limit in 64 0; do
    ulimit -l "$limit"
    check_fails mpirun -n 2 traffic
    check_output "MPI_Init.*locked-memory limit is $limit (KiB|B)\..*ulimit -l unlimited"
done
