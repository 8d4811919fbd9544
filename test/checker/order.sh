#!/bin/bash
# The checker names collectives that disagree and deadlocks, and takes no long wait for one.
#
# uses: wrong_order.c
# run: on=shm,tcp
# run: on=ib device=real,mlx5 limit=120
# run: on=mixed device=meagre only=full
. "$TEST_ROOT/test/checker/support/cases.sh"
program=wrong_order

check_twins 3

disagree='error: collective calls disagree'
differ='error: type signatures differ'
finds other_operation "$disagree" 'rank 0: MPI_Allreduce .* uses MPI_MAX' 'rank 1: .* uses MPI_MIN'
finds other_type "$differ" "rank 0: MPI_Ibcast $(at 'The ints.') passes 4 MPI_INT" \
    "rank 1: MPI_Ibcast_c $(at 'The pairs.') passes 4 MPI_FLOAT"
finds other_block "$differ" 'rank 0: MPI_Alltoallw .* sends 2 MPI_INT' 'rank 1: .* as 2 MPI_FLOAT'
finds across_groups "$differ" 'sends 3 MPI_INT, on the 1st communicator from MPI_Intercomm_create'
finds blocks_overlap 'error: receive buffer overlaps itself' 'rank 0: MPI_Gatherv'

buffered='error: deadlock unless sends are buffered'
finds small_sends_first "$buffered" "rank 0: MPI_Send $(at 'The send.') waits for rank 1" \
    "rank 1: MPI_Send $(at 'The send.') waits for rank 0"
finds waits_first "$buffered" "MPI_Wait .* for MPI_Isend $(at 'The nonblocking send.')"
finds waits_for_any_first "$buffered" 'MPI_Waitany .* waits for rank 0'
finds broadcast_passed 'error: deadlock if collectives synchronise' \
    "rank 0: MPI_Bcast $(at 'The passed broadcast.') waits for rank 1" \
    "rank 1: MPI_Recv $(at 'The receive.') waits for rank 0"
check_batch

deadlock='error: deadlock'
ends 2 other_call "$disagree" "rank 0: MPI_Bcast $(at 'The broadcast.')" \
    "rank 1: MPI_Barrier $(at 'The barrier.')"
ends 2 receives_first "$deadlock" "rank 0: MPI_Recv $(at 'The receive.') waits for rank 1" \
    "rank 1: MPI_Recv $(at 'The receive.') waits for rank 0" 'start the sends before'
ends 2 locks "$deadlock" "MPI_Win_lock $(at 'The second lock.') waits for rank 1" 'in one order'
[ "${TEST_DEVICE-}" != real ] || [ "$TEST_SUITE" = full ] || exit 0

ends 3 other_constructor "$disagree" MPI_Comm_dup 'rank 2: MPI_Comm_split'
ends 3 other_root "$disagree" 'gives root 0' 'rank 2: .* gives root 1'
ends 3 other_count "$disagree" 'passes 2 MPI_INT for a rank' 'rank 2: .* passes 3 MPI_INT'
ends 3 only_some_call "$disagree" MPI_Bcast 'rank 2: MPI_Finalize'
ends 3 wildcards_first "$deadlock" 'unmatched receive .* from any rank'
ends 3 large_sends_first "$deadlock" 'rank 2: MPI_Send .* waits for rank 0' 'Post the receives first'
ends 4 pair_among_others "$deadlock" "MPI_Waitall .* for MPI_Irecv $(at 'The request.')"
ends 3 barrier_before_send "$deadlock" 'rank 0: MPI_Barrier' 'rank 1: MPI_Recv .* waits for rank 0'
ends 3 two_communicators "$deadlock" 'MPI_Ibarrier' 'Those are not the same'
ends 3 never_sent "$deadlock" 'rank 0: MPI_Finalize' 'come to its end without the call'
ends 20 receives_first "$deadlock" 'rank 0: MPI_Recv .* waits through 19 more ranks for rank 0'

export WITH_THREADS=1
check_twins 3 threads late_alternative
ends 2 threads "$deadlock" 'rank 1: MPI_Recv .* waits for rank 0'
