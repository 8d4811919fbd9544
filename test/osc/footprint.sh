#!/bin/bash
# footprint.c on pretend hosts of 8 ranks. Without a place they are joined by TCP.
#
# uses: footprint.c
# run: ranks=32 sanitize=no VERBATIM_OSC_SMALL_WINDOW_RANKS=16
# run: ranks=128,1024 sanitize=no only=full limit=1800
# run: ranks=128 sanitize=no args=--with-ft only=full limit=300
# run: ranks=128 on=mixed device=mlx5 sanitize=no only=full limit=300
. "$TEST_ROOT/test/support/check.sh"

[[ $TEST_PLACE == mixed ]] || export VERBATIM_TRANSPORT=shm,tcp
export VERBATIM_PRETEND_HOSTS=$((TEST_RANKS / 8))
export GLIBC_TUNABLES=glibc.malloc.tcache_count=0 # What it caches counts as in use.
mpirun -n "$TEST_RANKS" "$@" footprint
