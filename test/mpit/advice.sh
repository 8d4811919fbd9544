#!/bin/bash
# --stats finds a straggler that changes from step to step, and has no advice for a healthy job.
#
# uses: examples/slow.c patterns.c
# run: on=shm,tcp
# run: on=mixed device=mlx5 STRICT_SPEED=SDR STRICT_WIDTH=1 only=full
. "$TEST_ROOT/test/support/check.sh"
. "$TEST_ROOT/test/mpit/support/advice.sh"

advise -n 4 slow turns
check_output 'changes from step to step: in one it is rank [0-3], in another [0-3], in another' \
    'each of 12 steps the slowest spent about [5-9][0-9.]+ ms'
check_no_output 'is late'

for pattern in turns_in_ring turns_spinning turns_unlike; do
    advise -n 2 patterns $pattern
    check_output 'changes from step to step: in one it is rank (0, in another 1|1, in another 0)\.'
done

for pattern in healthy input_and_output; do
    advise -n 2 patterns $pattern
    check_no_advice
done

if is_full; then
    advise -n 4 patterns healthy
    check_no_advice
fi
