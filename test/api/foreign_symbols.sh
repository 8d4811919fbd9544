#!/bin/bash
# Our libraries for a foreign ABI agree with the real ones: in the constants of C and Fortran, in the
# symbols that programs can refer to, and for Open MPI in the extents of random datatypes.
#
# run: on=shm sanitize=no args=mpich
# run: on=shm sanitize=no args=openmpi
. "$TEST_ROOT/test/support/check.sh"
. "$TEST_ROOT/test/api/support/foreign.sh" "$1"
need_their_compilers

# A handle may be an address, so both programs run on our library, and print it as Fortran has it.
header=$TEST_BUILD/src/generated/$abi/mpi.h
"mpicc.$abi" -E -dD -x c - <<<'#include <mpi.h>' | grep -oP '^(#define| +) ?\KMPI_[A-Z0-9_]+\b' | sort -u >theirs
{
    printf '#include <mpi.h>\n#include <stdio.h>\nint main(void) {\n'
    printf '#define SHOW(name, value) printf(name " %%ld\\n", (long)(value))\n'
    sed -En -e 's/^#define (MPI_\w+) \(\(MPI_(Comm|Errhandler|File|Group|Info|Message|Op|Request|Win)\).*/\1 MPI_\2_c2f/p' \
        -e 's/^#define (MPI_\w+) \(\(MPI_Datatype\).*/\1 MPI_Type_c2f/p' \
        -e 's/^#define (MPI_\w+) \(*-?[0-9].*/\1/p' "$header" | sort | join - theirs |
        grep -vE '^MPI_((SUB)?VERSION|[LU]B|INTEGER16|MAX_LIBRARY.*)\b' |
        while read -r name conversion; do
            echo "SHOW(\"$name\", $conversion($name));"
        done
    echo 'SHOW("status", sizeof(MPI_Status)); SHOW("source", offsetof(MPI_Status, MPI_SOURCE)); }'
} >values.c
check "mpicc.$abi" -w -include stddef.h values.c -o their_values
check cc -w -I"${header%/*}" values.c "$our_c" -o our_values
mpirun -n 1 ./their_values >values
check test "$(wc -l <values)" -gt 250
check diff values <(mpirun -n 1 ./our_values)

# Their mpif.h has the handles that our MPI_Comm_c2f and its like give.
handle='MPI_(COMM_(WORLD|SELF)|[A-Z]+_NULL|U?INT\w*|REAL[48]?|COMPLEX|LOGICAL\d?|C_\w+|DOUBLE\w*|SUM|M..LOC)'
{
    echo "include 'mpif.h'"
    grep -oP "^$handle(?= )" values | sed "s/.*/print '(a,1x,i0)', '&', &/"
    echo end
} >values.f90
check "mpifort.$abi" -w values.f90 -o fortran_values
check diff <(grep -P "^$handle " values) <(mpirun -n 1 ./fortran_values)

# Functions, procedures, the variables behind handles, and what modules define.
symbols() {
    readelf -W --dyn-syms "$@" | awk '$7 ~ /^[0-9]+$/ { print $8, $8 ~ /^ompi_/ ? $3 : "" }' |
        grep -P '^(P?MPIX?_(T_)?[A-Z]?[a-z]\w*(?<!_f|_f08) |p?mpix?r?_\w*[a-z0-9]_ |OMPI_C_|__mpi_\w+_MOD_|ompi_\w+ (256|512|1024|1536|2048)$)' |
        grep -vP '^(ompi_(?!mpi_|request_null|message_n)|ompi_\w+_f |__mpi_c_|.*iso_c_binding|.*_[cf]2[cf]|.*_status_[cf]|.*mpir?_delete_error|.*_f90_ )' |
        sort -u
}
check_equal "$(comm -23 <(symbols "$their_c" "${their_fortran[@]}") <(symbols "$folder"/*) | xargs)" ''

if [ "$abi" = mpich ]; then # MVAPICH's names.
    check cc -c -I"${header%/*}" "$TEST_ROOT/examples/hello.c"
    nm -u hello.o | sed -En 's/.* (MPI_\w+)/void \1(void) {}/p' >stand_in.c
    for name in libmpi.so.0 libmpifort.so.0 libmpicxx.so.0; do
        cc -shared -o $name -Wl,-soname,$name stand_in.c
    done
    check cc hello.o -o hello -Wl,--no-as-needed ./libmpi*.so.0
    rm ./libmpi*.so.0
    check_ok mpirun -n 2 ./hello
    check_output 'add up to 1'
else
    check mpicc.openmpi -D_GNU_SOURCE -I"$TEST_ROOT/test" "$TEST_ROOT/test/api/programs/extents.c" -o extents -lm
    # This keeps it from opening any network.
    OMPI_MCA_ess_singleton_isolated=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self OMPI_MCA_osc=sm \
        ./extents >their_extents
    check test "$(wc -l <their_extents)" = 2000
    check diff their_extents <(mpirun -n 1 ./extents)
fi
