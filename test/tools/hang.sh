#!/bin/bash
# A hung job says what each rank waits for, on a signal or after --timeout.
#
# uses: scenario.c
# run: on=shm,ib device=strict
# run: on=ib device=real only=full
. "$TEST_ROOT/test/tools/support/jobs.sh"

# Asks until the report has the pattern: a rank may not have reached its last call at first.
ask_for() {
    : >job.out
    kill -QUIT "$job"
    wait_until 30 has_printed '^mpirun: rank 2 '
    has_printed "$@"
}

start_job mpirun -n 3 scenario deadlock
wait_until 30 has_printed ready
wait_until 30 ask_for 'is in MPI_Recv' 3
kill "$job"
finish_job 143
check_output 'rank 0 on .* is in MPI_Recv, waiting for rank 1\.' 'rank 2 on .* waiting for rank 0\.'
check_output '^    .*receive.* tag 7' '^    .* tag 8'
check_output 'wait cycle: rank 0 waits for rank 1, which waits for rank 2, which waits for rank 0\.'

for call in barrier:MPI_Barrier fence:MPI_Win_fence; do
    start_job mpirun -n 3 scenario idle 0 "${call%:*}"
    wait_until 30 has_printed ready
    wait_until 30 ask_for "is in ${call#*:}" 2
    kill "$job"
    finish_job 143
    check_output 'rank 2 on .* is outside MPI' 'waiting for .*rank 2'
    check_no_output 'wait cycle'
done

[ "$TEST_PLACE" = shm ] || exit 0
check_job 124 mpirun --timeout 0.2 -n 40 sleep 60
check_output 'run for its 0.2 s' 'rank 0 .* has not called MPI_Init' '8 more ranks'
check_job 124 env MPIEXEC_TIMEOUT=1 mpirun -n 2 scenario deadlock
check_output '^mpirun: rank 1 on '
