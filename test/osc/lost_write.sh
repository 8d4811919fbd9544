#!/bin/bash
# When an origin's link fails under a put, the target's epoch ends in an error too, and never in
# success over a half-written window.
#
# uses: epochs.c
# run: on=ib device=mlx5 VERBATIM_IB_TIMEOUT=1s limit=300 datagrams=no
. "$TEST_ROOT/test/support/check.sh"

for sync in fence pscw; do
    for pass in $(seq 43 "$(quick_or_full 45 63)"); do
        check_status 42 env STRICT_FAIL="send_completion:$pass@0" mpirun -n 4 epochs "$sync"
    done
done
