#!/bin/bash
# What the library asks of real adapters, by the strict device's trace.
#
# uses: traffic.c queues.c
# run: on=ib device=mlx5 datagrams=no
. "$TEST_ROOT/test/support/check.sh"

export STRICT_DELAYS=never

# trace [VARIABLE=VALUE...] PROGRAM
trace() {
    rm -rf trace && mkdir trace
    check_ok mpirun -n 2 env STRICT_TRACE="$PWD/trace" "$@"
}

# values EVENTS KEY: the distinct values, on one line.
values() {
    grep -hE "^event=$1" trace/rank* | grep -oE " $2=[^ ]+" | cut -d= -f2 | sort -un | xargs
}

queue_pairs() {
    grep -c '^event=qp .* type=RC' trace/rank0
}

# write FILE LINE
write() {
    mkdir -p "$(dirname "$1")" && echo "$2" >"$1"
}

routes='(rtr .* type=RC|ah)'

echo "mlx5: small rings, no locks, requests that fit BlueFlame, and a vector for each rank"
trace queues
check_equal "$(values 'qp .* type=RC' ring) $(values 'qp .* type=RC' td)" '16384 1'
check_equal "$(values totals inline_send | awk '{print $NF}')" 236
check_equal "$(values totals inline_write | awk '{print $NF}')" 220
check_equal "$(values cq ring | awk '{print $NF}')" 524288
check_equal "$(values cq vector)" '0 1'
check_equal "$(values srq size) $(values totals srq_posted)" '4095 256'
check test "$(values 'rtr .* type=RC' min_rnr_timer)" -le 7
for point in ibv_alloc_td ibv_alloc_parent_domain; do
    trace STRICT_FAIL=$point traffic
    check_equal "$(values 'qp .* type=RC' td)" 0
done

echo "other providers get what they can give"
for profile in bnxt_re irdma; do
    trace STRICT_PROFILE=$profile traffic
    check test "$(values 'qp .* type=RC' inline)" -ge 96
done

echo "sequence numbers do not follow from queue pair numbers"
trace VERBATIM_IB_CONNECT=ud VERBATIM_IB_PATHS=4 traffic
offsets=$(sed -nE 's/^event=rts .* type=RC qpn=([0-9]+) .* sq_psn=([0-9]+).*/\2 \1/p' trace/rank0 |
    awk '{print ($1 - $2 + 2^25) % 2^24}' | sort -u | wc -l)
check test "$offsets" -ge 4

echo "one traffic class for every queue pair and datagram"
for method in ud rdmacm; do
    trace STRICT_DEVICES=2 STRICT_ROCE_TOS=8 VERBATIM_IB_CONNECT=$method traffic
    check_equal "$(values "$routes" tclass)" 106
done
write "$STRICT_FABRIC/strict0/tc/1/traffic_class" 'Global tclass=162'
trace VERBATIM_IB_CONNECT=ud traffic
check_equal "$(values "$routes" tclass)" 162
trace VERBATIM_IB_TRAFFIC_CLASS=0 traffic
check_equal "$(values "$routes" tclass)" 0
trace STRICT_PROFILE=lid traffic
check_equal "$(values "$routes" tclass)" 0

echo "paths by speed, by the slower end, and by the links of a bond; beside those for packets and atomics"
trace STRICT_SPEED=HDR traffic
check_equal "$(queue_pairs)" 2
trace STRICT_SPEED=NDR traffic
check_equal "$(queue_pairs)" 4
trace STRICT_SPEED=NDR,HDR@1 traffic
check_equal "$(queue_pairs)" 2
trace STRICT_SPEED=NDR STRICT_DEVICES=2 traffic
check_equal "$(queue_pairs)" 6
for index in {0..15}; do
    write "$STRICT_FABRIC/strict0/ports/1/gid_attrs/ndevs/$index" bond0.7
done
mkdir -p class/infiniband && ln -s "$PWD/class/infiniband" "$STRICT_FABRIC/strict0/subsystem"
write class/net/bond0.7/lower_bond0/bonding/ad_num_ports 3
trace traffic
check_equal "$(queue_pairs)" 5

echo "the ranks of a host share equal ports; a first rail only on what is surely one fabric"
rails() {
    sed -nE 's/^event=cq .* device=([^ ]+) entries=8191.*/\1/p' trace/rank{0,1} | xargs
}
trace STRICT_DEVICES=4 traffic
check_equal "$(rails)" 'strict0 strict1 strict0 strict2'
trace STRICT_DEVICES=2 STRICT_PROFILE=lid traffic
check_equal "$(rails)" 'strict0 strict1 strict0 strict1'
trace STRICT_DEVICES=2 STRICT_PROFILE=lid STRICT_PREFIX=1 traffic
check_equal "$(rails)" 'strict0 strict1 strict1 strict0'

echo "adapters that cannot be used are named"
check_fails mpirun -n 2 env STRICT_POSE=efa traffic
check_output "efa_0:1: it is Amazon's EFA"
check_no_output iWARP
check_fails mpirun -n 2 env STRICT_POSE=iwarp traffic
check_output 'it is iWARP'
