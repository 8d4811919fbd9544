#!/bin/bash
# The checker's reports and exit codes, in jobs of every shape.
#
# uses: wrong_jobs.c
# run: on=shm
# run: on=mixed device=mlx5 only=full
. "$TEST_ROOT/test/support/check.sh"

differ='^verbatim check: error: type signatures differ$'

check_ok mpirun -n 2 wrong_jobs ring
check_no_output verbatim

# Each rank finds it, and one prints it, before any may go on to crash.
check_status 1 mpirun --check -n 40 wrong_jobs ring
check_equal "$(grep -c "$differ" <<<"$output") $(grep -c 'written at exit' <<<"$output")" "1 40"
check_output '^    40 times, found on 40 ranks: '
check_status 137 mpirun --check -n 20 wrong_jobs crash
check_output "$differ"

check_status 7 mpirun --check -n 2 wrong_jobs own_code
check_status 1 mpirun --check -n 2 wrong_jobs quick_exit
check_status 1 mpirun --check --stats --trace trace.json -n 2 wrong_jobs ring
check_output "$differ" '^Calls by size'
check test -s trace.json

VERBATIM_CHECK=1 check_status 1 wrong_jobs ring
check_output "$differ" '^written at exit$'
VERBATIM_CHECK=1 check_status 7 wrong_jobs own_code

check_fails mpirun -n 1 env VERBATIM_CHECK=1 wrong_jobs ring : -n 1 wrong_jobs ring
check_output VERBATIM_CHECK

check_status 1 mpirun --check -n 2 wrong_jobs session
check_output "$differ" 'MPI_Group_from_session_pset .* gives the group' '1 error and 1 warning'
check_status 1 mpirun --check -n 2 wrong_jobs session_deadlock
check_output '^verbatim check: error: deadlock$'

check_status 1 mpirun --check --oversubscribe -n 1 wrong_jobs family
check_output "$differ" 'rank 0 of another job: MPI_Sendrecv'

check_ok mpirun --check --with-ft -n 3 wrong_jobs survive
check_no_output 'check: (error|warning)'

VERBATIM_CHECK_PATIENCE=200ms check_ok mpirun --check -n 2 wrong_jobs wait_for_file
check_output 'nothing found'
VERBATIM_CHECK_PATIENCE=3600s check_ok mpirun --check -n 2 wrong_jobs poll_for_later
check_output 'nothing found'

check_status 1 mpirun --check -n 2 wrong_jobs send_and_abort
check_output "$differ"

check_ok mpirun --check -n 1 wrong_jobs early_thread
check_ok mpirun --check -n 1 wrong_jobs early_thread_and_alarm
