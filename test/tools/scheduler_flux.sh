#!/bin/bash
# mpirun in the instances of a real Flux.
#
# uses: scenario.c
# run: on=tcp hosts=3 only=full sanitize=no limit=180
# shellcheck disable=SC2016
. "$TEST_ROOT/test/tools/support/jobs.sh"
need_command flux
need_command mpiexec.hydra

# Each broker has other GPUs, and node2's has one processor.
if [ $# = 0 ]; then
    cat >broker <<'END'
#!/bin/sh
export CUDA_VISIBLE_DEVICES=of-$(hostname)
[ "$(hostname)" != node2 ] || exec hwloc-bind core:0 -- "$@"
exec "$@"
END
    chmod +x broker
    exec mpiexec.hydra -hosts node1,node2,node3 -ppn 1 ./broker flux start bash "$0" inside
fi

cores=$(hwloc-calc --number-of core "$(hwloc-bind --get)")
where=(sh -c 'echo "$(hostname) by $(ps -o comm= $(ps -o ppid= $PPID)), GPUs $CUDA_VISIBLE_DEVICES, $(nproc) processors"')
check_counts() {
    check_equal "$(cut -d' ' -f1 <<<"$output" | sort | uniq -c | xargs)" "$1"
}

SLURM_JOB_ID=1 SLURM_JOB_NODELIST=outer check_job 0 mpirun --bind-to none "${where[@]}"
check_counts "$cores node1 1 node2 $cores node3"
check_output '^node2 by flux.*, GPUs of-node2,' "^node3 by flux.*, GPUs of-node3, $(nproc) processors$"

VERBATIM_LAUNCH_FANOUT=1 check_job 0 mpirun -ppn 2 scenario ring
check_output '^rank '{0..5}' of 6, .* 2 on its host'
check_no_output 'ssh|could not start'

# The innermost instance counts, and a job of one has only its own host.
check_ok flux alloc -N 2 -n 2 --requires=host:node2,node3 mpirun hostname
check_counts '1 node2 1 node3'
check_ok flux run -n 1 --requires=host:node3 mpirun -n 2 hostname
check_counts '2 node3'

start_idle_job mpirun scenario idle
kill -KILL "$job"
finish_job 137
