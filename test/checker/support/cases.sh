#!/bin/bash
# For scripts that run a program of cases.h. They set `program` first.
. "$TEST_ROOT/test/support/check.sh"

program=
batch=()
batch_patterns=()

# at COMMENT: the call before that comment in the program, as a report names it.
at() {
    local line
    line=$(awk -v comment="// $1" '/MPI_[A-Z][a-z_]+\(|alloc\(|free\(/ { call = NR }
        index($0, comment) { print call }' "$TEST_ROOT/test/checker/$program.c")
    echo "\\([a-z_0-9.]+ at [^)]*$program.c:${line:-none}\\)"
}

check_twins() {
    check_ok mpirun --check -n "$1" "$program" right "${@:2}"
    check_equal "$(sort <<<"$output")" "finished"$'\n'"verbatim check: nothing found."
}

# finds CASE 'error: TITLE' PATTERN...: on two ranks, that is all which it finds, and the job runs to
# its end. A guest is slow to start jobs, so there check_batch runs all such cases in one.
finds() {
    if [ "${TEST_DEVICE-}" = real ]; then
        batch+=("$1")
        batch_patterns+=("^verbatim check: $2\$" "${@:3}")
        return
    fi
    check_status "$([[ $2 == warning* ]] && echo 0 || echo 1)" mpirun --check -n 2 "$program" wrong "$1"
    check_output "^verbatim check: $2\$" "${@:3}" '^finished$' '^verbatim check: [0-9]+ (error|warning)'
    check_equal "$(grep -E '^verbatim check: (error|warning)' <<<"$output" | sort -u)" "verbatim check: $2"
}

check_batch() {
    [ "${#batch[@]}" != 0 ] || return 0
    check_status 1 mpirun --check -n 2 "$program" wrong "${batch[@]}"
    check_output "${batch_patterns[@]}" '^finished$'
}

# ends RANKS CASE 'error: TITLE' PATTERN...: it is reported once, and the job is ended.
ends() {
    check_status 1 mpirun --check -n "$1" "$program" wrong "$2"
    check_output "${@:4}"
    check_equal "$(grep '^verbatim check:' <<<"$output")" "verbatim check: $3"
    check_no_output '^finished$'
}
