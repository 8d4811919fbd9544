#!/bin/bash
# The fatal handler ends the job, naming the rank, the host, the call and the cause.
#
# uses: bad_call.c
# run: on=shm
. "$TEST_ROOT/test/support/check.sh"

check_ok mpirun -n 2 bad_call none
check_fails mpirun -n 2 bad_call rank
check_output "rank 1 on $(hostname): MPI_Send: dest is 17, .* 0 to 1.*MPI_ERR_RANK"
check_fails bad_call early
check_output 'MPI_Send: MPI is not initialized. Call MPI_Init'
check_fails bad_call late
check_output 'MPI_Barrier: MPI has been finalized'
check_fails bad_call own
check_output 'MPI_Comm_call_errhandler: .*the mesh is tangled'
