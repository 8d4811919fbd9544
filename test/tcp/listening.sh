#!/bin/bash
# With no setting, a job uses TCP between hosts, through one port for each rank. On one host nothing
# listens.
#
# uses: talk.c
# run: on=tcp
. "$TEST_ROOT/test/support/netns.sh"

! compgen -G '/sys/class/infiniband/*' >/dev/null || skip "this machine has an RDMA device"
unset VERBATIM_TRANSPORT

# held FLAG...: until all of its four ranks have talked.
held() {
    rm -f end
    start job mpirun -n 4 "$@" talk . end
    await_ready 8
    listeners="$(ports_of node1 | wc -w) $(ports_of node2 | wc -w)"
    touch end
    finish job
    check_no_output 'verbatim:'
}

for host in node1 node2; do
    held --host $host
    check_equal "$listeners" "0 0"
    check_no_output 'talks to'
done

held --host node1,node2
check_equal "$listeners" "2 2"
check_output 'rank 0 talks to 192\.0\.2\.2 ' 'rank 3 talks to 192\.0\.2\.1 '
check_no_output 'rank [01] talks to (127|192\.0\.2\.1)'
