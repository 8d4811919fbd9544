#!/bin/bash
# Which process is the rank: behind a wrapper that closes descriptors, in a script of several MPI
# programs, and where a rank starts one.
#
# uses: scenario.c parent.c
# run: on=shm
# run: on=tcp
# run: on=mixed device=mlx5
# run: on=ib device=real only=full
# shellcheck disable=SC2016
. "$TEST_ROOT/test/tools/support/jobs.sh"

closing=(python3 -Sc 'import subprocess, sys; sys.exit(subprocess.run(sys.argv[1:]).returncode)')
check_count() {
    check_equal "$(grep -Ec -- "$2" <<<"$output")" "$1"
}

check_ok mpirun -n 2 "${closing[@]}" scenario ring
check_output '^rank '{0,1}' of 2,'
check_job 3 mpirun -n 2 "${closing[@]}" scenario exit 3
# The number has been reused for another socket.
check_ok mpirun -n 2 python3 -Sc '
import os, socket
ours, theirs = socket.socketpair()
theirs.send(bytes(64))
os.dup2(ours.fileno(), int(os.environ["MPIRUN_LINE_FD"]))
os.execvp("scenario", ["scenario", "ring"])'
check_output '^rank '{0,1}' of 2,'

# Each turn is a job of its own, whichever rank comes first.
check_ok mpirun -n 3 sh -c 'for turn in 0 1 2; do
    [ $turn != $PMI_RANK ] || sleep 0.1; scenario ring || exit; done; "$@" scenario spawn 1' sh "${closing[@]}"
check_count 9 '^rank . of 3,'
check_output '^child 0 of 1 has 3 parents'
VERBATIM_LAUNCH_FANOUT=1 check_ok mpirun -n 2 sh -c 'scenario ring && exec scenario ring'
check_count 4 '^rank . of 2,'
check_job 1 mpirun -n 2 sh -c 'scenario ring; [ $PMI_RANK = 1 ] || scenario ring'
check_output 'rank 1 .*exited without calling MPI_Init again'
check_job 1 mpirun -n 2 sh -c 'scenario exit 0; scenario ring; sleep 60'
check_output '^mpirun: rank . .*without calling MPI_Finalize'
check_job 0 mpirun --with-ft -n 2 sh -c 'scenario raise 9 recv survive && exit; scenario ring; echo on'
check_output 'rank 1 .*without calling MPI_Finalize; the job goes on' 'rank 0 survives'
check_no_output '^on$'
check_job 7 mpirun -n 2 sh -c 'scenario ring; scenario abort 7'
check_job 143 mpirun -n 1 sh -c 'scenario idle | { read -r _; scenario ring || kill $$; }'
check_output 'another MPI program is running as this rank'

alone='^rank 0 of 1,'
for when in during after copy; do
    check_ok mpirun -n 2 parent $when scenario ring
    check_output "$alone"
done
check_ok mpirun -n 2 sh -c 'parent copy sh -c "scenario ring; scenario ring" && scenario ring'
check_count 2 "$alone"
check_count 2 '^rank . of 2,'
check_ok mpirun -n 2 parent during mpirun -n 2 scenario ring
check_count 2 '^rank . of 2,'
