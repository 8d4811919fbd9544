#!/bin/bash
# The kernel's routes tell whether a port's subnet is joined to others.
#
# run: on=rails device=real
. "$TEST_ROOT/test/support/check.sh"

ip link show rdma1 &>/dev/null || skip "it changes routes, which it may only do in a guest"
trap 'ip route flush table 7; ip route flush root 198.18.0.0/15' EXIT

# check_gateways COUNT CHOSEN
check_gateways() {
    check_ok env VERBATIM_IB_RAILS=1 verbatim-info
    check_output '192\.0\.2\.1/24' '203\.0\.113\.1/24' "chosen: $2 \("
    check_equal "$(grep -c 'with a gateway' <<<"$output" || true)" "$1"
}

check_gateways 0 'rxe0:1 rxe1:1'
ip route add default via 203.0.113.254 table 7
check_gateways 1 'rxe0:1 rxe1:1'
ip route add 198.18.0.0/15 nexthop via 203.0.113.254 nexthop via 192.0.2.254
check_gateways 2 'rxe0:1'
