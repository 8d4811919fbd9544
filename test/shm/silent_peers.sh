#!/bin/bash
# A poll that finds nothing takes as many instructions with 127 peers that have fallen silent as with
# one.
#
# uses: silence.c
# run: on=shm sanitize=no limit=120
. "$TEST_ROOT/test/support/check.sh"

need_command valgrind

# instructions_with PEERS
instructions_with() {
    local polls
    polls=$(mpirun -n 1 valgrind -q --tool=callgrind --toggle-collect=counted \
        --callgrind-out-file=profile silence : -n "$1" silence)
    awk -v polls="$polls" '/^summary:/ { printf "%.0f\n", $2 / polls }' profile
}

one=$(instructions_with 1)
many=$(instructions_with 127)
echo "An idle poll: $one instructions with 1 silent peer, $many with 127"
check test "$one" -gt 10
check test "$many" -le $((one + 1))
