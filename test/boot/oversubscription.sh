#!/bin/bash
# Waits spin unless ranks share processors, however they came by their affinities. slurm.sh has the
# same under srun.
#
# uses: oversubscribed.c
# run: on=shm args=mpirun
# run: on=shm args=hydra
. "$TEST_ROOT/test/support/check.sh"
. "$TEST_ROOT/test/boot/support/oversubscription.sh"

if [ "$1" = hydra ]; then
    need_command mpiexec.hydra
    mpiexec.hydra --version | grep -E 'Version: +[34]\.' >/dev/null || skip "Hydra is not version 4"
    launcher=(mpiexec.hydra)
else
    launcher=(mpirun --bind-to none)
fi

check_waits spins 1 taskset -c "$first" "${launcher[@]}" -n 1 oversubscribed
check_waits yields 2 taskset -c "$first" "${launcher[@]}" -n 2 oversubscribed
check_oversubscription "${launcher[@]}"
check_waits spins 2 taskset -c "$first,$second" "${launcher[@]}" -n 2 oversubscribed
if [ "$1" = mpirun ]; then
    check_waits spins 2 taskset -c "$first,$second" mpirun -n 2 oversubscribed
    check_waits yields 3 taskset -c "$first,$second" mpirun -n 3 oversubscribed
    WITHOUT_FENCE=1 check_waits yields 2 "${launcher[@]}" -n 1 ./bound "$first" : \
        -n 1 sh -c "sleep 0.1; ./bound 0 $first"
else
    # A launcher that is itself bound says nothing of its ranks.
    check_waits spins 2 taskset -c "$first" "${launcher[@]}" -n 2 ./bound "$first" "$second"
    if [ "$(nproc --all)" = 2 ]; then # No two affinities are the same, so only the cpuset tells.
        check_waits yields 3 "${launcher[@]}" -n 3 ./bound "$first" "$second" "$first,$second"
    fi
fi
