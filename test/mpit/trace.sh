#!/bin/bash
# --trace writes one timeline of all ranks, on one clock and in bounded memory, and says what is
# wrong when it cannot.
#
# uses: known.c
# run: on=shm
# run: on=mixed device=mlx5
# run: on=tcp only=full
. "$TEST_ROOT/test/support/check.sh"

check_trace() {
    check_ok python3 "$TEST_ROOT/test/mpit/check_trace.py" "$@"
}

count_of() {
    grep -c "\"name\":\"$1\"" "$2"
}

if [ "$TEST_PLACE" != shm ]; then
    # Rank 1 is on another pretend host, whose clock is an hour ahead.
    ahead=(unshare --user --map-root-user --time --monotonic 3600)
    "${ahead[@]}" true 2>/dev/null || skip "this machine gives no time namespace"
    check_ok mpirun --trace trace.json -n 1 known : -n 1 "${ahead[@]}" known
    check_trace trace.json 2
    exit
fi

check_ok mpirun -n 4 --stats --trace 'a "trace".json' known
check_trace 'a "trace".json' 4
check_equal "$(ls)" 'a "trace".json'

VERBATIM_SHM_SPOOL_SIZE=0 VERBATIM_TRACE=long.json check_ok mpirun -n 2 known 100000
check_equal "$(count_of MPI_Comm_size long.json)" 200000
# The records alone are 7 MB for each rank.
[ -n "${TEST_SANITIZED-}" ] || check [ "$(sed -n 's/^grew //p' <<<"$output" | sort -n | tail -1)" -lt 2048 ]

VERBATIM_TRACE_LIMIT=5 check_ok mpirun -n 2 --trace short.json known
check_output 'the trace lacks the last [0-9]+ calls of rank 0.*VERBATIM_TRACE_LIMIT'
check_equal "$(grep -c '"ph":"X"' short.json)" 10

check_ok mpirun -n 2 --trace session.json known session
check_equal "$(count_of MPI_Ssend session.json) $(count_of MPI_Recv session.json.1)" "10 10"

check_ok mpirun -n 3 --with-ft --trace survivors.json known die
check_output 'the trace lacks rank 2'
check_equal "$(count_of process_name survivors.json)" 2

check_fails mpirun -n 2 --trace missing/trace.json known
check_output 'MPI_Init_thread: cannot write the trace to .*missing/trace.json: No such file'

echo earlier >kept.json
TMPDIR=$PWD/missing check_fails mpirun -n 2 --trace kept.json known
check_output 'cannot keep the trace in .*missing.*Set TMPDIR'
check_equal "$(<kept.json)" earlier

check_ok mpirun -n 2 --trace /dev/full known 2000
check_output 'cannot write the trace to /dev/full: No space left'
