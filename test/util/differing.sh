#!/bin/bash
# Hosts whose files differ in what all ranks must share stop in MPI_Init. Other differences are fine.
#
# uses: coll/ranges.c examples/hello.c
# run: on=shm
# run: on=mixed device=mlx5
. "$TEST_ROOT/test/support/check.sh"

run_with_files() { # PROGRAM FILE...: one rank for each
    local words=() file
    for file in "${@:2}"; do
        words+=(: -n 1 env "VERBATIM_DEFAULTS=$file" "$1")
    done
    run mpirun "${words[@]:1}"
}
check_stopped() {
    [ "$status" != 0 ] || fail "the job went on"
    check_output "$1" 'must be the same on all'
}

echo 'COLL_ALLREDUCE=ring' >ring
echo 'COLL_ALLREDUCE = RING # Spelled another way.' >same
echo 'COLL_ALLREDUCE=binomial' >binomial
echo 'STATS=1' >stats
run_with_files hello none none ring
check_stopped 'rank 0 on .* differs.*VERBATIM_COLL_ALLREDUCE \(ring:1\)'
run_with_files hello ring binomial binomial
check_stopped VERBATIM_COLL_ALLREDUCE
run_with_files hello stats none
check_stopped 'VERBATIM_STATS \(stats:1\)'
run mpirun -n 1 hello : -n 1 env VERBATIM_COLL_ALLREDUCE=ring:4- hello
check_stopped 'VERBATIM_COLL_ALLREDUCE \(environment\)'
run_with_files hello ring same ring
check_equal "$status" 0

printf '%s\n' P2P_{IB,SHM}_EAGER_LIMIT=64 IB_ZERO_COPY_BLOCK=1 COLL_SHARED_COMMS=0 IB_MTU=512 >low
run_with_files ranges low none none low
check_equal "$status" 0
