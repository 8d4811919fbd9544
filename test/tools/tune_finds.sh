#!/bin/bash
# Where the rendezvous protocol is made to seem slow, verbatim-info --tune raises the eager limit,
# and it stops when the clock says that its time is over.
#
# uses: costly_cma.c
# run: on=shm sanitize=no
. "$TEST_ROOT/test/support/check.sh"

[ "$(cat /proc/sys/kernel/yama/ptrace_scope 2>/dev/null || echo 0)" -lt 2 ] || skip "Yama forbids CMA"
VERBATIM_P2P_SHM_COPY=cma mpirun -n 2 -x LD_PRELOAD="$TEST_BUILD/test/tools/costly_cma.so" \
    verbatim-info --tune --seconds 3000 >tuned.conf
check_ok cat tuned.conf
check_output '^VERBATIM_P2P_SHM_EAGER_LIMIT=32K$' 'ALLREDUCE, at 7 of 10 sizes' 'BCAST, at 0 of'
check_ok env VERBATIM_DEFAULTS=tuned.conf verbatim-info
check_output '^  VERBATIM_P2P_SHM_EAGER_LIMIT=32K  \(tuned.conf:'
