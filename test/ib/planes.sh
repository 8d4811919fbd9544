#!/bin/bash
# Two networks that both have gateways, and that nothing joins: ranks whose nearest ports are on
# different ones still meet, whether or not they have a subnet in common.
#
# uses: traffic.c
# run: on=ib device=subnets
. "$TEST_ROOT/test/support/check.sh"

if [ -z "${IN_OWN_NETWORK-}" ]; then
    unshare -rn ip link add near type veth peer name far || skip "it needs a network namespace with veth"
    IN_OWN_NETWORK=1 exec unshare -rn "$0"
fi

# The strict device's ports name these interfaces.
ip link set lo up
for plane in 0 1; do
    ip -batch - <<END
link add near$plane index $((0x7fff0000 + plane)) type veth peer name far$plane index $((50 + plane))
link set near$plane up
link set far$plane up
address add 192.0.2.$((128 * plane + 1))/25 dev near$plane
route add default via 192.0.2.$((128 * plane + 2)) table $((plane + 1))
END
done

export STRICT_DEVICES=2 STRICT_FIRST_SUBNET=0 VERBATIM_IB_TIMEOUT=16s
opposite=(-n 1 env VERBATIM_IB_DEVICES="strict0,strict1" traffic :
    -n 1 env VERBATIM_IB_DEVICES="strict1,strict0" traffic)

check_ok verbatim-info
check_output 'with a gateway'

for method in auto ud; do
    export VERBATIM_IB_CONNECT=$method
    check_ok mpirun --stats "${opposite[@]}"
    check_output 'all is right'
    check_no_output 'another port|not striped|ib_atomics'

    STRICT_NETMASK=32 check_ok mpirun --stats "${opposite[@]}"
    check_output 'all is right' 'another port.*VERBATIM_IB_DEVICES'
    check_no_output ib_atomics
done
