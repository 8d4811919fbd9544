#!/bin/bash
# verbatim-info --tune prints a file that says what was measured, loads as it is, and takes effect.
#
# uses: examples/hello.c
# run: ranks=2 on=shm,ib
# run: ranks=4 on=mixed device=strict
. "$TEST_ROOT/test/support/check.sh"

echo 'COLL_BCAST=binomial:1-' >earlier.conf
VERBATIM_DEFAULTS=earlier.conf VERBATIM_COLL_RADIX=3 mpirun -n "$TEST_RANKS" \
    verbatim-info --tune --seconds "$(quick_or_full 1.5 30)" >tuned.conf
check_ok cat tuned.conf
check_output "^#   on $TEST_RANKS ranks and [12] host" '^#   with VERBATIM_COLL_RADIX=3$' \
    '^# VERBATIM_COLL_ALLREDUCE, at [0-9]+ of [12]0 sizes' '^# VERBATIM_COLL_REDUCE_SCATTER, '
check_no_output 'with VERBATIM_COLL_BCAST'
if [ "$TEST_PLACE" = shm ]; then
    check_output 'SHM_EAGER_LIMIT, between ranks 0 and 1' 'ZERO_COPY_BLOCK: not measured'
else
    check_output '^#   over .*:1, ' "IB_EAGER_LIMIT, between ranks 0 and $((TEST_RANKS / 2))" \
        'ZERO_COPY_BLOCK, between' 'REGISTER_UNCACHED, between'
fi
! is_full || check_no_output 'at 0 of'

# Which lines there are depends on the timings; tuning.c has known ones.
export VERBATIM_DEFAULTS=tuned.conf
check_ok mpirun -n "$TEST_RANKS" hello
check_no_output verbatim:
check_ok verbatim-info
check_equal "$(sed -n 's/^  \(.*\)  (tuned.conf:.*/\1/p' <<<"$output" | sort)" \
    "$(sed '/^#/d; /^$/d' tuned.conf | sort)"

if [ "$TEST_PLACE" = shm ]; then
    check_status 2 verbatim-info --tune
    check_output 'needs two ranks'
    check_status 2 verbatim-info --tune --seconds 0
    check_status 2 verbatim-info --seconds 5
    check_ok mpirun -n 3 verbatim-info --tune --seconds 1e-9
    check_output 'until its time ran out' 'ALLREDUCE, at 0 of'
    check_no_output '^[^#]'
    check_ok env VERBATIM_PRETEND_HOSTS=2 VERBATIM_TRANSPORT=shm,tcp mpirun -n 2 \
        verbatim-info --tune --seconds 0.3
    check_output '^#   over TCP' 'TCP_EAGER_LIMIT, between ranks 0 and 1' \
        'IB_EAGER_LIMIT: not measured'
fi
