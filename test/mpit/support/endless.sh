# shellcheck shell=bash
# For tests that end jobs of endless.c.

export VERBATIM_STATS=1 VERBATIM_TRACE=trace.json

are_ready() {
    [ "$(cat ready.* 2>/dev/null | wc -l)" = "$1" ]
}

# begin RANKS COMMAND...: starts it in the background, as $launcher.
begin() {
    rm -f ready.* trace.json
    env --default-signal=INT "${@:2}" >job.out 2>&1 &
    launcher=$!
    wait_until 30 are_ready "$1"
    sleep 0.1
}

# Adds what the trace shows to the output.
describe_trace() {
    output+=$'\n'$(python3 "$TEST_ROOT/test/mpit/describe_trace.py" trace.json) ||
        fail "the trace is not valid"
}

# conclude STATUS|any
conclude() {
    status=0
    wait "$launcher" || status=$?
    output=$(<job.out)
    [ "$1" = any ] || check_equal "$status" "$1"
    describe_trace
}

# check_report RANKS: there is one summary, and it and the trace have that many.
check_report() {
    check_equal "$(grep -c '^Verbatim statistics' <<<"$output")" 1
    check_output "^  MPI_Sendrecv_replace +$((10 * $1)) "
    check_equal "$(grep -Ec '^rank [0-9]+: [0-9]+ arrows' <<<"$output")" "$1"
}

# Of a job with the roles rwmsf.
check_five_roles() {
    check_report 5
    check_output '^The job got SIGTERM' '^  MPI_Recv +1 ' '^  MPI_Waitall +1 ' \
        '^rank 0: 10 arrows, in MPI_Recv, The job got SIGTERM$' \
        '^rank 1: 11 arrows, in MPI_Waitall, for MPI_Irecv from 2 with tag 77, The job' \
        '^rank '{2,3}': 10 arrows, The job got SIGTERM$' '^rank 4: 10 arrows, in MPI_Finalize, The'
    check_no_output 'woke|did not answer|cannot reach'
}
