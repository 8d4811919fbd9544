#!/bin/bash
# An installation works after it is moved, and each build system finds it.
#
# run: on=shm sanitize=no limit=180
. "$TEST_ROOT/test/support/check.sh"

check_ok make -C "$TEST_BUILD" install DESTDIR="$PWD/stage"
staged=$(dirname "$(find stage -path '*/bin' -type d)")
cp -a "$staged" moved

# As with the prefix /usr, another MPI has one of the names that we link by.
ln -sf libmpich.so.12 "$staged/lib/libmpich.so"
check_ok make -C "$TEST_BUILD" install-link-names DESTDIR="$PWD/stage"
check_output 'libmpich.so is another'
check_ok make -C "$TEST_BUILD" uninstall DESTDIR="$PWD/stage"
check_equal "$(find stage ! -type d -printf '%f %l')" 'libmpich.so libmpich.so.12'

prefix=$PWD/moved
PATH=$prefix/bin:$PATH
unset LD_LIBRARY_PATH
cp "$TEST_ROOT/examples/hello.c" .

check_runs() {
    check_ok ldd "$1"
    check_output "libmpi_abi.so.1 => $prefix/"
    check_ok mpiexec -n 2 "$1"
}

# shellcheck disable=SC2016
odd='./a "name"; $(false)'
check_ok mpicc hello.c -o "$odd"
check_runs "$odd"
eval "$(mpicc -show hello.c -o "$odd shown")"
check_runs "$odd shown"
read -ra flags <<<"$(mpicc --showme:compile) $(mpicc --showme:link)"
check_ok cc hello.c "${flags[@]}" -o by_parts
check_runs ./by_parts
check_ok mpicc hello.c -lmpi -lmpich -o with_names
check_runs ./with_names

read -ra flags <<<"$(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs verbatim)"
check_ok cc hello.c "${flags[@]}" -o by_pkg_config
check_runs ./by_pkg_config

for page in mpicc mpicxx mpirun mpiexec verbatim-info; do
    check grep -q '^\.SH SYNOPSIS' "$prefix/share/man/man1/$page.1"
done
check grep -q 'hostfile' "$prefix/share/man/man1/mpirun.1"

languages=C
if [ -x "$prefix/bin/mpifort" ]; then
    languages='C Fortran'
    echo 'use mpi_f08; call MPI_Init(); call MPI_Finalize(); end' >hello.f90
    read -ra flags <<<"$(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs verbatim-fortran)"
    check_ok gfortran hello.f90 "${flags[@]}" -o in_fortran
    check_runs ./in_fortran
fi

need_command cmake
cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.10)
project(hello $languages)
find_package(MPI 4.0 REQUIRED)
add_executable(hello hello.c)
target_link_libraries(hello MPI::MPI_C)
if(CMAKE_Fortran_COMPILER_LOADED AND NOT (MPI_Fortran_HAVE_F77_HEADER AND MPI_Fortran_HAVE_F08_MODULE))
  message(FATAL_ERROR "a Fortran interface is missing")
endif()
END
check_ok cmake -B by_cmake .
check_ok cmake --build by_cmake
check_runs by_cmake/hello

need_command meson
cat >meson.build <<'END'
project('hello', 'c', 'cpp')
executable('hello', 'hello.c', dependencies: dependency('mpi', method: 'config-tool'))
executable('other', 'hello.cpp', dependencies: dependency('mpi', language: 'cpp', method: 'config-tool'))
END
printf '#include <mpi.h>\nint main() { MPI_Init(0, 0); return MPI_Finalize(); }\n' >hello.cpp
check_ok meson setup by_meson
check_ok meson compile -C by_meson
check_runs by_meson/hello
check_runs by_meson/other

PATH=/usr/bin:/bin
load_module "$prefix/share/modulefiles" verbatim
check_equal "$(command -v mpicc)" "$prefix/bin/mpicc"
check_ok cc -I"$MPI_INCLUDE" hello.c -L"$MPI_LIB" -lmpi -o by_name
check_runs ./by_name
