#!/bin/bash
# Separately started jobs meet by a port, a published name and a socket. A port that is closed,
# stale, malformed, never accepted or another user's gives MPI_ERR_PORT.
#
# uses: connect_job.c
# run: ranks=2 on=shm
# run: ranks=1 on=ib
# run: ranks=1 on=ib device=lid
# run: ranks=2 on=mixed device=strict
# run: ranks=2 on=pair only=full
# run: ranks=2 on=tcp
. "$TEST_ROOT/test/support/check.sh"

export HOME=$PWD # Where names are published.
service="a service/of $$"
callers=(mpirun -n 2)
if [ "$TEST_PLACE" = pair ]; then
    callers+=(--host "node1,node2")
fi

mpirun -n "$TEST_RANKS" connect_job serve "$service" &
server=$!
wait_until 50 test -e closed
if [ "$TEST_PLACE" = shm ] && [ "$(id -u)" = 0 ]; then
    check_ok mpirun -n 2 setpriv --reuid=65534 --regid=65534 --clear-groups \
        --{inh,ambient}-caps=+dac_read_search connect_job other_user "$service" "$(cat open)"
fi
check_ok "${callers[@]}" connect_job call "$service" "$(cat closed)" "$TEST_RANKS"
check wait "$server"
check_ok env VERBATIM_IB_TIMEOUT=1s "${callers[@]}" connect_job late "$service" "$(cat open)"
