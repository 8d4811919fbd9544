#!/bin/bash
# A job's ranks never run as jobs of one in silence, and a rank can still start such a job.
#
# uses: tools/scenario.c
# run: on=shm args=ours
# run: on=shm args=openmpi sanitize=no
# shellcheck disable=SC2016
. "$TEST_ROOT/test/support/check.sh"

scenario=$(command -v scenario)

case $1 in
ours)
    check_ok mpirun -n 2 env -u PMI_FD -u PMI_SIZE scenario ring
    check_equal "$(uniq <<<"$output")" 'rank 0 of 1, program 0, 1 on its host'
    check_ok mpirun -n 2 env -i VERBATIM_TRANSPORT=shm "$scenario" ring
    check_output 'job of one rank.*env -i.*PMI_'
    check_ok mpirun -n 1 env -i VERBATIM_TRANSPORT=shm "$scenario" ring
    check_no_output 'env -i'
    ;;
openmpi)
    mpicc.openmpi -o hello -x c - <<<$'#include <mpi.h>\nint main(void) { return MPI_Init(0, 0); }' ||
        skip "libopenmpi-dev is not installed"
    check_fails mpirun -n 2 env -u LD_AUDIT ./hello
    check_output "Verbatim's mpirun cannot run Open MPI's own library.*mpicc"
    check_ok mpirun -n 2 env -i test -x ./hello
    check_output 'env -i.*hello.*job of one'
    check_ok mpirun -n 2 env -i /bin/true
    check_equal "$output" ''
    ;;
esac
