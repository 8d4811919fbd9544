#!/bin/bash
# --stats and --trace give what they have when a job is ended early, whatever its ranks are doing,
# and the job ends as it would have.
#
# uses: endless.c
# run: on=shm
# run: on=tcp
# run: on=mixed device=mlx5
# run: on=ib device=real only=full
. "$TEST_ROOT/test/support/check.sh"
. "$TEST_ROOT/test/mpit/support/endless.sh"

# Some handlers here call exit, as programs' do.
export TSAN_OPTIONS="${TSAN_OPTIONS-} report_signal_unsafe=0"

is_thorough() {
    [ "$TEST_PLACE" = shm ] || is_full
}

begin 5 mpirun -n 5 endless rwmsf
kill -INT $launcher
conclude 130
check_five_roles

# Only one rank gets the signal, and dies of it.
begin 5 mpirun -n 5 endless rwmsf
kill -TERM "$(<ready.3)"
conclude 143
check_five_roles
check_output 'rank 3 on .* was killed by signal 15'

begin 4 mpirun -n 4 endless a
kill -TERM $launcher
conclude 143
check_report 4

# The program's handler runs once on each rank, and the job then ends in its way.
for way in 'before finalize 0' 'after exit 3' 'before abort 4' 'before raise 143'; do
    read -r when deed code <<<"$way"
    begin 3 mpirun -n 3 endless a "$when" "$deed"
    mapfile -t ranks < <(cat ready.*)
    kill -TERM "${ranks[@]}"
    conclude "$code"
    check_report 3
    check_equal "$(grep -c ^handled <<<"$output")" 3
    [ "$deed" != finalize ] || check_no_output 'SIGTERM'
    is_thorough || break
done

# The others wait for rank 0, and fail when it dies.
is_full || export VERBATIM_REPORT_TIMEOUT=1s
begin 4 mpirun -n 4 endless srrr
kill -KILL "$(<ready.0)"
conclude any
check_report 3
check_output '^The figures lack rank 0, which did not answer' 'the trace lacks rank 0,'

is_thorough || exit 0

check_status 124 mpirun -n 5 --timeout 1 endless rwmsf
describe_trace
check_five_roles

check_status 5 mpirun -n 3 endless rsA
describe_trace
check_report 3
check_output '^Rank 2 aborted the job' '^rank 1: 10 arrows, Rank 2 aborted the job$'

# A call that is open during a pause is left out too.
begin 2 mpirun -n 2 endless p
kill -TERM $launcher
conclude 143
check_report 2
check_no_output MPI_Recv

check_status 1 mpirun -n 2 endless sE
describe_trace
check_report 2
check_output 'MPI_Send: dest is 2' '^Rank 1 aborted the job'

# Ranks 17 and 18 are beneath rank 1 in the tree.
begin 19 mpirun -n 19 endless s
kill -STOP "$(<ready.0)" "$(<ready.1)" "$(<ready.5)"
kill -TERM "$(<ready.18)"
conclude 143
check_report 16
check_output '^The figures lack ranks 0-1, 5, which' '^rank 17: 10 arrows'

# While both are off, the library does not catch the signal.
VERBATIM_STATS=0 VERBATIM_TRACE='' begin 1 mpirun -n 1 endless s
check_equal $((0x$(sed -n 's/^SigCgt:\t//p' "/proc/$(<ready.0)/status") >> 14 & 1)) 0
kill -TERM $launcher
wait $launcher || true
check test ! -s job.out -a ! -e trace.json

is_full || exit 0

# A trace whose writer is killed still opens.
is_growing() {
    [ "$(stat -c %s trace.json 2>/dev/null || echo 0)" -gt 1000000 ]
}
begin 2 mpirun -n 2 endless l
until is_growing; do kill -0 $launcher; done
kill -KILL "$(<ready.0)" "$(<ready.1)" 2>/dev/null || true
conclude any
check_output '^rank 0: '

# A program that takes its time gets a report early, and the whole in MPI_Finalize.
begin 3 mpirun -n 3 endless a before linger
kill -TERM $launcher
wait_until 60 grep -qs '"pid":3,.*"s":"p"' trace.json
touch go
conclude 143
check_equal "$(grep -c '^Verbatim statistics' <<<"$output") $(grep -c '^The job got SIGTERM' <<<"$output")" "2 1"
check_output '^rank '{0..2}': 10 arrows$'
mapfile -t reductions < <(awk '$1 == "MPI_Allreduce" && $4 ~ /B$/ { print $2 }' <<<"$output")
check_equal "${reductions[1]}" "$(grep -c MPI_Allreduce trace.json)"

# The handler returns to a call that hangs, so the report takes longer than mpirun would wait.
begin 3 mpirun -n 3 endless r after nothing
kill -INT $launcher
conclude 130
check_report 3
check_output '^rank 2: 10 arrows, in MPI_Recv'

VERBATIM_STATS=0 check_status 5 mpirun -n 3 endless rsA
describe_trace
check_output '^rank 1: 10 arrows'
VERBATIM_TRACE='' check_status 5 mpirun -n 3 endless rsA
check_output '^  MPI_Sendrecv_replace +30 '
