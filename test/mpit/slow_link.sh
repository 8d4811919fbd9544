#!/bin/bash
# --stats finds a link far below its port's rate, and takes nothing else for one. The strict device
# states any rate that it is told to, and reaches some Gbit/s.
#
# uses: examples/slow.c patterns.c
# run: on=tcp
# run: on=mixed device=mlx5 STRICT_SPEED=NDR STRICT_WIDTH=12 VERBATIM_IB_MAX_CONNECTIONS=2
# run: on=rails device=mlx5 STRICT_SPEED=NDR STRICT_WIDTH=12 VERBATIM_IB_MAX_CONNECTIONS=8 only=full
# run: on=pair only=full limit=200
. "$TEST_ROOT/test/support/check.sh"
. "$TEST_ROOT/test/mpit/support/advice.sh"

slow="link is far below its port's rate: rank [01] moved at most"

if [ "$TEST_PLACE" = pair ]; then
    # Ranks wait for a third of the time, but for the network alone.
    guest-link impair delay 10ms
    advise --host node1,node2 "$(command -v patterns)" far_apart
    check_no_advice
    guest-link impair rate 10mbit
    advise --host node1,node2 "$(command -v slow)" bulk
    check_output "$slow [0-9.]+ Mbit/s through rxe0:1 on node[12]"
    exit
fi

for pattern in small_messages late_receiver; do
    advise -n 2 patterns $pattern
    check_no_output 'link'
done

if [ "$TEST_PLACE" != tcp ]; then
    ports='strict0:1'
    [ "$TEST_PLACE" != rails ] || ports='strict0:1 and strict1:1'
    # Else one rank may do all the device's copying in its polls, and never be idle.
    STRICT_DELAYS=always advise -n 2 patterns steady_bulk
    check_output "$slow [0-9.]+ [MG]bit/s through $ports on .*, which states (1200|2400) Gbit/s"
    exit
fi

advise -n 2 patterns steady_bulk
check_no_output 'link'

limit() {
    tc qdisc replace dev eth0 root tbf rate "$1" burst 64k latency 50ms
}
need_command tc
limit 100mbit || skip "the kernel cannot limit a link's rate"
advise -n 2 slow bulk
check_output "$slow ([1-9][0-9.]+|1[0-9][0-9]) Mbit/s through eth0 on node[12], which states 10 Gbit/s" \
    '2 of 2 ranks'
check_no_output 'late'

for pattern in ping_pong spin_on_bulk; do
    advise -n 2 patterns $pattern
    check_output "$slow"
done

# Two of four ranks are on each host, and only one of each pair sends.
if is_full; then
    advise -n 4 slow bulk
    check_output 'link is far below .* 2 of 4 ranks'
fi
