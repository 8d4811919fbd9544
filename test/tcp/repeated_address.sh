#!/bin/bash
# node2's first address leads from node1 to node3, where another job listens at the same port. Neither
# job is held up or gets the other's data, whether that one answers or is stopped.
#
# uses: talk.c
# run: on=tcp hosts=3 VERBATIM_TCP_PORTS=50000-50001 VERBATIM_TCP_TIMEOUT=900s
. "$TEST_ROOT/test/support/netns.sh"

join data0 node1 10.9.0.1/24 node3 10.9.0.2/24
dead_end data0 node2 10.9.0.2/24

VERBATIM_TRANSPORT=tcp start other mpirun -n 2 --host node3 talk go
await_ready 2
check_equal "$(ports_of node3)" "50000 50001"
read -ra others <<<"$(pgrep -x talk | xargs)" # The hosts have a PID namespace of their own.

for signal in CONT STOP; do
    kill -$signal "${others[@]}"
    for hosts in node1,node2 $(quick_or_full '' node2,node1); do
        check_ok mpirun --timeout 20 -n 2 --host "$hosts" talk
        check_output 'talks to 192\.0\.2\.2 '
    done
done
kill -CONT "${others[@]}"
touch go
finish other
