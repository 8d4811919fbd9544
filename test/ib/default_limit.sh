#!/bin/bash
# The kernel's default locked-memory limit holds the drivers' rings too, and leaves room for as many
# peers as the manual says.
#
# uses: stress/cycles.c bounds.c
# run: on=rails device=mlx5,irdma,subnets memlock=8M
. "$TEST_ROOT/test/support/check.sh"

check_ok mpirun -n 3 cycles 1 300000
check_output 'all is right'

if [ "$TEST_DEVICE" = mlx5 ]; then
    check_ok mpirun -n 3 env STRICT_DEVICES=1 STRICT_TRACE="$PWD" bounds
    check grep -q '^event=srq .* size=256 ' rank0 # It cannot grow into their room.
    pinned=$(sed -nE 's/^event=totals .* pinned=([0-9]+).*/\1/p' rank0)
    ring=$(sed -nE 's/^event=qp .* type=RC .* ring=([0-9]+).*/\1/p' rank0 | head -1)
    peers=$((2 + (8 * 1024 * 1024 - pinned) / ring))
    echo "$peers peers fit"
    check test $peers -ge 260
fi
