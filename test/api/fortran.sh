#!/bin/bash
# The three Fortran interfaces, through mpifort.
#
# run: on=shm,ib device=strict
# run: on=tcp only=full
. "$TEST_ROOT/test/support/check.sh"

[ -x "$TEST_BUILD/bin/mpifort" ] || skip "this build has no Fortran"
for source in old.f module.f90 modern.f90 lenient.f90; do
    check_ok mpifort "$TEST_ROOT/test/api/programs/$source" -o program
    check_ok mpirun -n 2 ./program
done

echo "include 'mpif.h'; end" | tr ';' '\n' >free.f90
check_ok mpifort -c free.f90
echo 'use mpi_f08; call MPI_Barrier(MPI_SUM); end' >wrong.f90
check_fails mpifort -c wrong.f90
echo 'use mpi; call MPI_Barrier(MPI_COMM_WORLD); end' >wrong.f90
check_fails mpifort -c wrong.f90
