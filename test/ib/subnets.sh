#!/bin/bash
# With a port on each of several unrouted subnets, ranks meet on one that they share, whichever
# ports are nearest to them. Ranks that share none are told so quickly.
#
# uses: traffic.c stress/cycles.c comm/connect_job.c
# run: on=ib device=subnets
. "$TEST_ROOT/test/support/check.sh"

export STRICT_TRACE=$PWD STRICT_DEVICES=4

# subnets_of RANK: those on which it connected, in order. Both ends must be on the same.
subnets_of() {
    sed -nE 's/^event=rts .* type=RC .* gid=[^ ]*\.([0-9]+)\.[0-9]+ .* peer_gid=[^ ]*\.([0-9]+)\.[0-9]+.*/\1-\2/p' \
        "rank$1" | awk '!seen[$0]++' | xargs
    rm rank*
}

for method in auto ud; do
    export VERBATIM_IB_CONNECT=$method
    echo "$method: the first rails differ, as with a port that is down"
    check_ok mpirun -n 2 env STRICT_PORTS_DOWN=0@0 traffic
    check_output 'all is right'
    check_no_output 'not striped'
    limits_connections || check test "$(subnets_of 1 | grep -cE '^([123])-\1 ')" = 1

    echo "$method: only the last of one rank's rails meets the other's"
    check_ok mpirun -n 2 env STRICT_DEVICES=4,1@1 STRICT_FIRST_SUBNET=0,3@1 traffic
    limits_connections || check_equal "$(subnets_of 1)" 3-3

    echo "$method: no subnet in common"
    SECONDS=0
    check_fails mpirun -n 2 env STRICT_DEVICES=2 VERBATIM_IB_TIMEOUT=16s traffic
    check_output '198\.18\.[02]\.[0-9]+/24, to 198\.18\.[02]\.[0-9]+/24.*no subnet in common.*VERBATIM_IB_DEVICES'
    check test $SECONDS -lt 10 # The time-out would take 11.
    rm rank*
done
unset VERBATIM_IB_CONNECT

echo "the adapters' atomics serve only ranks that all reach each other by their first rails"
check_ok mpirun -n 2 --stats traffic
limits_connections || check_output ib_atomics
for device in strict{0..3}; do
    mkdir -p "$STRICT_FABRIC/$device/device"
    echo "1$(printf ',00000000%.0s' {1..31})" >"$STRICT_FABRIC/$device/device/local_cpus"
done
awk '/^Cpus_allowed:/ {print $2}' /proc/self/status >"$STRICT_FABRIC/strict0/device/local_cpus"
rm rank*
check_ok mpirun -n 2 --stats traffic
check_output 'all is right'
check_no_output 'ib_atomics|not striped'
limits_connections ||
    check_equal "$(sed -nE 's/^event=srq .* device=([^ ]+).*/\1/p' rank1 | head -1)" strict0
rm -r rank* "$STRICT_FABRIC"/strict?/device

echo "each rank lists its ports in another order, and all messages and atomics are right"
work=(cycles 4 600000)
check_ok mpirun -n 1 env VERBATIM_IB_DEVICES=strict0,strict1,strict2,strict3 "${work[@]}" : \
    -n 1 env VERBATIM_IB_DEVICES=strict0,strict1,strict3,strict2 "${work[@]}" : \
    -n 1 env VERBATIM_IB_DEVICES=strict3,strict1 "${work[@]}" : -n 1 "${work[@]}"
check_output 'all is right'
check_no_output 'not striped'
rm rank*

echo "another job calls at a port, whose name holds only the first and the lowest rail"
export HOME=$PWD
STRICT_FIRST_SUBNET=0 VERBATIM_IB_DEVICES=strict3,strict2,strict1,strict0 connect_job serve rails &
server=$!
wait_until 50 test -e closed
check_ok mpirun -n 2 env STRICT_FIRST_SUBNET=0 VERBATIM_IB_DEVICES=strict1,strict0 \
    connect_job call rails "$(cat closed)" 1
check wait $server
