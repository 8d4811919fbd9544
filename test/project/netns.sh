#!/bin/bash
# The hosts of scripts/netns are apart, have no route out, and leave nothing running.
#
# run: on=tcp hosts=3 sanitize=no
. "$TEST_ROOT/test/support/check.sh"
netns=$TEST_ROOT/scripts/netns

check_equal "$(mpirun -n 3 hostname | sort | xargs)" "node1 node2 node3"
check_equal "$(ssh -x node3 ls /sys/class/net | xargs)" "eth0 lo"
check_equal "$(ip route show default)" ""
check_fails bash -c ': </dev/tcp/node2/1'
check_output 'Connection refused'
netns-link cut
check_status 124 timeout 0.2 bash -c ': </dev/tcp/node2/1'

check_status 3 "$netns" ssh node2 exit 3

"$netns" ssh node2 'setsid flock held sh -c "touch started; sleep 1000" & wait' &
wait_until 20 test -e started
kill -KILL $!
check flock -w 20 held true
