#!/bin/bash
# The stencil example is right, and its checkpoint is the same whatever ranks made it or go on from it.
#
# run: on=shm,ib
# run: on=tcp only=full
. "$TEST_ROOT/test/support/check.sh"

check_ok mpicc -O1 -Wall -Wextra -Werror "$TEST_ROOT/examples/stencil.c" -o stencil -lm

check_ok mpirun -n 1 ./stencil 13 12 whole
check_output '^13\^3 cells, steps 0 to 12 .*: right$'
check_ok mpirun -n "$(quick_or_full 4 12)" ./stencil 13 5 parts
check_ok mpirun -n 3 ./stencil 13 12 parts
check_output 'steps 5 to 12 .*: right$'
check cmp whole parts

check_status 2 mpirun -n 2 ./stencil 14 20 parts
check_output 'no checkpoint of a cube of this side'
check cmp whole parts
