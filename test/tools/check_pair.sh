#!/bin/bash
# verbatim-info --check passes the link between two real hosts, and fails it once it is capped.
#
# run: on=pair limit=200 datagrams=no
. "$TEST_ROOT/test/support/check.sh"
check_fabric=(mpirun --host 'node1,node2' verbatim-info --check)

check_ok "${check_fabric[@]}"
check_output ': PASS$' '^2 hosts, 1 link tested: 0 slow, 0 dead' \
    '^ +Verbatim +[0-9.]+ +[0-9.]+$' '^ +bare verbs, rxe0:1 - rxe0:1( +[0-9.]+){3} ' \
    '^  '{eager,rendezvous,scatter-gather,put,get,atomics,registration-cache}' +verified on 1 link'

guest-link impair rate 2mbit
check_status 1 "${check_fabric[@]}"
check_output ': FAIL$' '^SLOW node1 .* - node2 .*bare verbs move 0\.[0-2]. MB/s' '1 slow, 0 dead'
is_full || exit 0

guest-link impair rate 100kbit
check_status 1 "${check_fabric[@]}"
check_output '^SLOW node1 ' 'eager +untried'

guest-link impair delay 30ms
check_status 1 "${check_fabric[@]}" --max-latency 20000
check_output '^SLOW node1 .* - node2 .*above --max-latency'

guest-link impair loss 100%
check_status 1 "${check_fabric[@]}"
check_output '^DEAD node1 .* - node2 ' '0 slow, 1 dead'
