#!/bin/bash
# The kernel's default locked-memory limit holds the drivers' rings too, and leaves room for as many
# peers as the manual says.
#
# uses: stress/cycles.c bounds.c
# run: on=rails device=mlx5,irdma,subnets memlock=8M datagrams=no
. "$TEST_ROOT/test/support/check.sh"

check_ok mpirun -n 3 cycles 1 300000
check_output 'all is right'

pinned_with_peers() {
    rm -f rank0
    check_ok mpirun -n $(($1 + 1)) env STRICT_DEVICES=1 STRICT_TRACE="$PWD" bounds
    pinned[$1]=$(sed -nE 's/^event=totals .* pinned=([0-9]+).*/\1/p' rank0)
}

case $TEST_DEVICE in
mlx5) promised=184 ;;
irdma) promised=25 ;;
*) exit 0 ;;
esac
pinned_with_peers 2
pinned_with_peers 3
# A shared receive queue cannot grow into their room.
[ "$TEST_DEVICE" = irdma ] || check grep -q '^event=srq .* size=256 ' rank0
peers=$((2 + (8 * 1024 * 1024 - pinned[2]) / (pinned[3] - pinned[2])))
echo "$peers peers fit"
check test $peers -ge $promised
