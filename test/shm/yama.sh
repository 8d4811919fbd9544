#!/bin/bash
# Under Yama's scope 1, ranks may attach to each other even if each has a wrapper for a parent.
#
# uses: attaching.c
# run: on=ib device=real sanitize=no split=no datagrams=no
. "$TEST_ROOT/test/support/check.sh"

scope=/proc/sys/kernel/yama/ptrace_scope
[ -e $scope ] || skip "this kernel lacks Yama"
if [ -n "${GUEST_ACCELERATOR-}" ]; then
    # shellcheck disable=SC2064
    trap "echo $(<$scope) >$scope" EXIT
    echo 1 >$scope
fi
[ "$(<$scope)" = 1 ] || skip "Yama's scope is not 1"

# Root could attach to anything.
unprivileged=()
[ "$(id -u)" != 0 ] || unprivileged=(setpriv --bounding-set -sys_ptrace)
export VERBATIM_TRANSPORT=shm VERBATIM_P2P_SHM_COPY=cma
check_ok "${unprivileged[@]}" mpirun -n 2 sh -c 'attaching; true'
check_output attached
check_no_output copied
