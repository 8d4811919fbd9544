#!/bin/bash
# --stats counts what a known program does, and points at the cause in programs made slow.
#
# uses: examples/slow.c known.c paused.c
# run: on=shm,ib
# run: on=tcp
. "$TEST_ROOT/test/support/check.sh"
. "$TEST_ROOT/test/mpit/support/advice.sh"

hosts="1 host"
[ "$TEST_PLACE" != tcp ] || hosts="2 hosts"
check_ok mpirun -n 2 --stats known
check_output '^Verbatim statistics: 2 ranks on '"$hosts"', [0-9.]+ [um]?s, [0-9]+% of it in MPI$' \
    '^  MPI_Ssend +10 +9\.766 KiB ' '^  MPI_Recv +10 ' '^  MPI_Bcast +2 +200 B ' \
    '^  up to 0 B +2 +0 +0$' '^  up to 16 B +0 +0 +1$' '^  up to 256 B +0 +2 +0$' \
    '^  up to 1 KiB +10 +0 +0$' "^  $TEST_PLACE +eager " \
    "^  0 to 1 +[0-9]+ +(9|10)\.[0-9]+ KiB  $TEST_PLACE$" \
    '^  p2p_posted_queue_peak +[0-9]+ +40 +1$'
check_equal "$(grep -c '^Verbatim statistics' <<<"$output")" 1
advice
check_no_output 'Unexpected|cache|refused|credits|packed|loses'

check_ok mpirun -n 2 --stats paused
check_output '^  MPI_Send +2 +200 B ' "^  $TEST_PLACE +eager +2 +200 B$" '^  0 to 1 +2 +200 B ' \
    '^  MPI_Recv +2 '
check_no_output 'MPI_Barrier|MPI_Irecv|rendezvous|coll_|posted_queue_peak +[0-9]+ +[2-9]|1 to 0|statistics: .*, ([2-9][0-9][0-9] m|[0-9.]+ )s,'

check_ok mpirun -n 2 --stats slow flood
advice
check_output 'Unexpected messages pile up: rank 0 had (1999|200[0-9]) at once'

[ "$TEST_PLACE" != tcp ] || exit 0
if [ "$TEST_PLACE" = ib ]; then
    check_ok mpirun -n 2 --stats slow fresh
    advice
    check_output 'registration cache misses: 240 of 240 .* unmapped between messages'
    VERBATIM_IB_CACHE_SIZE=0 check_ok mpirun -n 2 --stats slow fresh
    advice
    check_output '120 buffers were copied because the registration cache could not hold them'
    exit
fi

check_ok mpirun -n 4 --stats slow late
advice
check_output 'Rank 2 is late: .* went to MPI_Allreduce'

# As under srun; and a program with only sessions has rank 0 report alone.
VERBATIM_STATS=1 check_ok mpirun -n 2 known session
check_output "rank 0's alone" '^  MPI_Ssend +10 '

check_status 0 mpirun -n 3 --with-ft --stats known die
check_output "cover 2 of the 3 ranks"

check_ok mpirun -n 2 known
check_equal "$output" ""
