#!/bin/bash
# A stray datagram reaches the queue pair that the trace names, if it has the Q_Key, and one that is
# too long breaks it.
#
# uses: stray.c listener.c
# run: on=ib device=mlx5,lid
. "$TEST_ROOT/test/support/check.sh"

# hears LENGTH OUTCOME
hears() {
    STRICT_TRACE=trace$1 listener >"heard$1" &
    wait_until 20 grep -q listens "heard$1"
    read -ra target < <(grep "^event=rts .* $(grep -o 'qpn=.*' "heard$1") " "trace$1/rank0")
    check_ok stray "${target[@]}" length=7 qkey=99
    check_ok stray "${target[@]}" length="$1"
    check wait $!
    check_equal "$(tail -n 1 "heard$1")" "$2"
}

hears 100 "received 100"
hears 101 broken
