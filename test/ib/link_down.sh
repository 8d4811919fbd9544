#!/bin/bash
# A link that goes down, or a host that falls silent, ends the job within the set time and with one
# message, whatever call a rank is in. A lossy link only slows it down.
#
# uses: traffic.c
# run: on=pair limit=200
. "$TEST_ROOT/test/support/check.sh"

export VERBATIM_IB_TIMEOUT=8s

both_are_connected() {
    output=$(<log)
    check_no_output 'verbatim:|mpirun:'
    [ "$(grep -c connected log)" = 2 ]
}

# cut_off CALL HOW...
cut_off() {
    guest-link reset
    : >log
    rm -f cut
    mpirun -n 2 --host node1,node2 "$(command -v traffic)" "$1" >log 2>&1 &
    local job=$! start
    wait_until 60 both_are_connected
    if [ "$1" = stopped ]; then
        sleep 10
        both_are_connected
    fi
    guest-link "${@:2}"
    touch cut
    start=$SECONDS
    status=0
    wait "$job" || status=$?
    output=$(<log)
    check [ "$status" != 0 ]
    check [ $((SECONDS - start)) -le 24 ]
    check_output 'rank [01] on node[12].*rank [01] on node[12].*rxe0:1'
}

guest-link impair loss 2% delay 1ms
for method in ud $(quick_or_full '' rdmacm); do
    VERBATIM_IB_CONNECT=$method check_ok mpirun -n 2 --host node1,node2 "$(command -v traffic)"
    check_output 'all is right'
done

cut_off get impair loss 100%
check_output 'MPI_(Get|Win_flush).*probably died, or its host or a link.*verbatim-info --check'

if is_full; then
    cut_off reduce impair loss 100%
    check_output MPI_Allreduce
    cut_off send down
    for method in ud rdmacm; do
        VERBATIM_IB_CONNECT=$method cut_off stranger impair loss 100%
        VERBATIM_IB_CONNECT=$method cut_off stopped impair loss 100%
        check_output 'MPI_Recv.*connecting from rxe0:1, 192.0.2.1/24, to 192.0.2.2/24 timed out'
    done
fi

cut_off wait down
check_output 'MPI_Recv.*link is down\. Check its cable'
check_equal "$(grep -c 'rxe0:1' log)" 1
