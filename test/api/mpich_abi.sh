#!/bin/bash
# Programs that MPICH's own compilers built, in C and in each Fortran interface, run on Verbatim.
#
# run: on=shm sanitize=no
. "$TEST_ROOT/test/support/check.sh"

folder=$TEST_BUILD/lib/verbatim/mpich
[ -d "$folder" ] || skip "this build has no MPICH ABI"
programs=$TEST_ROOT/test/api/programs
flags=(-D_GNU_SOURCE -I"$TEST_ROOT/test")

check cc "${flags[@]}" "$programs/removed.c" "$folder/libmpi.so.12" -o removed -lm
check_ok mpirun -n 1 ./removed

check cc "${flags[@]}" -I"$TEST_BUILD/src/generated/mpich" "$TEST_ROOT/test/api/threaded_handles.c" \
    "$folder/libmpi.so.12" -o threaded_handles -pthread -lm
check_ok mpirun -n 2 ./threaded_handles

printf '#include <mpi.h>\n' | mpicc.mpich -E -x c - >/dev/null 2>&1 || skip "libmpich-dev is not installed"

# With an RPATH that leads to the real MPICH.
real=$(dirname "$(cc -print-file-name=libmpich.so.12)")
check mpicc.mpich -w "${flags[@]}" "$TEST_ROOT/test/api/abi_values.c" -o abi_values -lm \
    -Wl,--disable-new-dtags,-rpath,"$real"
check_ok mpirun -n 2 ./abi_values
check_ok mpirun -n 2 --abi mpich sh -c ./abi_values

check mpicc.mpich -w "${flags[@]}" "$programs/numbering.c" -o numbering -lm
check_ok mpirun -n 1 ./numbering

# As under srun.
check mpicc.mpich -w "${flags[@]}" "$TEST_ROOT/test/api/abi_values.c" -o abi_values -lm
check_ok mpirun -n 2 env LD_LIBRARY_PATH="$folder" ./abi_values

for source in old.f module.f90 modern.f90; do
    check_ok mpifort.mpich -w "$programs/$source" -o program
    check_ok mpirun -n 2 ./program
done

# Each function that MPICH has from the standard is there.
names() {
    nm -D --defined-only "$@" | grep -oP ' \K(P?MPI_(T_)?[A-Z]?[a-z]\w*|mpi_[a-z0-9_]*[a-z0-9]_)$' |
        grep -v '^mpi_delete_error' | sort -u
}
check_equal "$(comm -23 <(names "$real"/libmpich{,fort}.so.12) <(names "$folder"/libmpi{,fort}.so.12) | xargs)" ''
