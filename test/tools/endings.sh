#!/bin/bash
# However a job ends, mpirun says why in one line, gives the right code and leaves nothing.
#
# uses: scenario.c
# run: on=shm
# shellcheck disable=SC2016
. "$TEST_ROOT/test/tools/support/jobs.sh"
ulimit -c 0
export VERBATIM_NAME_DIRECTORY=$PWD/names
mkdir names

check_job 3 mpirun -n 3 scenario exit 3
check_one_line '^mpirun: rank 2 on .* exited with code 3\.$'
check_job 1 mpirun -n 3 scenario exit 0
check_one_line 'rank 2 .* without calling MPI_Finalize'
check_job 4 mpirun -n 3 scenario late 4
check_one_line 'rank 2 .* exited with code 4'
for codes in 7:7 0:0 256:1 -1:255; do
    check_job "${codes#*:}" mpirun -n 3 scenario abort "${codes%:*}"
    check_output "^mpirun: rank 2 .* aborted the job with code ${codes#*:}"
done
check_job 1 mpirun -n 2 scenario ring : -n 1 true
check_one_line 'rank 2 .* without calling MPI_Init'
check_job 1 mpirun -n 1 bash -c 'echo nonsense >&$PMI_FD; sleep 60'
check_one_line 'another MPI library'
check_job 137 env CHILD_DIES=1 mpirun -n 1 scenario spawn 1
check_output 'rank 0 of spawned job 1 .* killed by signal 9'
check_job 7 env CHILD_ABORTS_LATE=1 scenario spawn 1
start_job env CHILD_DIES=1 scenario spawn 1
wait "$job" && fail "a singleton outlived its child"
wait_until 10 is_job_gone

# A rank that ignores SIGTERM, and what a rank leaves running.
check_job 5 mpirun -n 1 sh -c 'trap "" TERM; : >deaf; sleep 60' : \
    -n 1 sh -c 'until [ -e deaf ]; do sleep 0.01; done; exit 5'
check_job 0 mpirun -n 2 sh -c 'setsid sh -c "sleep 60 & sleep 60" &'

for signal in INT TERM HUP KILL; do
    start_job mpirun -n 2 sh -c 'setsid sleep 60 & scenario publish; true'
    wait_until 20 has_printed ready
    check test -n "$(ls -A names)"
    check_equal "$(job_processes | xargs -I{} cat /proc/{}/maps | grep -E '/dev/shm/|/tmp/' | grep -v -e '(deleted)' -e "$TEST_BUILD")" ''
    kill -$signal "$job"
    finish_job $((128 + $(kill -l $signal)))
    check_equal "$(ls -A names)" ''
done

start_job mpirun -n 2 bash -c 'trap "echo got" USR1; echo ready; while :; do sleep 1 & wait; done'
wait_until 20 has_printed ready 2
count_stopped() {
    [ "$(job_processes | xargs -I{} cat /proc/{}/stat | grep -Ec '\((bash|mpirun)\) T')" = "$1" ]
}
kill -TSTP "$job"
wait_until 20 count_stopped 3
kill -CONT "$job"
wait_until 20 count_stopped 0
kill -USR1 "$job"
wait_until 20 has_printed got 2
kill "$job"
finish_job 143
