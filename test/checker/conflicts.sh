#!/bin/bash
# The checker finds just those conflicts between one-sided accesses that a model of each byte has.
#
# uses: random_accesses.c
# run: on=shm,tcp
# run: on=ib device=mlx5
. "$TEST_ROOT/test/support/check.sh"

check_status 1 env VERBATIM_CHECK_SHARE=100 mpirun --check -n 3 random_accesses
check_output '^rank 0 agrees' '^rank 1 agrees' '^rank 2 agrees'
