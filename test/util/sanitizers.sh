#!/bin/bash
# sanitizers COMPILER: a correct program that is built with ASan or TSan draws no report from the
# ordinary library, and a wrong one still does.
#
# run: on=shm args=gcc sanitize=no limit=180
# run: on=tcp args=gcc sanitize=no limit=180 only=full
# run: on=ib,mixed device=real,mlx5 args=gcc sanitize=no limit=300 only=full
# run: on=ib device=mlx5 args=gcc VERBATIM_IB_MAX_CONNECTIONS=0 sanitize=no limit=300 only=full
# run: on=shm,tcp args=clang sanitize=no limit=180 only=full
. "$TEST_ROOT/test/support/check.sh"

export MPI_CC=$1
need_command "$MPI_CC"
# The strict device is preloaded, and so comes before ASan's runtime.
[ -z "${LD_PRELOAD-}" ] || export ASAN_OPTIONS=verify_asan_link_order=0

for sanitizer in address thread; do
    { echo 'int main(void) { return 0; }' | "$MPI_CC" -fsanitize=$sanitizer -xc - && ./a.out; } ||
        skip "$MPI_CC -fsanitize=$sanitizer does not work here"
    for program in blameless culprit; do
        check_ok mpicc -g -fsanitize=$sanitizer -D_GNU_SOURCE -I"$TEST_ROOT/test" -pthread \
            "$TEST_ROOT/test/util/$program.c" -o $program-$sanitizer
    done
    for extra in threads "spawn ./blameless-$sanitizer"; do
        # shellcheck disable=SC2086
        check_ok mpirun -n "$(quick_or_full 2 3)" ./blameless-$sanitizer $extra
        check_no_output Sanitizer
    done
done

check_fails mpirun -n 2 ./culprit-address leak
check_output 'LeakSanitizer: detected memory leaks' ' in leak '
check_fails mpirun -n 2 ./culprit-thread racing_threads
check_output 'ThreadSanitizer: data race .* in add_unguarded'

[ "$TEST_DEVICE" = none ] || exit 0 # They do not see what an adapter does.
check_fails mpirun -n 2 ./culprit-address overrun
check_output 'AddressSanitizer: heap-buffer-overflow'
check_fails mpirun -n 2 ./culprit-address freed_send
check_output 'AddressSanitizer: heap-use-after-free'
check_fails mpirun -n 2 ./culprit-thread early_read
check_output 'ThreadSanitizer: data race' ' early_read '
