#!/bin/bash
# The checker names the program's own lines behind each ABI and each Fortran interface.
#
# run: on=shm sanitize=no args=standard
# run: on=shm sanitize=no args=mpich
# run: on=shm sanitize=no args=openmpi
. "$TEST_ROOT/test/support/check.sh"

programs=$TEST_ROOT/test/checker/programs
suffix=
sections=-DSECTIONS
if [ "$1" != standard ]; then
    . "$TEST_ROOT/test/api/support/foreign.sh" "$1"
    need_their_compilers
    suffix=.$1
    sections=-w # Their compilers would pass copies.
fi

check "mpicc$suffix" -g "$programs/mismatch.c" -o mismatch
check_ok mpirun --check -n 2 ./mismatch right
check_equal "$output" 'verbatim check: nothing found.'
check_status 1 mpirun --check -n 2 ./mismatch
check_output 'rank 0: MPI_Send \(main at .*mismatch.c:11\)' '^verbatim check: 2 errors.$' \
    'rank 1: MPI_Recv \(main at .*mismatch.c:'{13,14}'\)'

check "mpicc$suffix" "$programs/mismatch.c" -o without_lines
check_status 1 mpirun --check -n 2 ./without_lines
check_output 'rank 1: MPI_Recv \(main in without_lines\+0x[0-9a-f]+\)'

need_command "mpifort$suffix"
for flags in -DOLD -DMODULE "-DF08 $sections"; do
    # shellcheck disable=SC2086
    check_ok "mpifort$suffix" -g $flags "$programs/mismatch.F90" -o mismatch
    check_status 1 mpirun --check -n 2 ./mismatch
    check_output 'rank 0: MPI_Send.* at .*mismatch.F90:16\) sends 2 MPI_INTEGER' \
        'rank 1: MPI_Recv.* at .*mismatch.F90:17\) receives that as 2 MPI_REAL' \
        '^verbatim check: 1 error.$'
done
