#!/bin/bash
# A job that mpirun starts over real sshd uses shared memory within each guest and RoCE between
# them, and stays right when packets are lost and delayed.
#
# uses: cycles.c
# run: on=pair limit=200
. "$TEST_ROOT/test/support/check.sh"

port_counter() {
    cat "/sys/class/infiniband/rxe0/ports/1/hw_counters/$1"
}

run_job() {
    local sent
    sent=$(port_counter sent_pkts)
    check_ok mpirun --host node1:2,node2:2 "$(command -v cycles)" "$(quick_or_full 2 10)" 100000
    check_output '^all is right over shm ib$'
    check [ "$(port_counter sent_pkts)" -gt $((sent + 100)) ]
}

if is_full; then
    run_job
fi

guest-link impair loss 1% delay 1ms
export VERBATIM_IB_TIMEOUT=10s # A lost last packet costs a seventh of this.
run_job
# These count only for reliable queue pairs.
limits_connections || check [ $(($(port_counter out_of_seq_request) + $(port_counter duplicate_request))) -gt 0 ]
