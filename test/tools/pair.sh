#!/bin/bash
# Between two real hosts: spawn over ssh, and a lost host.
#
# uses: scenario.c
# run: on=pair limit=120
. "$TEST_ROOT/test/tools/support/jobs.sh"
export VERBATIM_IB_TIMEOUT=3s

check_ok mpirun -n 1 "$(command -v scenario)" spawn 1 node2
check_output '^child 0 of 1 has 1 parents'

start_job env VERBATIM_LAUNCH_TIMEOUT=6s VERBATIM_IB_TIMEOUT=60s mpirun --host node1,node2 scenario idle
wait_until 60 has_printed ready
guest-link lose-node2
finish_job 1
check_output 'rank 1 on node2 is lost: its host has stopped answering'
check_equal "$(grep -vc ready <<<"$output")" 1
guest-link reset
wait_until 60 ssh node2 "! grep -qszxF '$mark' /proc/[0-9]*/environ"
