#!/bin/bash
# Jobs across the two nodes of a real Slurm: by srun with each interface, and by mpirun within an
# allocation. Shared memory joins a node's ranks, and verbs the nodes.
#
# uses: tools/scenario.c tools/parent.c tools/checkpoint.c late_exit.c neighbours.c oversubscribed.c subset.c
# uses: checker/wrong_order.c
# run: on=ib device=mlx5 limit=180
. "$TEST_ROOT/test/support/check.sh"
. "$TEST_ROOT/test/boot/support/slurm_cluster.sh"
. "$TEST_ROOT/test/boot/support/late_exit.sh"
. "$TEST_ROOT/test/boot/support/placement.sh"
. "$TEST_ROOT/test/boot/support/oversubscription.sh"
. "$TEST_ROOT/test/boot/support/subset.sh"
unset VERBATIM_TRANSPORT

for interface in pmi2 pmix; do
    check_ok srun --mpi=$interface -N 2 --ntasks-per-node 2 -m cyclic scenario ring
    check_output '^rank '{0..3}' of 4, program 0, 2 on its host$'
    check_late_exit srun --mpi=$interface --kill-on-bad-exit -N 2
    VERBATIM_CHECK=1 check_status 1 srun --mpi=$interface -N 2 wrong_order wrong small_sends_first
    check_output '^verbatim check: error: deadlock unless sends are buffered$' '^finished$'
    WITH_THREADS=1 VERBATIM_CHECK=1 check_fails srun --mpi=$interface -N 2 wrong_order wrong threads
    check_output '^verbatim check: error: deadlock$' 'rank 1: MPI_Recv \(receive_from at '
    if is_full; then
        VERBATIM_CHECK=1 check_ok srun --mpi=$interface -N 2 -n 3 --overcommit wrong_order right
        check_ok srun --mpi=$interface -N 2 parent during scenario ring
        check_output '^rank 0 of 1,'
        check_late_exit srun --mpi=$interface --kill-on-bad-exit -N 1 --overcommit
        check_fails srun --mpi=$interface -N 2 -n 2 scenario abort 7
        check_output '^verbatim: rank 1 on .*: ends the job in:$' '^    main '
        check_fails srun --mpi=$interface --kill-on-bad-exit -N 2 -n 2 scenario raise 11
        check_output '^verbatim: rank 1 on .*: got signal 11 .* in:$' '^    main '
        check_fails srun --mpi=$interface -N 1 -n 2 scenario raise 9
        check_fails srun --mpi=$interface -N 2 -n 2 scenario exit 0
        check_output 'rank 1 .*without calling MPI_Finalize'
        check_ok srun --mpi=$interface -N 2 -n 2 scenario spawn 2 n1,n2
        check_output '^child '{0,1}' of 2 has 2 parents$'
    fi
done

if is_full; then
    check_pmix_subsets srun --mpi=pmix -N 2
    check_subsets srun --mpi=pmix -N 2 -m cyclic
    MILLISECONDS_LATE=5000 check_absence late srun --mpi=pmix -N 2 -m cyclic
else
    check_absence late srun --mpi=pmix -N 2 -m cyclic
fi

# cyclic_job RANKS: Slurm's map has 8 characters for each round, and PMI-2 takes 1,023.
cyclic_job() {
    local rank hosts=()
    check_ok srun -vv --mpi=pmi2 -N 2 -n "$1" --overcommit -m cyclic neighbours ask
    for ((rank = 0; rank < $1; rank++)); do
        hosts+=($((rank % 2)))
    done
    check_placement "${hosts[@]}"
    map=$(sed -n 's/.*processor mapping: //p' <<<"$output")
}

