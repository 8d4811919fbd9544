#!/bin/bash
# Debian's own binaries for MPICH and for Open MPI run unchanged: NetPIPE, and ScaLAPACK's test of LU
# in Fortran.
#
# run: on=shm,ib sanitize=no limit=120 args=mpich
# run: on=shm,ib sanitize=no limit=120 args=openmpi
. "$TEST_ROOT/test/support/check.sh"

[ -d "$TEST_BUILD/lib/verbatim/$1" ] || skip "this build has no ABI for $1"
netpipe=NP${1/mpich/mpich2}
need_command "$netpipe"
solver=$(find /usr/lib/*/scalapack/"$1"-tests -name xdlu) || skip "scalapack-mpi-test is not installed"

# Only Verbatim warns of this, which shows that it is what runs.
export VERBATIM_NO_SUCH_SETTING=1

check_ok mpirun -n 2 "$netpipe" -i -n 2 -u "$(quick_or_full 100000 4000000)"
check_output VERBATIM_NO_SUCH_SETTING 'Integrity check passed'
check_no_output failed

cat >LU.dat <<'END'
'LU'
'two ranks'
'LU.out'
6      to standard output
1      size
60     rows
60     columns
1      block size
8
1      number of right-hand sides
3
1      block size for them
2
2      grids
1 2    rows of processes
2 1    columns of processes
1.0    threshold
F      no refinement: PDGERFS reads unset variables, and hangs with any MPI
END
check_ok mpirun -n 2 nice "$solver"
check_output VERBATIM_NO_SUCH_SETTING ' 2 tests completed and passed residual' ' 0 tests completed and failed'
