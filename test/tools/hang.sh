#!/bin/bash
# A hung job says where each rank is and whom it waits for, and a deadlock draws the right advice.
#
# uses: hung.c
# run: on=shm,tcp limit=180
# run: on=mixed device=mlx5 limit=180
# run: on=ib device=real only=full limit=300
# run: on=pair only=full limit=300
. "$TEST_ROOT/test/tools/support/jobs.sh"

hosts=()
[ "$TEST_PLACE" != pair ] || hosts=(--host "node1,node2" --map-by node)

# at COMMENT: that line of the program, as a report names it.
at() {
    echo "at .*hung.c:$(grep -n "// $1\$" "$TEST_ROOT/test/tools/hung.c" | cut -d: -f1)"
}

has_report() {
    output=$(<job.out)
    [ -n "$output" ]
}

# A rank may not have reached its last call at first.
shows() {
    local pattern
    : >job.out
    kill -QUIT "$job"
    wait_until 60 has_report
    for pattern; do
        grep -Eq -- "$pattern" <<<"$output" || return
    done
}

# check_hang RANKS TROUBLE PATTERN...: one report has all of them, and is left in $output.
check_hang() {
    start_job mpirun "${hosts[@]}" "${flags[@]}" -n "$1" hung "$2"
    wait_until 120 has_printed ready "$1"
    wait_until 30 shows "${@:3}"
    local report=$output
    kill "$job"
    finish_job 143
    output=$report
}

flags=()
two='wait cycle: rank 0 waits for rank 1, which waits for rank 0\.'

check_hang 3 tags '^mpirun: ranks 0-2 .*are in MPI_Recv on MPI_COMM_WORLD, waiting for each other\.$' \
    "^    ring $(at 'The ring.')$" '^    main at ' \
    '^  - rank 0: unmatched receive of 4 bytes from rank 1, tag 7, on MPI_COMM_WORLD$' \
    '^  - rank 0: unreceived message .* tag 8' 'Compare the sources, the tags' \
    'wait cycle: rank 0 waits for rank 1, which waits for rank 2, which waits for rank 0\.'
check_equal "$(grep -c ' ring at ' <<<"$output")" 1

check_hang 4 duplicates \
    "ranks 0-2 .*in MPI_Allreduce on the 1st communicator from MPI_Comm_dup \(duplicates $(at 'The duplicates.')\), waiting for rank 3\." \
    'rank 3 on .* on the 2nd communicator from' 'wait cycle' 'Pass the same one on all ranks'
check_no_output MPI_Sendrecv

check_hang 2 locks "in MPI_Win_lock on the 1st window from MPI_Win_allocate \(window $(at 'The window.')\)" \
    'rank 0: wants the lock on target 1' 'rank 1: holds an exclusive lock on target 1 ' "$two" \
    'Take locks in one order'

check_hang 6 late 'ranks 0-2, 4, 5 .*are in MPI_Allreduce on MPI_COMM_WORLD, waiting for rank 3\.' \
    "^    late $(at 'The allreduce.')$" 'rank 3 on .* is outside MPI\.' '^    compute at ' \
    'the waits lead to rank 3\.'
check_no_output 'wait cycle'

for program in healthy healthy_collective healthy_get; do
    start_job mpirun "${hosts[@]}" -n 2 hung $program
    wait_until 60 has_printed ready 2
    for ((round = $(quick_or_full 2 20); round > 0; round--)); do
        check shows "^    $program at "
        check_no_output 'wait cycle'
    done
    kill "$job"
    finish_job 143
done

[ "$TEST_PLACE" = shm ] || is_full || exit 0

