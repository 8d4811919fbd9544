#!/bin/bash
# Two ranks work in a session while a third has not started MPI, or never does. slurm.sh has the
# same under srun.
#
# uses: subset.c tools/scenario.c
# run: on=shm,tcp args=mpirun
# run: on=mixed device=mlx5 args=mpirun
# run: on=ib device=mlx5 args=mpirun only=full
# run: on=shm args=pmix
# run: on=shm args=errors
# shellcheck disable=SC2016
. "$TEST_ROOT/test/tools/support/jobs.sh"
. "$TEST_ROOT/test/boot/support/subset.sh"

case $1 in
mpirun)
    check_subsets mpirun
    check_absence missed mpirun
    check_output 'cannot reach rank 1 .*: it has ended without starting MPI'
    if [ "$TEST_PLACE" = mixed ]; then
        check_ok mpirun -n 3 sh -c '[ $PMI_RANK != 0 ] || export STRICT_DEVICES=0; exec subset exits'
        check_output 'rank 0 .* reach the others by TCP'
    fi
    ;;
pmix)
    launcher=${PRTERUN:-$(command -v prterun || command -v orterun)} ||
        skip "neither prterun nor orterun is on PATH, and PRTERUN is not set"
    # Else it takes a rank that never starts PMIx for a failure.
    export OMPI_MCA_orte_allowed_exit_without_sync=1 PRTE_MCA_prte_allowed_exit_without_sync=1
    check_pmix_subsets "$launcher" --allow-run-as-root --host localhost:3 --bind-to none
    ;;
errors)
    check_absence dies mpirun --with-ft
    check_output 'rank 1 .* killed by signal 9.*the job goes on' 'cannot reach rank 1 '

    check_job 1 mpirun -n 1 scenario ring : -n 1 subset alone
    check_output 'rank 1 .* exited without calling MPI_Init, and the other ranks wait'

    start_job mpirun -n 3 subset hangs
    wait_until 30 has_printed ready
    ask() {
        kill -QUIT "$job"
        has_printed 'rank 0 .* is in MPI_.*waiting for rank 1' && has_printed 'rank 2 .* is in MPI_'
    }
    wait_until 30 ask
    kill "$job"
    finish_job 143
    check_output 'rank 1 .* has not called MPI_Init or MPI_Session_init'

    # Whichever of the two fetches the other's address finds the difference.
    echo 'VERBATIM_COLL_BCAST = binomial' >defaults
    for odd_one in 0 2; do
        check_fails mpirun -n 3 sh -c '[ $PMI_RANK != $0 ] || export VERBATIM_DEFAULTS=$PWD/defaults
            exec subset exits' $odd_one
        check_output 'differs from this rank in a setting'
    done
    ;;
esac
