#!/bin/bash
# An 8-byte MPI_Isend stays within its budget of instructions, with all checks on. The count is
# callgrind's: the library's own and what it calls in libc, but not the verbs provider's. With -v the
# full suite shows other calls too.
#
# uses: counted.c
# run: on=shm args=100 sanitize=no limit=120
# run: on=ib device=mlx5 args=150 sanitize=no limit=120
. "$TEST_ROOT/test/support/check.sh"

need_command valgrind
{ [ "$(uname -m)" = x86_64 ] && grep -q '^CFLAGS = .*-O[23]' "$TEST_BUILD/Makefile" &&
    mpicc --version | grep -q 'Free Software'; } || skip "the budgets are for gcc -O2 on x86-64"

# instructions_in PROGRAM CALL
instructions_in() {
    local rounds
    rounds=$(mpirun -n 1 valgrind -q --tool=callgrind --toggle-collect=counted \
        --compress-strings=no --compress-pos=no --callgrind-out-file=profile "$@" : -n 1 "$@")
    awk -v rounds="$rounds" '
        /^ob=/ { ours = /libmpi/ }
        /^cob=/ { in_libc = /libc\.so/ }
        /^calls=/ { getline; if (ours && in_libc) total += $2; in_libc = 0; next }
        /^[0-9]/ && ours { total += $2 }
        END { printf "%.0f\n", total / rounds }' profile
}

# On a busy machine the receiver sleeps, and waking it is counted too.
for _ in 1 2 3 4 5; do
    count=$(instructions_in counted Isend)
    [ "$count" -gt "$1" ] || break
done
echo "MPI_Isend: $count instructions"
if is_full; then
    for call in Send Put Fetch_and_op; do
        echo "MPI_$call: $(instructions_in counted "$call") instructions"
    done
fi
check test "$count" -gt 10
check test "$count" -le "$1"
