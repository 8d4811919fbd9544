#!/bin/bash
# A trace joins each send to its receive, and its waits show what they waited for, in random
# programs whose messages say where they came from.
#
# uses: random_messages.c
# run: on=shm,tcp
# run: on=mixed device=mlx5
. "$TEST_ROOT/test/support/check.sh"

steps=$(quick_or_full 4000 40000)

# check_arrows all|some [WAY]
check_arrows() {
    check_ok mpirun -n 4 --trace trace.json random_messages "$steps" "${@:2}"
    check_ok python3 "$TEST_ROOT/test/mpit/check_arrows.py" trace.json 4 "$1"
    echo "$output"
    check_output '^[0-9]{2,} of '
}

check_arrows all
check_output 'MPI_Imrecv MPI_Irecv MPI_Mrecv MPI_Precv_init MPI_Recv MPI_Recv_init MPI_Sendrecv$'
check_arrows some careless
check_output MPI_Isendrecv
[ "$TEST_PLACE" = shm ] || is_full || exit 0
check_arrows all threads
VERBATIM_TRACE_LIMIT=$((steps / 2)) check_arrows all
