# shellcheck shell=bash
# shellcheck disable=SC2034
# Given mpich or openmpi, finds our libraries for that ABI and Debian's build of the real ones.

abi=$1
folder=$TEST_BUILD/lib/verbatim/$abi
[ -d "$folder" ] || skip "this build has no ABI for $abi"

if [ "$abi" = mpich ]; then
    our_c=$folder/libmpi.so.12 our_fortran=$folder/libmpifort.so.12
    their_c=$(cc -print-file-name=libmpich.so.12)
    their_fortran=("${their_c%/*}/libmpichfort.so.12")
else
    our_c=$folder/libmpi.so.40 our_fortran=$folder/libmpi_mpifh.so.40
    their_c=$(cc -print-file-name=libmpi.so.40)
    their_fortran=("${their_c%/*}"/libmpi_{mpifh,usempif08,usempi_ignore_tkr}.so.40)
fi

need_their_compilers() {
    "mpicc.$abi" -E -x c - <<<'#include <mpi.h>' >/dev/null 2>&1 || skip "lib$abi-dev is not installed"
}
