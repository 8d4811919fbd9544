# shellcheck shell=bash
# Starts a Slurm of two nodes, n1 and n2, in the current folder until exit. They meet on loopback.

PATH=$PATH:/usr/sbin
for command in munged slurmctld slurmd srun; do
    need_command $command
done

daemons=()
stop_cluster() {
    [ $? = 0 ] || grep -i error daemons.log | tail -20 >&2 || true
    kill "${daemons[@]}" 2>/dev/null || true
    wait
}
trap stop_cluster EXIT

start_daemon() {
    "$@" >>daemons.log 2>&1 &
    daemons+=($!)
}

are_nodes_idle() {
    [ "$(sinfo -h -t idle -o %D 2>/dev/null)" = 2 ]
}

read -r -a ports < <(python3 -c '
import socket
held = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
print(*(each.getsockname()[1] for each in held))')

mkdir state {spool,tmp}-{n1,n2}
export SLURM_CONF=$PWD/slurm.conf
cat >slurm.conf <<EOF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=${ports[0]}
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$PWD/munge.socket
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool-%n
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd-%n.pid
TmpFS=$PWD/tmp-%n
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=1
GresTypes=gpu
LaunchParameters=use_interactive_step
InteractiveStepOptions="--interactive --preserve-env sh $PWD/interactive.sh"
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=${ports[1]} CPUs=4 Gres=gpu:fake:2
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=${ports[2]} CPUs=4 Gres=gpu:fake:2
PartitionName=all Nodes=n1,n2 Default=YES State=UP
EOF
# Any device can stand for a GPU.
cat >gres.conf <<EOF
Name=gpu Type=fake File=/dev/zero
Name=gpu Type=fake File=/dev/full
EOF
# No cgroup is used, but slurmd loads a plugin, and the one for version 2 wants systemd and root.
echo CgroupPlugin=cgroup/v1 >cgroup.conf

(umask 077 && head -c 128 /dev/urandom >munge.key)
start_daemon munged --foreground --force --socket="$PWD/munge.socket" --key-file="$PWD/munge.key" \
    --pid-file="$PWD/munged.pid" --seed-file="$PWD/munge.seed"
wait_until 30 test -S munge.socket
start_daemon slurmctld -D -i
start_daemon slurmd -D -N n1
start_daemon slurmd -D -N n2
wait_until 60 are_nodes_idle
