#!/bin/bash
# verbatim-info describes the host and the build, and the manual's tables are its own.
#
# run: on=host
# run: on=mixed
. "$TEST_ROOT/test/support/check.sh"

if [ "$TEST_PLACE" = mixed ]; then
    check_ok verbatim-info
    check_output ':1: active' 'chosen: ' memlock
    exit
fi

check_ok env VERBATIM_TRANSPORT=shm VERBATIM_TRANSPROT=ib verbatim-info
check_output '^Verbatim [0-9]' 'between hosts: none' '^  lo: 127.0.0.1.8, only' 'PMI-2: yes' 'PMIx: (yes|no: .*srun)' \
    'VERBATIM_TRANSPORT=shm .*in place of "auto"' 'Did you mean VERBATIM_TRANSPORT'
check_output '^  compiler: .*[0-9]' '^  rdma-core: built with [0-9.]+, running with [0-9.]+ \(/' \
    "^  prefix: $(realpath "$TEST_BUILD")" '^  configure flags: .' '^  (Fortran|MPICH ABI): (yes|no)$'

unset "${!UCX_@}"
check_advice() { # UCX'S OURS
    check_ok env "UCX_$1" verbatim-info
    check_output "^  UCX_.*: $2"
}
check_ok env UCX_NET_DEVICES=mlx5_0:1,eth0,mlx5_2:1 UCX_IB_GID_INDEX=3 UCX_RC_MLX5_SL=2 \
    UCX_IB_TRAFFIC_CLASS=96 UCX_IB_PKEY=0x12 UCX_IB_PATH_MTU=2048 UCX_MAX_RNDV_RAILS=1 \
    UCX_RNDV_THRESH=4kb UCX_RCACHE_ENABLE=n UCX_TLS=self,sm verbatim-info
check_output ': set VERBATIM_'{IB_DEVICES=mlx5_0:1\,mlx5_2:1,IB_GID_INDEX=3,IB_SERVICE_LEVEL=2}'$' \
    ': set VERBATIM_'{IB_TRAFFIC_CLASS=96,IB_PKEY=0x12,IB_MTU=2048,IB_RAILS=1}'$' \
    ': set VERBATIM_'{P2P_IB_EAGER_LIMIT=4kb,IB_CACHE_SIZE=0,TRANSPORT=shm}'$' \
    '^  VERBATIM_IB_SERVICE_LEVEL=0  \(default'
check_advice IB_NUM_PATHS=2 'set VERBATIM_IB_PATHS=2'
check_advice IB_PCI_RELAXED_ORDERING=no 'set VERBATIM_IB_RELAXED_ORDERING=never'
check_advice TLS=rc_x,cuda_copy,self 'set VERBATIM_TRANSPORT=ib'
check_advice TLS=tcp,sm 'set VERBATIM_TRANSPORT=shm,tcp'
check_advice TLS=^tcp 'no value of ours says the same. See VERBATIM_TRANSPORT'
check_advice NET_DEVICES=eth0,eth1 'set VERBATIM_TCP_INTERFACES=eth0,eth1'
check_advice NET_DEVICES=^mlx5_1:1 'no value .*VERBATIM_IB_DEVICES'
check_advice RNDV_THRESH=1m 'no value .*EAGER_LIMIT \(a size from 64 to'
check_ok env UCX_IB_SL=2 VERBATIM_IB_SERVICE_LEVEL=0 UCX_NET_DEVICES=all UCX_IB_PKEY=auto verbatim-info
check_no_output "UCX's variables|^  UCX_"

check_status 1 env VERBATIM_TRANSPORT=udp verbatim-info
check_output 'Problem: VERBATIM_TRANSPORT is "udp", but must be'
check_status 2 verbatim-info --max-latency soon
check_output 'microseconds, not "soon"'
check_status 2 verbatim-info --json
check_output 'goes with --check'

verbatim-info --manual | diff "$TEST_ROOT/docs/settings.md" - ||
    fail "the page is stale: run 'build/bin/verbatim-info --manual >docs/settings.md'"
