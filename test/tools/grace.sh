#!/bin/bash
# After a SIGTERM to mpirun, ranks have time to write a checkpoint, on any host and behind a wrapper.
#
# uses: checkpoint.c scenario.c
# run: on=tcp
# shellcheck disable=SC2016
. "$TEST_ROOT/test/tools/support/jobs.sh"

start_all() {
    start_job "${@:2}"
    wait_until 20 has_printed ready "$1"
}

# Longer than the 2 s that follow a failure. The wrappers die at once.
start_all 3 mpirun -n 1 checkpoint 2300 : -n 1 sh -c 'checkpoint 2300; true' : -n 1 python3 -c \
    'import subprocess; subprocess.run(["checkpoint", "2300"], start_new_session=True)'
kill -TERM "$job"
finish_job 143
check has_printed 'saved after 1 signal' 3
check_output '3 ranks have not ended after SIGTERM, and may take 300 s'

# What reads the program's output must outlive it, but not by much.
start_all 2 mpirun -n 1 sh -c 'checkpoint 300 | tee; touch went-on' : \
    -n 1 bash -c 'while read -r line; do echo "$line"; done < <(exec checkpoint 300); sleep 600'
kill -TERM "$job"
finish_job 143
check has_printed 'saved after 1 signal' 2
check test ! -e went-on

# timeout sends its signal twice.
start_all 2 timeout 600 mpirun -n 2 checkpoint 300
kill -ALRM "$job"
finish_job 124
check has_printed saved 2

# A scheduler signals the agents too.
start_all 2 mpirun -n 2 checkpoint "$(quick_or_full 300 6000)"
for pid in $(job_processes); do
    [[ $(<"/proc/$pid/comm") != mpirun* ]] || kill -TERM "$pid"
done
finish_job 143
check has_printed saved 2

# None of these waits for the ten minutes.
start_all 2 mpirun -n 2 checkpoint 600000
kill -TERM "$job"
wait_until 20 has_printed saving 2
sleep 0.3
kill -TERM "$job"
finish_job 143
start_all 2 mpirun -x VERBATIM_LAUNCH_GRACE=100ms -n 2 sh -c 'checkpoint 600000; true'
kill -TERM "$job"
finish_job 143
start_all 1 mpirun -n 2 scenario idle
kill -TERM "$job"
finish_job 143
check_status 2 mpirun -x VERBATIM_LAUNCH_GRACE=long true
check_output 'VERBATIM_LAUNCH_GRACE is "long"'
