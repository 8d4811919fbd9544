#!/bin/bash
# verbatim-info --check finds what is made wrong with the strict device, and always ends.
#
# run: on=mixed hosts=3 device=mlx5 limit=400 datagrams=no
. "$TEST_ROOT/test/tools/support/fabric.sh"
export STRICT_DELAYS=never

STRICT_FAIL=wrong_byte:1+@1 check_fabric -n 2
check_report "r['verdict'] == 'FAIL' and rules == {'wrong_bytes'}" "link['rails'][0]['wrong_bytes']" \
    "{name for name, outcome in link['protocols'].items() if outcome != 'wrong'} == {'atomics'}"

# Rank 2 is on a subnet that the others cannot reach. Their own link is still tested.
STRICT_PROFILE=subnets STRICT_DEVICES=1 STRICT_FIRST_SUBNET=0,1@2 VERBATIM_IB_TIMEOUT=4s \
    check_fabric -n 3
check_report "r['exit_code'] == 1 and [l['dead'] for l in r['links']] == [False, True, True]" \
    "[f['hosts'] for f in r['findings'] if f['rule'] == 'suspect_host'] == [[2]]" \
    "link['protocols']['put'] == 'verified' and not r['hosts'][2]['answered']"

if is_full; then
    check_status 1 mpirun -n 2 verbatim-info --check --max-latency 0.001
    check_output '^SLOW .*\(rank 0\) - .*\(rank 1\): .*above --max-latency' '1 slow, 0 dead'

    STRICT_PROFILE=subnets STRICT_DEVICES=2 STRICT_FIRST_SUBNET=0,1@1 check_fabric -n 2
    check_report "rules == {'unpaired_rail'} and link['rails'][0]['ports'] == [1, 0]"
fi

# From here on the devices pose as adapters, and so are held to their ports' rates.
for device in strict0 strict1; do
    mkdir -p "$STRICT_FABRIC/$device/device"
    echo '8.0 GT/s PCIe' >"$STRICT_FABRIC/$device/device/current_link_speed"
    echo 8 >"$STRICT_FABRIC/$device/device/current_link_width"
done

# The library takes a domain for each of its two rails, and then bare verbs do.
STRICT_DEVICES=2 STRICT_SPEED=NDR,EDR@1 STRICT_FAIL=ibv_alloc_pd:4@1 \
    check_fabric -n 1 env VERBATIM_IB_MTU=512 verbatim-info --check --json : -n 1
check_report "rules - {'high_latency'} ==
        {'slow_rail', 'dead_rail', 'unequal_rate', 'unequal_mtu', 'narrow_pcie'}" \
    "[rail['dead'] for rail in link['rails']] == [False, True]" \
    "link['rails'][0]['yardstick_MBps'] == 12500 and link['protocols']['get'] == 'verified'"

# A request that never completes, of bare verbs or of the library.
for pass in $(quick_or_full 40 '1 3 5 9 17 40 100'); do
    STRICT_FAIL=stall:$pass@$((pass / 2 % 2)) VERBATIM_IB_TIMEOUT=2s check_fabric -n 2
    check_report "r['exit_code'] == 1 and rules & {'dead_rail', 'dead_link'}"
done
