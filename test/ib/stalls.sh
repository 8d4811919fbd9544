#!/bin/bash
# Work that the driver never completes, and an atomic that it completes without a result, end in an
# error that says so: for users' atomics and for the words of locks, and never in a wrong value.
#
# uses: fetcher.c
# run: on=ib device=mlx5 limit=120 datagrams=no
# run: on=pair only=full limit=400 datagrams=no
. "$TEST_ROOT/test/support/check.sh"

stalled='cannot reach rank [01].*completes no request, though the peer is running'
lost='cannot reach rank [01].*completed an atomic operation without its result'

# Soft-RoCE has both faults by itself, when packets are lost.
if [ "$TEST_PLACE" = pair ]; then
    export VERBATIM_IB_TIMEOUT=8s
    guest-link impair loss 3% delay 1ms
    for way in ordered unordered locks; do
        run mpirun -n 2 --host node1,node2 --timeout 120 "$(command -v fetcher)" $way 500
        check_no_output '\.c:[0-9]+: |--timeout'
        check_output "all is right|$stalled|$lost"
    done
    exit
fi

export VERBATIM_IB_TIMEOUT=1s

# fails_with STRICT_FAIL WAY MESSAGE
fails_with() {
    STRICT_FAIL=$1 check_fails mpirun -n 2 --timeout 30 fetcher "$2" 50
    check_no_output '\.c:[0-9]+: |--timeout|broken rule'
    check_output "$3"
}

check_ok mpirun -n 2 fetcher ordered 50
check_output 'all is right'
for way in ordered locks; do
    fails_with atomic_result:20@0 $way "$lost"
    fails_with atomic_stall:20@0 $way "$stalled"
done
fails_with stall:30@0 unordered "$stalled"

# The first atomic is the trial of the device.
for point in atomic_result atomic_stall; do
    STRICT_FAIL=$point:1@0 run mpirun -n 2 --timeout 30 fetcher ordered 5
    check_no_output '\.c:[0-9]+: |--timeout|broken rule'
    check_output "all is right|$stalled|$lost"
done
