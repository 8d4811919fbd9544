#!/bin/bash
# The example tool stands between an unchanged program and MPI, and reads the counters.
#
# uses: examples/slow.c
# run: on=shm
. "$TEST_ROOT/test/support/check.sh"

mpicc -Wall -Werror -shared -fPIC -o counter_tool.so "$TEST_ROOT/examples/counter_tool.c"
check_ok mpirun -n 2 -x LD_PRELOAD=./counter_tool.so slow fresh
check_output '^MPI_Send 120$' '^p2p_shm_rendezvous_messages 120$' '^p2p_shm_rendezvous_bytes 15728640$'
