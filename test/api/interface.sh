#!/bin/bash
# The library exports what mpi.h declares and nothing else, all of it is defined, a tool can wrap it,
# and the headers are plain C and C++.
#
# run: on=host sanitize=no
. "$TEST_ROOT/test/support/check.sh"

library=$TEST_BUILD/lib/libmpi_abi.so.1
nm -D --defined-only "$library" | awk '{print $3}' | sort >exported
{
    grep -oP '^\w+ \KP?MPIX?_\w+(?=\()' "$TEST_BUILD/include/mpi.h"
    grep '^extern MPI' "$TEST_BUILD/include/mpi.h" | grep -oP '\*\K\w+'
} | sort >declared
check diff declared exported
check_equal "$(grep -c '^MPI_' exported)" "$(($(grep -c '^PMPI_' exported) + 4))"
check_ok readelf -d "$library"
check_output 'SONAME.*\[libmpi_abi\.so\.1\]'
check_ok ldd -r "$library"
check_no_output 'undefined symbol'

check_equal "$(grep '#include' "$TEST_BUILD/include/mpi.h" | xargs)" '#include <stddef.h> #include <stdint.h>'
cat >tool.c <<'END'
#include <mpi-ext.h>
#if !OMPI_HAVE_MPI_EXT_FTMPI || !defined(MPIX_CUDA_AWARE_SUPPORT) || MPIX_ROCM_AWARE_SUPPORT
#error
#endif
static int barriers;
int MPI_Barrier(MPI_Comm comm) { barriers++; return PMPI_Barrier(comm); }
int main(void)
{
    MPI_Comm comm;
    MPI_Init(NULL, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Barrier(comm);
    MPI_Finalize();
    return barriers == 1 ? 0 : 1;
}
END
check_ok mpicc -std=c89 -pedantic -Wall -Wextra -Werror tool.c -o tool
check_ok ./tool
check_ok mpicxx -x c++ -std=c++98 -pedantic -Wall -Wextra -Werror tool.c -o tool
check_ok ./tool
