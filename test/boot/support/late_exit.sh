# shellcheck shell=bash
. "$TEST_ROOT/test/boot/support/leaks.sh"

# check_late_exit LAUNCHER...: for tests that use late_exit.c. The launcher gets no count of ranks.
check_late_exit() {
    local sessions
    mkdir -p names
    for sessions in "" sessions; do
        VERBATIM_NAME_DIRECTORY=$PWD/names check_ok "$@" -n 8 "$(command -v late_exit)" $sessions
        check_output '^rank '{0..7}' leaves$'
        check_equal "$(ls -A names)" ''
    done
}