cyclic_job 256
check_equal ${#map} 1032
check_output '^asking for the map gives error 14$'
if is_full; then
    cyclic_job 254
    check_equal ${#map} 1024
    check_output '^asking for the map gives error 0$'
    check_ok srun --mpi=pmi2 -N 2 -n 256 --overcommit -m cyclic scenario ring
    check_output '^rank '{0,1,254,255}' of 256, program 0, 128 on its host$'
fi

# A program whose RPATH leads to another library of the same name.
if [ -e "$TEST_BUILD/lib/verbatim/mpich" ]; then
    cc -shared -o libmpi.so.12 -Wl,-soname,libmpi.so.12 -x c - <<<'int MPI_Init(void) { return 1; } int MPI_Finalize(void) { return 1; }'
    cc -w -o foreign -x c - -x none libmpi.so.12 -Wl,--disable-new-dtags,-rpath,"$PWD" \
        <<<'int MPI_Init(void *, void *), MPI_Finalize(void); int main(void) { return MPI_Init(0, 0) || MPI_Finalize(); }'
    check_fails ./foreign
    LD_AUDIT=$TEST_BUILD/lib/verbatim/loader.so check_ok srun --mpi=pmi2 -N 2 -n 2 nice ./foreign
    LD_AUDIT=$TEST_BUILD/lib/verbatim/loader.so check_fails srun --mpi=none -N 2 -n 2 ./foreign
    check_output 'one of 2 tasks'
fi

check_fails srun --mpi=none -n 4 scenario ring
check_output 'one of 4 tasks.*srun --mpi=pmi2'
check_no_output '^rank'

# shellcheck disable=SC2016
cat >job.sh <<'EOF'
mpirun scenario ring &&
    mpirun -ppn 1 sh -c 'echo "$PMI_RANK on $SLURMD_NODENAME has $1 ${MPIRUN_KEY-}."' sh "a 'b' \$c"
EOF
check_ok salloc -Q -N 2 --ntasks-per-node 2 sh job.sh
check_output '^rank '{0..3}' of 4, program 0, 2 on its host$'
check_output '^0 on n1 has' "^1 on n2 has a 'b' [$]c [.]$"

# n1's agent runs the srun for n2's.
VERBATIM_LAUNCH_FANOUT=1 check_ok salloc -Q -N 2 --ntasks-per-node 2 sh job.sh
check_output '^rank '{0..3}' of 4, program 0, 2 on its host$' '^1 on n2 has'
check_no_output 'could not start an agent'

# shellcheck disable=SC2016
echo 'echo "$PMI_RANK on $SLURMD_NODENAME has GPUs ${CUDA_VISIBLE_DEVICES-none}, ${SLURM_GPUS_PER_TASK-no} a task"' >where.sh
echo 'mpirun -n 4 sh where.sh' >interactive.sh
two_by_two=('^'{0,1}' on n1 ' '^'{2,3}' on n2 ')

# Given no command, salloc runs interactive.sh in its interactive step.
check_ok salloc -Q -N 2 --ntasks-per-node 2 -c 2 --gpus-per-task 1
check_output "${two_by_two[@]}" '^3 on n2 has GPUs 0,1, 1 a task$'
check_ok salloc -Q -N 2 -n 4 --gpus 4 --ntasks-per-gpu 1 mpirun -ppn 2 sh where.sh
check_output "${two_by_two[@]}" '^3 on n2 has GPUs 0,1,'

if is_full; then
    for request in '--gpus fake:4' '--gres gpu:2' '--gpus-per-node 2 --cpus-per-gpu 2' '--gpus-per-node 2 --gpu-bind single:1' \
        '--gpus-per-socket 1 --sockets-per-node 2' '--gpus-per-task 1 -c 2 --threads-per-core 1'; do
        # shellcheck disable=SC2086
        check_ok sbatch -Q --wait -N 2 --ntasks-per-node 2 $request -o batch.out --wrap 'sh interactive.sh'
        check_ok cat batch.out
        check_output "${two_by_two[@]}" '^3 on n2 has GPUs 0,1,'
    done
    VERBATIM_LAUNCH_FANOUT=1 check_ok salloc -Q -N 2 --ntasks-per-node 2 --gpus-per-task 1 sh interactive.sh
    check_output '^0 on n1 has GPUs 0,1,' '^3 on n2 has GPUs 0,1,'
    check_no_output 'could not start an agent'

    # Each node is asked for its cores before any rank is placed.
    check_ok salloc -Q -N 2 -n 4 mpirun --map-by ppr:1:node:PE=1 --report-bindings scenario ring
    check_output 'rank 0 on n1 is bound' 'rank 1 on n2 is bound'
    check_ok salloc -Q -N 2 mpirun -n 1 parent during srun --overlap --mpi=pmi2 -N 2 -n 2 scenario ring
    check_output '^rank '{0,1}' of 2,'

    have_both() {
        [ "$(grep -sc "$1" saved.out)" = 2 ]
    }
    job=$(sbatch --parsable -N 2 -o saved.out --wrap 'exec mpirun -ppn 1 checkpoint 3000')
    wait_until 30 have_both ready
    scancel --batch --signal TERM "$job"
    wait_until 30 have_both 'saved after'

    # A step's tasks count if it has all nodes, unless it is one task. Else the job's tasks or processors do.
    # shellcheck disable=SC2016
    check_ok srun -Q -N 2 --ntasks-per-node 2 -c 2 sh -c '[ $SLURM_PROCID != 0 ] || sh interactive.sh'
    check_output "${two_by_two[@]}"
    check_ok salloc -Q -N 2 --ntasks-per-node 2 -c 2 srun -Q -N 1 -n 1 sh interactive.sh
    check_output "${two_by_two[@]}"
    check_ok srun -Q -n 1 -c 3 mpirun sh where.sh
    check_equal "$(wc -l <<<"$output")" 3
    echo 'mpirun sh where.sh' >interactive.sh
    check_ok salloc -Q -n 1 -c 3
    check_equal "$(wc -l <<<"$output")" 1

    check_ok sbatch -Q --wait -N 2 --ntasks-per-node 2 -o batch.out --wrap 'sh job.sh'
    check_ok cat batch.out
    check_output '^rank '{0..3}' of 4, program 0, 2 on its host$' '^1 on n2 has'
fi

check_oversubscription srun --mpi=pmi2 -N 1
