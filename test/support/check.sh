# shellcheck shell=bash
# Checks for shell tests, which start with: . "$TEST_ROOT/test/support/check.sh"
set -Eeuo pipefail
trap 'echo "${BASH_SOURCE[0]}:$LINENO: exit $?: $BASH_COMMAND" >&2' ERR

# What the last `run` gave. Standard error is part of the output.
output=
status=0

fail() {
    echo "${BASH_SOURCE[-1]}:${BASH_LINENO[-2]}: $*" >&2
    [ -z "$output" ] || printf 'The last output was:\n%s\n' "$output" >&2
    exit 1
}

skip() {
    echo "skipped: $*" >&2
    exit 77
}

need_command() {
    command -v "$1" >/dev/null || skip "$1 is not installed"
}

# load_module FOLDER NAME
load_module() {
    local program
    program=$(find /usr/lib /usr/share -maxdepth 3 -name modulecmd.tcl -print -quit)
    [ -n "$program" ] || skip "environment-modules is not installed"
    eval "$(MODULEPATH=$1 tclsh "$program" bash load "$2")"
}

limits_connections() {
    [ -n "${VERBATIM_IB_MAX_CONNECTIONS-}" ]
}

is_full() {
    [ "$TEST_SUITE" = full ]
}

quick_or_full() {
    if is_full; then echo "$2"; else echo "$1"; fi
}

run() {
    status=0
    output=$("$@" 2>&1) || status=$?
}

check() {
    "$@" || fail "failed: $*"
}

check_equal() {
    [ "$1" = "$2" ] || fail "found '$1', expected '$2'"
}

# check_status CODE COMMAND...
check_status() {
    run "${@:2}"
    [ "$status" = "$1" ] || fail "exit code $status, not $1: ${*:2}"
}

check_ok() {
    check_status 0 "$@"
}

check_fails() {
    run "$@"
    [ "$status" != 0 ] || fail "should have failed: $*"
}

# Each argument is an extended regular expression that some line of the last output matches.
check_output() {
    local pattern
    for pattern; do
        grep -Eq -- "$pattern" <<<"$output" || fail "no line matches '$pattern'"
    done
}

check_no_output() {
    ! grep -Eq -- "$1" <<<"$output" || fail "a line matches '$1'"
}

# wait_until SECONDS COMMAND...
wait_until() {
    local deadline=$((SECONDS + $1))
    until "${@:2}"; do
        [ "$SECONDS" -le "$deadline" ] || fail "still false after $1 s: ${*:2}"
        sleep 0.05
    done
}
