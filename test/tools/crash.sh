#!/bin/bash
# A rank that crashes or aborts gives its stack, and its handlers, sanitizers and core files work.
#
# uses: crashing.c
# run: on=shm,tcp sanitize=no
# run: on=ib device=real sanitize=no
. "$TEST_ROOT/test/support/check.sh"

source=$TEST_ROOT/test/tools/crashing.c
ulimit -Sc 0

# frame FUNCTION COMMENT
frame() {
    echo "^    $1 at .*crashing.c:$(grep -n "// $2\$" "$source" | cut -d: -f1)\$"
}

check_store() {
    check_output "$(frame store 'The store.')" "$(frame fail_in 'The inlined call.')" \
        "$(frame main 'The outer call.')"
}

check_status 139 mpirun -n 2 crashing store
check_output '^mpirun: rank 1 on .* got signal 11 \(Segmentation fault\) for address 0x10 in:$' \
    'rank 1 on .* was killed by signal 11 \(Segmentation fault\)\.$'
check_store
check_equal "$(wc -l <<<"$output")" 5

check_status 3 mpirun -n 2 crashing abort
check_output "$(frame fail_in 'The abort.')"
check_equal "$(sed -E 's/ on [^ :]*//; s/ at .*//' <<<"$output" | xargs)" "verbatim: rank 1: the program \
called MPI_Abort with error code 3. mpirun: rank 1 ends the job in: (MPI) fail_in main \
mpirun: rank 1 aborted the job with code 3."

[ "$TEST_PLACE" = shm ] || exit 0

check_status 139 mpirun -n 8 crashing store all
check_equal "$(grep -c ' store at ' <<<"$output")" 1
check_status 139 mpirun -n 2 crashing call
check_output '^    address 0x0, ' "$(frame fail_in 'The bad call.')"
check_status 139 mpirun -n 2 crashing recurse
check_output '^    recurse at .*, [0-9]+ times$'
check_status 139 mpirun -n 2 crashing thread
check_output "$(frame store 'The store.')" '^    in_thread at '
check_fails mpirun -n 2 crashing heap
check_output "$(frame damage_heap 'The free.')"
check_status 134 mpirun -n 2 crashing assert
check_output 'got signal 6' "$(frame fail_in 'The assertion.')"
check_status 139 mpirun -n 2 crashing buffer
check_output "$(frame fail_in 'The bad buffer.')"
check_status 1 mpirun -n 2 crashing error
check_output 'dest is 99' "$(frame fail_in 'The bad rank.')"
check_status 134 mpirun -n 1 crashing race
check_status 139 mpirun -n 1 crashing store closed
check_store
check_ok mpirun -n 2 crashing child
check_equal "$output" ""

# Without mpirun, as under srun. It needs no right to trace.
check_status 139 deny ptrace crashing store
check_output '^verbatim: rank 0 on .*: got signal 11'
check_store

cp "$(command -v crashing)" copy
check_status 139 mpirun -n 1 ./copy store replaced
check_store

strip -g -o copy "$(command -v crashing)"
check_status 139 mpirun -n 1 ./copy store
check_output '^    fail_in in copy\+0x[0-9a-f]+$'
check grep -q "crashing.c:$(grep -n 'The store' "$source" | cut -d: -f1)" \
    <(addr2line -e "$(command -v crashing)" "$(sed -n 's/.*fail_in in copy+//p' <<<"$output")")

for when in before after; do
    check_status 41 mpirun -n 2 crashing store $when
    check_output '^own handler$'
    check_no_output ' in:$'
done
VERBATIM_CRASH_STACK=0 check_status 139 mpirun -n 2 crashing store
check_no_output ' in:$'

compile=(mpicc -g -O1 -D_GNU_SOURCE -I"$TEST_ROOT/test" "$source")
check_ok "${compile[@]}" -fsanitize=address -o sanitized
check_status 1 mpirun -n 2 ./sanitized store
check_output 'AddressSanitizer: SEGV on unknown address 0x0*10 '

cat >program.cc <<'END'
#include <mpi.h>
namespace mesh {
struct Cell { int *data; void clear(double) { *data = 0; } };
}
int main() { MPI_Init(0, 0); mesh::Cell{0}.clear(1); }
END
check_ok mpicxx -g program.cc -o program
check_status 139 mpirun -n 1 ./program
check_output '^    mesh::Cell::clear\(double\) at program.cc:3$'

if [ -x "$TEST_BUILD/bin/mpifort" ]; then
    cat >program.f90 <<'END'
module solver
contains
  subroutine relax
    use mpi_f08
    call MPI_Abort(MPI_COMM_WORLD, 4)
  end
end
use solver
use mpi_f08
call MPI_Init()
call relax
end
END
    check_ok mpifort -g program.f90 -o program
    check_status 4 mpirun -n 1 ./program
    check_output '^    relax at program.f90:5$'
fi

if command -v clang >/dev/null; then
    MPICH_CC=clang check_ok "${compile[@]}" -o by_clang
    check_status 139 mpirun -n 1 ./by_clang store
    check_store
fi

# The core file shows the fault itself, and no handler of ours.
if [ "$(</proc/sys/kernel/core_pattern)" != core ] || ! ulimit -Sc unlimited; then
    skip "all else has passed, but this machine keeps no core files in the working directory"
fi
check_status 139 mpirun -n 1 crashing store
check_store
check_ok gdb -batch -nx -ex backtrace -ex "print \$_siginfo._sifields._sigfault.si_addr" \
    "$(command -v crashing)" core*
check_output '^#0 .*store \(' '= \(void \*\) 0x10$'
