#!/bin/bash
# Programs that another MPI's own compilers built, in C, C++ and each Fortran interface, run on
# Verbatim.
#
# run: on=shm sanitize=no args=mpich
# run: on=shm sanitize=no args=openmpi
. "$TEST_ROOT/test/support/check.sh"
. "$TEST_ROOT/test/api/support/foreign.sh" "$1"

programs=$TEST_ROOT/test/api/programs
flags=(-w -D_GNU_SOURCE -I"$TEST_ROOT/test")
if [ "$abi" = mpich ]; then
    check cc "${flags[@]}" "$programs/removed.c" "$our_c" -o removed -lm
    check_ok mpirun -n 1 ./removed
fi
for source in threaded_handles.c programs/numbering.c; do
    check cc "${flags[@]}" -I"$TEST_BUILD/src/generated/$abi" "$TEST_ROOT/test/api/$source" "$our_c" \
        -o "$(basename $source .c)" -pthread -lm
done
check_ok mpirun -n 2 ./threaded_handles
check_ok mpirun -n 1 ./numbering

need_their_compilers

# With an RPATH that leads to the real library. Without PIE, the program has copies of its variables.
check "mpicc.$abi" "${flags[@]}" "$TEST_ROOT/test/api/abi_values.c" -o abi_values -lm -no-pie -fno-pie \
    -Wl,--disable-new-dtags,-rpath,"$(dirname "$their_c")"
check_ok mpirun -n 2 nice sh -c ./abi_values
check_equal "$output" ''
check_ok mpirun -n 2 env -u LD_AUDIT LD_PRELOAD="$(echo "$folder"/*)" ./abi_values

check "mpicc.$abi" "${flags[@]}" -fPIC "$programs/foreign.c" -o foreign -lm
check_ok mpirun -n 2 env -u LD_AUDIT LD_LIBRARY_PATH="$folder" ./foreign
check "mpicc.$abi" "${flags[@]}" "$TEST_ROOT/test/api/lenient.c" "$our_c" -o lenient -lm
check_ok mpirun -n 2 ./lenient

fortran() {
    check_ok "mpifort.$abi" -w "$programs/$1" "${@:2}" -o "${1%.*}"
    check_ok mpirun -n 2 "./${1%.*}"
}
fortran module.f90
fortran plain_f08.f90
[ "$abi" = openmpi ] || fortran modern.f90 # Open MPI takes no array sections.
# These call procedures that Open MPI 4 lacks.
fortran old.f "$our_fortran" "$our_c"
fortran lenient.f90 "$our_fortran" "$our_c"

# So many libraries with thread-local storage make the loader restart a program with ours preloaded.
# Its child has another ABI.
cc -shared -fPIC -o local0.so -x c - <<<'__thread int local;'
for number in {1..15}; do cp local0.so "local$number.so"; done
check "mpicc.$abi" -x c - -x none -o parent -Wl,--no-as-needed ./local*.so \
    -Wl,--disable-new-dtags,-rpath,"$(dirname "$their_c")" <<<'#include <stdlib.h>
int main(void) { return system("./child") != 0; }'
check mpicc "$TEST_ROOT/examples/hello.c" -o child
check_ok mpirun -n 2 ./parent
check_output 'add up to 1'

# A profiling library sees each call once, whether it is linked or preloaded.
cat >tool.c <<'END'
#include <mpi.h>
#include <stdio.h>
int MPI_Finalize(void) { puts("tool in C"); return PMPI_Finalize(); }
void pmpi_finalize_(int *);
void mpi_finalize_(int *code) { puts("tool in Fortran"); pmpi_finalize_(code); }
END
check "mpifort.$abi" -shared -fPIC tool.c -o libtool.so
check "mpicc.$abi" "${flags[@]}" "$TEST_ROOT/examples/hello.c" -o hello -L. -ltool -Wl,-rpath,"$PWD"
check_ok mpirun -n 1 --abi "$abi" nice ./hello
check_equal "$(grep tool <<<"$output")" 'tool in C'
check_ok mpirun -n 2 -x LD_PRELOAD="$PWD/libtool.so" ./old
check_equal "$(grep -c 'tool in Fortran' <<<"$output")" 2
[ "$abi" = mpich ] || check_no_output 'tool in C' # Open MPI's Fortran calls PMPI_Finalize.

[ "$abi" = mpich ] || check_equal "$(nm -Du "$our_fortran" | sed -n '/ MPI_[A-Z][a-z]/p')" ''

# The C++ wrappers link a library of the removed bindings, which few programs use.
cat >bindings.cc <<'END'
#include <cstdio>
#include <mpi.h>
__attribute__((noinline)) static int add(const MPI::Comm &comm, int value, const MPI::Datatype &type)
{
    comm.Allreduce(MPI::IN_PLACE, &value, 1, type, MPI::SUM);
    return value;
}
static void multiply(const void *in, void *inout, int count, const MPI::Datatype &type)
{
    *(int *)inout *= *(const int *)in * count * type.Get_size();
}
int main(int argc, char **argv)
{
    MPI::Init(argc, argv);
    MPI::Op op;
    int product = 3;
    op.Init(multiply, true);
    MPI::COMM_WORLD.Allreduce(MPI::IN_PLACE, &product, 1, MPI::INT, op);
    MPI::COMM_SELF.Set_errhandler(MPI::ERRORS_THROW_EXCEPTIONS);
#ifdef MPICH
    try {
        MPI::COMM_SELF.Send(&product, 1, MPI::INT, 5, 0);
        product = 0;
    } catch (MPI::Exception &error) {
        product *= error.Get_error_class() == MPI::ERR_RANK;
    }
#endif
    MPI::Intracomm copy = MPI::COMM_WORLD.Dup();
    MPI::Datatype pair = MPI::INT.Create_contiguous(2);
    int size = pair.Get_size();
    pair.Free();
    std::printf("%d %d %d %d\n", product, add(MPI::COMM_WORLD, size, MPI::INT), add(copy, 1, MPI::INT),
                pair == MPI::DATATYPE_NULL);
    MPI::Finalize();
}
END
check "mpicxx.$abi" -w bindings.cc -o bindings
check_ok env VERBATIM_NO_SUCH_SETTING=1 mpirun -n 2 ./bindings
check_output VERBATIM_NO_SUCH_SETTING '^36 16 2 1$'
check "mpicxx.$abi" -w -x c++ - -o linked -Wl,--no-as-needed <<<'#include <mpi.h>
int main() { return MPI_Init(0, 0) || MPI_Finalize(); }'
check grep -q cxx.so <(readelf -d linked)
check_ok mpirun -n 2 ./linked
check_ok mpirun -n 1 ldd ./linked
check_equal "$(grep libmpi <<<"$output" | grep -v "$folder")" ''
