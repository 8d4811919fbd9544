#!/bin/bash
# The wrappers take what build systems give to MPICH's and Open MPI's, and -lmpi links Verbatim.
#
# run: on=host sanitize=no
. "$TEST_ROOT/test/support/check.sh"

cp "$TEST_ROOT/examples/hello.c" .

# check_needs PROGRAM SONAME...: these are all its libraries, but for the compilers' own.
check_needs() {
    local needed
    needed=$(readelf -d "$1" | grep -oP 'NEEDED.*\[\K.*(mpi|verbatim|other).*(?=\])' | sort | xargs)
    check_equal "$needed" "${*:2}"
}

mkdir other
check cc -shared -x c /dev/null -Wl,-soname,libother.so.1 -o other/libother.so
for name in mpi mpi_abi mpich mpi_cxx mpicxx open-pal mpifort mpichfort mpi_mpifh mpi_usempif08; do
    ln -s libother.so "other/lib$name.so"
done
check_ok mpicc -Wl,--no-as-needed -Lother -lmpi hello.c -l mpich -Wl,-lmpi_cxx -lmpicxx -lopen-pal -o hello
check_needs hello libmpi_abi.so.1
check_ok mpirun -n 2 ./hello
check_ok cc -I"$TEST_BUILD/include" hello.c -L"$TEST_BUILD/lib" -Lother -lmpi -o hello
check_needs hello libmpi_abi.so.1

for variable in MPI_CC MPICH_CC OMPI_CC I_MPI_CC; do
    check_ok env "$variable=echo chosen" mpicc -c hello.c
    check_output '^chosen -I'
    check_no_output ' -[lL]'
done
check_ok env MPICH_CC=mpicc OMPI_CC=mpicc mpicc -E hello.c
check_equal "$(MPI_CC=first MPICH_CC=second mpicc --showme:command)" first
check_equal "$(OMPI_CC=c OMPI_CXX=c++ mpicxx --showme:command)" c++
check_equal "$(MPI_CC=first mpicc --showme:command -cc='ccache gcc')" 'ccache gcc'
check_equal "$(mpicxx -cxx=echo -mpi-abi -nativelinking -std=c++11)" "-I$TEST_BUILD/include -std=c++11"
# shellcheck disable=SC2016
check_equal "$(OMPI_CFLAGS='*' mpicc -cc='echo $(false);' -c)" '$(false); '"-I$TEST_BUILD/include * -c"

check_equal "$(mpicc -show-compile-info)" "-I$TEST_BUILD/include"
check_equal "$(mpicc -show-link-info)" "$(mpicc --showme:link)"
check_ok env OMPI_CPPFLAGS=-DONE OMPI_CXXFLAGS=-DTWO OMPI_LDFLAGS=-Lthree OMPI_LIBS=-lfour mpicxx -show
check_output '-DONE -DTWO .* -Lthree -lfour -lmpi_abi$'
check_ok mpicc -echo -static-mpi -cc='echo ran' -c
check_output '^echo ran -I' '^ran -I' 'static-mpi is ignored'
check_fails mpicc --showme:nonsense
check_output 'Ask for compile'

[ -x "$TEST_BUILD/bin/mpifort" ] || exit 0
for choice in -fc -f90 -f77; do
    check_equal "$(mpif77 "$choice=chosen" -showme:command)" chosen
done
for variable in MPICH_FC MPICH_F90 MPICH_F77 OMPI_FC; do
    check_equal "$(env "$variable=chosen" mpifort -showme:command)" chosen
done
check_ok mpifort -fc='gfortran -fdefault-real-8' -show-compile-info
check_output verbatim-real8
echo 'call MPI_Init(i); call MPI_Finalize(i); end' >old.f90
check_ok mpifort old.f90 -Wl,--no-as-needed -Lother -lmpifort -lmpichfort -lmpi_usempif08 -lmpi_mpifh -lmpi -o old
check_needs old libmpi_abi.so.1 libverbatim_fortran.so.1
check_ok mpirun -n 1 ./old
