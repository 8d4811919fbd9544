#!/bin/bash
# Which addresses and ports a job uses, in networks of several shapes, and what it says when none serves.
#
# uses: talk.c
# run: on=tcp args=repeated
# run: on=tcp args=black_hole
# run: on=tcp args=ipv6
# run: on=tcp args=routed hosts=3
# run: on=tcp args=chosen
# run: on=tcp args=mistaken
# run: on=tcp args=ports
# run: on=tcp args=unreachable
. "$TEST_ROOT/test/support/netns.sh"

job=(mpirun --timeout 20 -n 2 --host "node1,node2")
export VERBATIM_TCP_TIMEOUT=900s # So that waiting for a bad address fails the test.

# talks_over PATTERN [FLAG...]: for the address of node2, as node1 sees it.
talks_over() {
    check_ok "${job[@]}" "${@:2}" talk
    check_output "rank 0 talks to $1 "
    check_no_output 'verbatim:'
}

# says_once PATTERN: the job fails with one message, or one from each rank if they give up together.
says_once() {
    check_fails "${job[@]}" talk
    check [ "$status" != 124 ]
    check_output "$@"
    check_equal "$(grep -o '^verbatim: rank [0-9]*' <<<"$output" | sort | uniq -c | awk '{print $1}' | uniq)" 1
}

without_ipv4() {
    host_has node1 "address flush dev eth0 scope global"
    host_has node2 "address flush dev eth0 scope global"
}

repeated() {
    for host in node1 node2; do
        dead_end docker0 $host 172.17.0.1/16
        dead_end virbr0 $host 192.168.122.1/24
        dead_end usb0 $host 169.254.3.1/24
        dead_end admin0 $host 10.0.0.1/24
        dead_end admin1 $host fd00::1/64
    done
    talks_over '192\.0\.2\.2'
}

# The first interface has a subnet in common, on which nothing arrives and nobody says so.
black_hole() {
    join data0 node1 10.1.0.1/24 node2 10.1.0.2/24
    host_has node1 "neighbour add 10.1.0.2 dev data0 lladdr 02:00:00:00:00:00"
    host_has node2 "neighbour add 10.1.0.1 dev data0 lladdr 02:00:00:00:00:00"
    talks_over '192\.0\.2\.2'
}

ipv6() {
    [ -e /proc/net/if_inet6 ] || skip "this kernel has no IPv6"
    join six node1 2001:db8::1/64 node2 2001:db8::2/64
    VERBATIM_TCP_INTERFACES=2001:db8::/32 talks_over 2001:db8::2
    without_ipv4
    talks_over 2001:db8::2
    # Now the other way round.
    join four node1 10.1.0.1/24 node2 10.1.0.2/24
    ssh node1 'echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6'
    talks_over '10\.1\.0\.2'
}

routed() {
    without_ipv4
    join left node1 10.1.0.1/24 node3 10.1.0.254/24
    join right node2 10.2.0.1/24 node3 10.2.0.254/24
    host_has node1 "route add default via 10.1.0.254"
    host_has node2 "route add default via 10.2.0.254"
    ssh node3 'echo 1 >/proc/sys/net/ipv4/ip_forward'
    talks_over '10\.2\.0\.1'
}

chosen() {
    join fast0 node1 10.1.0.1/24 node2 10.1.0.2/24
    join slow0 node1 10.2.0.1/24 node2 10.2.0.2/24
    while read -r list address; do
        VERBATIM_TCP_INTERFACES=$list talks_over "$address"
    done <<'END'
eth0 192.0.2.2
slow0 10.2.0.2
absent,fast* 10.1.0.2
10.2.0.0/15 10.2.0.2
^fast0,^10.2.0.0/24 192.0.2.2
10.0.0.0/8,^f* 10.2.0.2
END
}

mistaken() {
    local value
    for value in absent '^*' 10.0.0.0/33 10.0.0/8x 2001:db8::/129 198.51.100.0/24; do
        VERBATIM_TCP_INTERFACES=$value says_once VERBATIM_TCP_INTERFACES
    done
    for value in many 2000-1000 1-65536 50000- -5; do
        VERBATIM_TCP_PORTS=$value says_once VERBATIM_TCP_PORTS
    done
}

ports() {
    export VERBATIM_TCP_PORTS=50000-50002
    start job mpirun -n 6 talk . end
    await_ready 12
    check_equal "$(ports_of node1), $(ports_of node2)" "50000 50001 50002, 50000 50001 50002"
    says_once '50000 to 50002.*VERBATIM_TCP_PORTS'
    touch end
    finish job
    # At once, although the last job's connections linger in the kernel.
    check_ok mpirun -n 6 talk
    VERBATIM_TCP_PORTS=50001 check_ok "${job[@]}" talk
    check_output 'port 50001$'
}

# One address gives no answer, and there is no route to the other.
unreachable() {
    dead_end apart node1 10.1.0.1/24
    dead_end apart node2 10.2.0.2/24
    netns-link cut
    SECONDS=0
    VERBATIM_TCP_TIMEOUT=1s says_once 'rank [01] on node[12].*rank [01] on node[12]' \
        '192\.0\.2\.[12]' '10\.(1\.0\.1|2\.0\.2)' VERBATIM_TCP_INTERFACES
    check [ $SECONDS -le 10 ]
}

"$1"
