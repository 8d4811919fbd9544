#!/bin/bash
# The distributed lock and the hash table give the right counts.
#
# uses: examples/lock.c examples/hash_table.c
# run: on=shm,mixed
# run: on=tcp only=full
. "$TEST_ROOT/test/support/check.sh"

check_ok mpirun -n 4 lock
check_output '^4 ranks counted to 80$'

check_ok mpirun -n 4 hash_table
check_output '^250 counts in all; key 12 has 4, key 7 has 1, key 1000 has 0$'
