#!/bin/bash
# A killed rank ends the job with one message, whatever the others are in; or they survive it.
#
# uses: scenario.c
# run: on=shm,ib
. "$TEST_ROOT/test/tools/support/jobs.sh"

for call in recv barrier fence; do
    check_job 137 mpirun -n 3 scenario raise 9 $call
    check_one_line '^mpirun: rank 2 on .* was killed by signal 9 .*out of memory'
done
check_job 0 mpirun --with-ft -n 3 scenario raise 9 recv survive
check_output '^mpirun: rank 2 .* killed by signal 9 .*the job goes on' '^rank '{0,1}' survives'
check_job 137 mpirun --with-ft -n 1 scenario raise 9
