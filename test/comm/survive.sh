#!/bin/bash
# The example finishes without the rank that it loses, and only under --with-ft.
#
# uses: examples/survive.c
# run: on=shm,ib
# run: on=tcp only=full
. "$TEST_ROOT/test/support/check.sh"

check_ok mpirun --with-ft -n 3 survive
check_output 'pi is about 3.14159; 2 of 3 ranks finished'

check_fails mpirun -n 3 survive
check_output 'rank 1'
