#!/bin/bash
# Other projects' launchers start our programs, and one that cannot is named. Under any, a rank
# may leave as it likes once MPI has ended.
#
# uses: tools/scenario.c tools/parent.c late_exit.c
# run: on=shm args=mpirun
# run: on=shm args=hydra limit=40
# run: on=shm args=pmix limit=40
# run: on=shm args=none
. "$TEST_ROOT/test/support/check.sh"
. "$TEST_ROOT/test/boot/support/late_exit.sh"

scenario=$(command -v scenario)

check_launcher() {
    check_ok "$@" -n 3 "$scenario" ring
    check_output '^rank '{0,1,2}' of 3, program 0, 3 on its host$'
    check_ok "$@" -n 1 "$scenario" ring : -n 1 "$scenario" ring
    check_output '^rank 1 of 2, program 1,'
    check_ok "$@" -n 2 "$scenario" spawn 2
    check_output '^child '{0,1}' of 2 has 2 parents$'
    check_fails "$@" -n 3 "$scenario" abort 7
    check_output 'MPI_Abort.* 7'
    [ "$1" = mpiexec.hydra ] || check_equal "$status" 7 # Hydra may report a rank that it killed.
    check_fails "$@" -n 2 "$scenario" exit 0
    check_output 'rank 1 .*without calling MPI_Finalize'
    check_late_exit "$@"
    check_ok "$@" -n 2 "$(command -v parent)" during "$scenario" ring
    check_output '^rank 0 of 1,'
    check_ok mpirun -n 1 parent during env -u LD_AUDIT -u OMPI_MCA_backtrace -u OMPI_UNIVERSE_SIZE \
        "$@" -n 2 "$scenario" ring
    check_output '^rank '{0,1}' of 2,'
}

case $1 in
mpirun)
    check_late_exit mpirun
    ;;
hydra)
    need_command mpiexec.hydra
    mpiexec.hydra --version | grep -E 'Version: +[34]\.' >/dev/null || skip "Hydra is not version 4"
    check_launcher mpiexec.hydra
    check_fails mpiexec.hydra -pmi-port -n 2 "$scenario" ring
    check_output 'without -pmi-port'
    ;;
pmix)
    launcher=${PRTERUN:-$(command -v prterun || command -v orterun)} ||
        skip "neither prterun nor orterun is on PATH, and PRTERUN is not set"
    check_launcher "$launcher" --allow-run-as-root --host localhost:8 --bind-to none
    ;;
none)
    check_ok scenario ring
    check_equal "$output" 'rank 0 of 1, program 0, 1 on its host'
    check_ok env SLURM_JOB_ID=1 SLURM_NTASKS=4 scenario ring # A batch script's own process.

    check_fails env OMPI_COMM_WORLD_SIZE=4 scenario ring
    check_output 'one of 4 tasks.*mpirun'
    check_fails env PMI_FD=99 scenario ring
    check_output 'PMI_FD=99.* is not open'
    check_fails env VERBATIM_LAUNCH_TIMEOUT=100ms python3 -c '
import os, socket
ours, theirs = (os.dup(end.fileno()) for end in socket.socketpair())
os.set_inheritable(ours, True)
os.set_inheritable(theirs, True)
os.execvpe("scenario", ["scenario", "ring"], {**os.environ, "PMI_FD": str(ours)})'
    check_output 'launcher does not answer.*srun --mpi=pmi2'
    check_fails env PMIX_NAMESPACE=gone PMIX_RANK=1 scenario ring
    check_output 'PMIx'
    check_no_output '^rank'
    ;;
esac