check_hang 2 sends 'unmatched send of 4194304 bytes' "$two" 'Post the receives first'
check_hang 3 any_source 'are in MPI_Recv' 'wait cycle' 'None of them has sent'
check_hang 3 any_source_but_one 'ranks 0, 1 .*waiting for rank 2\.' 'the waits lead to rank 2'
check_hang 2 exchange 'are in MPI_Sendrecv' "$two" 'Compare the sources, the tags'
check_hang 3 detach 'rank 0 on .* is in MPI_Buffer_detach' 'the waits lead to rank 2'
check_hang 2 probe 'are in MPI_Probe' 'probe for tag 5' "$two"
check_hang 3 waitall 'are in MPI_Waitall' "$two"
check_hang 3 waitany 'ranks 0, 1 .*are in MPI_Waitany' 'the waits lead to rank 2'
check_hang 2 named 'rank 1 on .* is in MPI_Wait on the communicator "solver", waiting for rank 0' "$two"
check_hang 2 collectives "$two" 'mpirun --check finds'
check_hang 3 finalize 'ranks 1, 2 .*are in MPI_Finalize' 'wait cycle' 'has come to its end'
check_hang 3 lock_all 'rank 0 on .* on the window "halo", waiting for rank 1\.' \
    'holds a lock on all of the window "halo"' "$two" 'Give it up before waiting'
check_hang 3 lock_held 'rank 0 on .* is in MPI_Win_lock_all .* waiting for rank 1\.' \
    'the waits lead to rank 1\.'
check_hang 2 epochs 'are in MPI_Win_start' "$two" 'Post before starting'
check_hang 2 fence 'rank 0 on .* is in MPI_Win_fence on the 1st window' "$two" 'in one order'
check_hang 2 file 'is in MPI_File_write_ordered on the file "data", waiting for rank 1' "$two"
check_hang 2 agree "$two"
check_hang 2 partitions 'rank 0 .* its own calls of MPI_Pready' 'rank 1 .* waiting for rank 0'
check_hang 2 no_rank 'rank 0 .* MPI_Grequest_complete' 'rank 1 .* a process to connect'
check_hang 2 spawn 'are in MPI_Comm_spawn .* waiting for rank 0 of job 1\.' \
    'rank 0 of job 1 on .* has not called MPI_Init'
check_hang 2 threads '^    3 further threads:$' '^        worker at ' "$two"
check_no_output 'progress_thread'

if is_full; then
    check_hang 2 polls 'rank 0 on .* is in MPI_Iprobe' 'rank 1 on .* is in MPI_Test' "$two" 'a loop of tests'
    # In a large window, and in one that outlives failures, locks work otherwise.
    for variant in "-x VERBATIM_OSC_SMALL_WINDOW_RANKS=0" --with-ft; do
        read -ra flags <<<"$variant"
        check_hang 2 locks "$two" 'Take locks in one order'
        check_hang 3 lock_all "$two" 'Give it up before waiting'
        check_hang 3 lock_held 'the waits lead to rank 1\.'
    done
    flags=()
fi

[ "$TEST_PLACE" = shm ] || exit 0

many=$(quick_or_full 40 1000)
check_hang "$many" late "waiting for rank $((many / 2))\." "the waits lead to rank $((many / 2))\."
check [ "$(wc -l <<<"$output")" -le 24 ]
check_hang 20 scattered '^mpirun: ranks 0-19 on .* are outside MPI\.$' 'various places' '^    scattered at '
check [ "$(wc -l <<<"$output")" -le 24 ]

# A stopped rank has a stack too, and stays stopped.
start_job mpirun -n 1 hung late : -n 1 sh -c 'echo $$ >stopped; exec hung late'
wait_until 60 has_printed ready 2
kill -STOP "$(<stopped)"
check shows 'rank 1 on .* does not answer' '^    late at '
check grep -q ') T ' "/proc/$(<stopped)/stat"
kill "$job"
finish_job 143

start_idle_job mpirun -n 2 hung ring : -n 1 sh -c 'echo ready; sleep 60; true'
wait_until 30 shows 'ranks 0, 1 on .* are in MPI_Init, waiting for rank 2\.' \
    'rank 2 on .* has not called MPI_Init' '^    .*nanosleep'
kill "$job"
finish_job 143

check_job 124 mpirun --timeout 0.2 --get-stack-traces -n 40 sleep 60
check_output 'run for its 0.2 s' 'ranks .* have not called MPI_Init' '^    .*nanosleep'
check_job 124 deny ptrace mpirun --timeout 0.2 -n 2 sleep 60
check_output 'no stack: it cannot be traced'
check_job 124 env MPIEXEC_TIMEOUT=1 mpirun -n 2 hung ring
check_output '^mpirun: ranks? 0'
