#!/bin/bash
# A call touches only the elements of an array section that its count and datatype name.
#
# run: on=shm,ib args=mpi_f08
# run: on=shm args=mpi
# run: on=shm args=mpich sanitize=no
# run: on=tcp args=mpi_f08
. "$TEST_ROOT/test/support/check.sh"

programs=$TEST_ROOT/test/api/programs
suffix=
flags=(-ffree-line-length-none -w)
if [ "$1" = mpich ]; then
    [ -d "$TEST_BUILD/lib/verbatim/mpich" ] || skip "this build has no MPICH ABI"
    printf '#include <mpi.h>\n' | mpicc.mpich -E -x c - >/dev/null 2>&1 || skip "libmpich-dev is not installed"
    suffix=.mpich
else
    [ -x "$TEST_BUILD/bin/mpifort" ] || skip "this build has no Fortran"
fi

if [ "$1" = mpi ]; then
    check_ok mpifort "${flags[@]}" "$programs/odd_buffers.f90" -o odd_buffers
    check_ok mpirun -n 1 ./odd_buffers
    check_output 'reach beyond'
    check_output 'needs contiguous memory'
    check_output 'SELECT TYPE'
else
    flags+=(-DF08)
fi
check_ok "mpicc$suffix" -c "$programs/from_c.c"
check_ok "mpifort$suffix" "${flags[@]}" "$programs/sections.F90" from_c.o -o sections
check_ok mpirun -n 2 ./sections "$TEST_SEED" "$(quick_or_full 600 6000)"
