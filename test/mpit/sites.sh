#!/bin/bash
# --stats names the costliest call sites, in C and Fortran, and in other MPIs' ABIs.
#
# run: on=shm,tcp sanitize=no
# run: on=shm args=openmpi sanitize=no
# run: on=shm args=mpich sanitize=no only=full
. "$TEST_ROOT/test/support/check.sh"

compilers=
if [ $# = 1 ]; then
    . "$TEST_ROOT/test/api/support/foreign.sh" "$1"
    need_their_compilers
    compilers=.$1
fi
cp "$TEST_ROOT"/test/mpit/programs/placed.* .

# place FILE WORD: the line that ends with that word.
place() {
    echo "$1:$(grep -n " $2\$" "$1" | cut -d: -f1)"
}

# In nanoseconds, of the line that matches.
mean_time() {
    awk -v line="$1" '
        BEGIN { unit["ns"] = 1; unit["us"] = 1e3; unit["ms"] = 1e6; unit["s"] = 1e9 }
        $0 ~ line { for (at = 2; at < NF && !($at in unit); at++) continue
                    printf "%.0f\n", $(at - 1) * unit[$at] }' <<<"$output"
}

check "mpicc$compilers" -g -O2 placed.c -o placed
check_ok mpirun -n 2 --stats ./placed
check_output "^  MPI_Barrier +[0-9.]+ ms +[0-9.]+ ms +[12]  main at (.*/)?$(place placed.c waits)\$" \
    "^  MPI_Reduce_local .* 2  often at (.*/)?$(place placed.c often)\$" \
    "^  MPI_Reduce_local .* 2  seldom at (.*/)?$(place placed.c seldom)\$"

# The samples add up to the time that was measured.
sampled=$(($(mean_time 'often at') + $(mean_time 'seldom at')))
measured=$(mean_time 'MPI_Reduce_local +800000')
check [ $((4 * sampled)) -gt $((3 * measured)) ]
check [ $((3 * sampled)) -lt $((4 * measured)) ]

[ -x "$TEST_BUILD/bin/mpifort" ] && [ "$TEST_PLACE" = shm ] || exit 0
for interface in mpi mpi_f08; do
    check "mpifort$compilers" -g -O2 -DINTERFACE=$interface placed.F90 -o placed
    check_ok mpirun -n 2 --stats ./placed
    check_output "^  MPI_Barrier .*  (placed|MAIN__) at (.*/)?$(place placed.F90 waits)\$"
done
