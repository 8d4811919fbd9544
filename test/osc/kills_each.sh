#!/bin/bash
# kills.c for each kind of synchronisation by itself, so that ranks die within every one.
#
# uses: kills.c
# run: ranks=8 on=shm
# run: ranks=4 on=ib device=mlx5 VERBATIM_IB_TIMEOUT=4s
# run: ranks=6 on=ib,mixed device=strict only=full limit=300
# run: ranks=6 on=tcp only=full limit=300
. "$TEST_ROOT/test/support/check.sh"

for epoch in 0 1 2 3 4 5; do
    check_ok mpirun --with-ft -n "$TEST_RANKS" kills "$epoch"
done
