#!/bin/bash
# No time limit runs out while a job is suspended, and under nohup a hang-up ends nothing.
#
# uses: port_client.c
# run: on=shm args=4 only=quick
# run: on=shm args=30 only=full
# shellcheck disable=SC2016,SC2046
. "$TEST_ROOT/test/tools/support/jobs.sh"
limit=$1

use_fake_ssh
VERBATIM_LAUNCH_TIMEOUT=${limit}s VERBATIM_CONNECT_TIMEOUT=${limit}s \
    start_job mpirun --timeout "$limit" --host far -n 2 port_client
wait_until 20 has_printed ready 2
kill -STOP $(job_processes)
sleep "$limit.2"
kill -CONT $(job_processes)
sleep 0.1
touch go
finish_job 0

# Only the agent is stopped, while a rank starts.
VERBATIM_LAUNCH_TIMEOUT=10ms check_job 0 mpirun -n 2 sh -c '
    [ "$PMI_RANK" = 0 ] || { sleep 0.1; kill -STOP $PPID; (sleep 0.3; kill -CONT $PPID) & }
    exec port_client'

rm go
start_job nohup mpirun -n 2 port_client
wait_until 20 has_printed ready 2
kill -HUP $(job_processes)
sleep 0.1
touch go
finish_job 0
