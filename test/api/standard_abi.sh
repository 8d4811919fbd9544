#!/bin/bash
# Another implementation's header for the standard ABI agrees with ours, and objects compiled against
# it link and run. STANDARD_ABI_HEADER names one: MPICH 5 installs it as mpi_abi.h.
#
# run: on=shm
. "$TEST_ROOT/test/support/check.sh"

header=${STANDARD_ABI_HEADER:-$(find /usr/include /usr/local/include /opt -maxdepth 4 -name mpi_abi.h -print -quit)}
[ -f "$header" ] || skip "no other header for the standard ABI is at hand: set STANDARD_ABI_HEADER"
mkdir theirs
cp "$header" theirs/mpi.h

{
    echo '#include <mpi.h>'
    grep -E '^\w+ P?MPI_\w+\(' "$header" | tee prototypes
} >signatures.c
check_ok mpicc -fsyntax-only signatures.c
nm -D --defined-only "$TEST_BUILD/lib/libmpi_abi.so.1" | awk '{print $3}' | sort >exported
check_equal "$(grep -oP '\w+(?=\()' prototypes | sort | comm -23 - exported)" ''

{
    printf '#include <mpi.h>\n#include <stdio.h>\nint main(void) {\n'
    grep -oP '^(#define| +) ?\K(?!MPI_ABI_[ACO])MPI_\w+(?= +[=(\dM])' "$header" |
        sed 's/.*/printf("& %ld\\n", (long)(&));/'
    echo 'printf("%zu %zu", sizeof(MPI_Status), sizeof(MPI_Count)); }'
} >values.c
check cc -Itheirs values.c -o their_values
check mpicc values.c -o our_values
check test "$(./their_values | wc -l)" -gt 300
check diff <(./their_values) <(./our_values)

check cc -D_GNU_SOURCE -Itheirs -I"$TEST_ROOT/test" -c "$TEST_ROOT/test/api/abi_values.c"
check mpicc abi_values.o -o abi_values -lm
check_ok mpirun -n 2 ./abi_values
