#!/bin/bash
# Never a silent slow path: TCP without a word only where no host has an RDMA device, with one where
# some have or the device is not supported, and not at all where it cannot be used.
#
# uses: examples/hello.c choice_meeting.c
# run: on=mixed device=mlx5
. "$TEST_ROOT/test/support/check.sh"

export STRICT_DELAYS=never VERBATIM_PRETEND_HOSTS=4 SYSFS_PATH=$PWD/sys
mkdir sys
way_round='VERBATIM_TRANSPORT=tcp, or shm,tcp'

count() {
    grep -c "$1" <<<"$output" || true
}

# runs TRANSPORTS WORDS [VARIABLE=VALUE...]: by those transports, and with so many warnings.
runs() {
    check_ok env "${@:3}" mpirun --stats -n 4 hello
    check_output 'add up to 6'
    check_equal "$(sed -nE 's/^  (ib|tcp) +eager .*/\1/p' <<<"$output" | xargs)" "$1"
    check_equal "$(count '^verbatim:')" "$2"
}

# stops CAUSE [VARIABLE=VALUE...]
stops() {
    check_fails env "${@:2}" mpirun -n 4 hello
    check_output "$1.*$way_round"
}

# write FILE LINE
write() {
    mkdir -p "$(dirname "$1")" && echo "$2" >"$1"
}

echo "all, none or some have a device"
runs ib 0
check_no_output tcp
runs tcp 0 STRICT_DEVICES=0
check_output 'The counters show no known trouble|more ranks than processors'
runs 'ib tcp' 1 STRICT_DEVICES=1,0@2
check_output 'rank 2 .*no RDMA device, though .* has one.* by TCP, which is slower'
runs tcp 1 STRICT_DEVICES=1,0@1,0@3
runs tcp 1 STRICT_DEVICES=0,1@3
runs tcp 0 VERBATIM_TRANSPORT=shm,tcp STRICT_PORTS_DOWN=0
check_ok mpirun --stats -n 3 hello : -n 1 env VERBATIM_TRANSPORT=shm,tcp hello
check_output '^  ib +eager' '^  tcp +eager'
check_no_output '^verbatim:'

echo "a device that is not supported"
runs tcp 1 STRICT_POSE=efa
check_output "efa_0 is Amazon's EFA, which is not supported.* by TCP"
runs 'ib tcp' 1 STRICT_POSE=iwarp@2,iwarp@3
check_output 'cxgb4_0 is iWARP'
runs ib 0 STRICT_DEVICES=2 STRICT_POSE=0:efa
runs tcp 0 STRICT_POSE=efa VERBATIM_TRANSPORT=shm,tcp
write sys/class/infiniband/usnic_0/node_type '6: usNIC UDP'
runs tcp 1 STRICT_DEVICES=0
check_output 'usnic_0 is an adapter without reliable connections'

echo "a device that cannot be used"
stops 'strict0:1: its link is down' STRICT_PORTS_DOWN=0@2
stops 'strict1:1: its link is down' STRICT_DEVICES=2 STRICT_POSE=0:efa STRICT_PORTS_DOWN=1
stops 'permissions of /dev/infiniband' STRICT_FAIL=ibv_open_device:1+
stops 'cannot .* on strict0' STRICT_MEMLOCK=65536
stops 'no RDMA device' STRICT_DEVICES=0 SYSFS_PATH=/nowhere VERBATIM_IB_DEVICES=mlx5_0
stops 'no RDMA device' STRICT_DEVICES=0 SYSFS_PATH=/nowhere VERBATIM_TRANSPORT=ib
stops 'connecting from .* timed out' STRICT_FAIL=datagram:1+ VERBATIM_IB_{CONNECT=ud,TIMEOUT=1s}
write sys/class/infiniband/mlx5_0/node_type '1: CA'
stops 'mlx5_0, but libibverbs does not find it.*ib_uverbs.*container' STRICT_DEVICES=0
check_ok env STRICT_DEVICES=0 VERBATIM_PRETEND_HOSTS=1 mpirun -n 2 hello
rm -r sys/class
write sys/bus/pci/devices/0000:01:00.0/class 0x020000
write sys/bus/pci/devices/0000:3b:00.0/class 0x020700
stops 'InfiniBand adapter at PCI address 0000:3b:00.0' STRICT_DEVICES=0
ln -s ../../drivers/vfio-pci sys/bus/pci/devices/0000:3b:00.0/driver
runs tcp 0 STRICT_DEVICES=0

echo "verbs need no TCP, and VERBATIM_TRANSPORT=ib takes none"
runs ib 0 VERBATIM_TCP_INTERFACES=absent0
check_fails mpirun -n 1 env VERBATIM_TRANSPORT=ib hello : -n 1 env STRICT_DEVICES=0 hello
check_output 'has not opened verbs'

echo "jobs that meet"
# meet SERVER'S CLIENT'S EXPECTED WORDS
meet() {
    rm -f port && mkfifo port
    env "$1" mpirun -n 2 choice_meeting accept port >accepted 2>&1 &
    run env "$2" mpirun -n 2 choice_meeting connect port
    wait $! || status=$?
    output+=$'\n'$(cat accepted)
    check_equal "$status" 0
    check_equal "$(count ": $3") $(count '^verbatim:')" "4 $4"
}
meet STRICT_DEVICES=4 STRICT_DEVICES=1 'ib 1, tcp 0' 0
meet STRICT_DEVICES=0 STRICT_DEVICES=0 'ib 0, tcp 1' 0
meet STRICT_DEVICES=4 STRICT_DEVICES=0 'ib 0, tcp 1' 1
meet STRICT_DEVICES=0 STRICT_DEVICES=1 'ib 0, tcp 1' 1
STRICT_PROFILE=subnets meet STRICT_DEVICES=4 STRICT_DEVICES=0 'ib 0, tcp 1' 1

echo "verbatim-info says which, and why"
check_ok verbatim-info
check_output '^  between hosts: verbs' '^TCP'
check_ok env STRICT_DEVICES=0 verbatim-info
check_output '^  between hosts: TCP, since this host has no RDMA device'
check_no_output '[Pp]roblem'
check_ok env STRICT_POSE=efa verbatim-info
check_output "^  between hosts: TCP, since efa_0 is Amazon's EFA"
check_ok env STRICT_PORTS_DOWN=0 verbatim-info
check_output "^  between hosts: problem: .*$way_round" 'link is down'
check_ok env VERBATIM_TRANSPORT=shm,tcp verbatim-info
check_output '^  within a host: shared memory' '^  between hosts: TCP, since VERBATIM_TRANSPORT is'
