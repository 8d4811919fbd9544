#!/bin/bash
# Under srun, a job that is cancelled or reaches its time limit gives its statistics and its trace.
#
# uses: endless.c
# run: on=host limit=300 only=full
. "$TEST_ROOT/test/support/check.sh"
. "$TEST_ROOT/test/boot/support/slurm_cluster.sh"
. "$TEST_ROOT/test/mpit/support/endless.sh"

sed -i 's/^KillWait=.*/KillWait=30/' slurm.conf
scontrol reconfigure
export VERBATIM_TRANSPORT=shm,tcp VERBATIM_TCP_INTERFACES=lo

# submit OPTION...: srun's own output would stop at its signal, so the job is a batch job.
submit() {
    begin 5 sbatch -Q --wait -N 2 -n 5 -o batch.out "$@"
}

check_batch() {
    conclude any
    output+=$'\n'$(<batch.out)
    check_five_roles
}

for interface in pmi2 pmix; do
    submit --wrap "srun --mpi=$interface --kill-on-bad-exit endless rwmsf"
    scancel --me
    check_batch
    begin 5 srun --mpi=$interface -N 2 -n 5 endless rwmsf
    scancel --me
    conclude any
    check_five_roles
done

submit --time 1 --wrap "srun --mpi=pmi2 endless rwmsf"
check_batch
check_output 'DUE TO TIME LIMIT'

submit --wrap "mpirun endless rwmsf"
scancel --me
check_batch
