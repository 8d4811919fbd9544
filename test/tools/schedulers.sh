#!/bin/bash
# mpirun takes hosts and slots from each scheduler and starts agents by its starter, here a stand-in.
#
# uses: scenario.c
# run: on=tcp hosts=3
# shellcheck disable=SC2016,SC2030,SC2031
. "$TEST_ROOT/test/tools/support/jobs.sh"
. "$TEST_ROOT/test/tools/support/fake_schedulers.sh"
unset PBS_NODEFILE
export CUDA_VISIBLE_DEVICES=of-node1

# check_placed HOSTS OPTION...: by the numbers of the ranks' hosts.
check_placed() {
    : >starts
    check_ok mpirun "${@:2}" sh -c 'echo "$PMI_RANK $(hostname) ${STARTER-no} starter, GPUs ${CUDA_VISIBLE_DEVICES-none} ${PBS_NODENUM-}"'
    check_equal "$(sort -n <<<"$output" | sed -n 's/^[0-9]* node\(.\) .*/\1/p' | paste -sd '')" "$1"
}

# check_scheduler NAME PROGRAM: in a job with a slot on node1, two on node2 and one on node3.
check_scheduler() {
    check_placed 1223
    check_output "^1 node2 $1 starter, GPUs of-node2" "^3 node3 $1 starter, GPUs of-node3" '^0 .* GPUs of-node1'
    check_placed 1223 --launcher ssh
    check_no_output "$1 starter"
    check_placed 3 --launcher "$1" --host node3 -x CUDA_VISIBLE_DEVICES
    check_output "^0 node3 $1 starter, GPUs of-node1"

    VERBATIM_LAUNCH_FANOUT=1 check_ok "it's \$here/mpirun" scenario ring
    check_output '^rank '{0..3}' of 4'
    check_no_output 'ssh|could not start'
    check_equal "$(echo text | mpirun --host node2 cat)" text

    # Only the default gives way to ssh.
    [ "$1" != flux ] || return 0
    touch refuse
    check_placed 1223
    check_equal "$(grep -c "$2 did not start an agent on node[23], so mpirun tries ssh" <<<"$output")" 1
    check_status 1 mpirun --launcher "$2" --host node2 true
    check_one_line "no agent came up there. Check that \"$2 .* --version\" works in this job"
    rm refuse
}
mkdir "it's \$here"
cp "$TEST_BUILD/bin/mpirun" "it's \$here"

mkdir aux
printf '%s\n' node1 node2 node3 node2 >aux/7.server
echo 0123456789ABCDEF >cookie
for program in pbs_tmrsh pbsdsh; do (
    export PBS_NODEFILE=$PWD/aux/7.server PBS_JOBID=7.server PBS_JOBCOOKIE=0123456789ABCDEF PBS_NODENUM=0
    command -v $program >/dev/null || check_placed 1223 # By ssh.
    PATH=$PWD/$program:$PATH
    check_scheduler pbs $program
    VERBATIM_LAUNCH_FANOUT=1 check_placed 1223
    check_output '^3 node3 .* 2$'
    check_equal "$(grep -c ^node1: starts)" 2
    check_fails grep -f cookie starts

    PBS_JOBCOOKIE=another check_status 1 mpirun --launcher pbs --host node2 true
    check_output 'node2 was not answered by its mpirun'
    check_status 1 mpirun --launcher pbs --host 192.0.2.2 true
    check_output "$program knows no such host in this job"

    # The starter would take the first line of this file for the job's first host.
    echo node3 >own_nodes
    PBS_NODEFILE=$PWD/own_nodes check_placed 3
    check test ! -s starts
) done

(
    export LSB_MCPU_HOSTS='node1 1 node2 2 node3 1 ' LSF_BINDIR=$PWD/blaunch
    check_scheduler lsf blaunch
    printf '%s\n' node3 node3 >lsf_hosts
    LSB_DJOB_HOSTFILE=lsf_hosts check_placed 33
    LSB_DJOB_HOSTFILE=absent check_placed 1223
    LSB_MCPU_HOSTS='node1 1 node2' check_status 1 mpirun true
    check_one_line 'LSB_MCPU_HOSTS: no number of slots follows "node2"'
)

(
    export PE_HOSTFILE=$PWD/pe_hostfile
    PATH=$PWD/qrsh:$PATH
    printf '%s UNDEFINED\n' 'node1 1 a.q@node1' 'node2 1 a.q@node2' 'node3 1 a.q@node3' 'node2 1 b.q@node2' >pe_hostfile
    check_scheduler sge qrsh

    # The script's own host, by another name, needs no task.
    echo 'alias 2 a.q@alias 0,0:0,1' >pe_hostfile
    SGE_JOB_SPOOL_DIR=$PWD check_placed 11
    check test ! -s starts
    echo 'node1 many a.q@node1' >pe_hostfile
    check_status 1 mpirun true
    check_one_line 'pe_hostfile, line 1: "many" is not a number of slots'
)

(
    touch socket
    export FLUX_URI=local://$PWD/socket RESOURCES='rank[0-1,3]/core4 rank2/core0,gpu[0-1]'
    export SLURM_JOB_ID=1 SLURM_JOB_NODELIST=node3
    if ! command -v flux >/dev/null; then
        check_status 1 mpirun true
        check_output 'FLUX_URI is set, but "flux .*" gives no answer'
    fi
    PATH=$PWD/flux:$PATH
    check_scheduler flux flux
    RESOURCES='rank3/core[0-1,5]' check_placed 333
    RESOURCES='rank4/core0' check_status 1 mpirun true
    check_one_line 'Flux.s "rank4/core0" is not understood'

    # A job of the instance, the system's instance, and one that has ended.
    FLUX_JOB_ID=f1 check_placed 11 -n 2
    OWNER=4711 check_placed 11 -n 2
    rm socket
    check_placed 33 -n 2 --launcher ssh
)

# Slurm's count of tasks, and in a step that lacks some nodes the job's processors or request.
export SLURM_JOB_NODELIST='node[1-2]' SLURM_JOB_CPUS_PER_NODE='3(x2)' SLURM_STEP_NUM_TASKS=4
SLURM_TASKS_PER_NODE='2(x2)' check_placed 1122
SLURM_TASKS_PER_NODE=4 check_placed 111222
SLURM_TASKS_PER_NODE=4 SLURM_NTASKS_PER_NODE=2 check_placed 1122
