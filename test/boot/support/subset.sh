# shellcheck shell=bash
. "$TEST_ROOT/test/boot/support/leaks.sh"

# check_absence HOW LAUNCHER...: for tests that use subset.c. The launcher gets no count of ranks.
check_absence() {
    rm -f 0 1 2 asked worked sent
    check_ok "${@:2}" -n 3 "$(command -v subset)" "$1"
    check_output '^rank '{0,2}' is done$'
}

# check_pmix_subsets LAUNCHER...
check_pmix_subsets() {
    check_subsets "$@"
    is_full || return 0
    VERBATIM_PMIX_TIMEOUT=5s check_absence missed "$@"
    check_output 'cannot reach rank 1 .*: it has not started MPI .*VERBATIM_PMIX_TIMEOUT'
    MILLISECONDS_LATE=5000 check_absence late "$@"
}

# check_subsets LAUNCHER...
check_subsets() {
    local how
    for how in exits sleeps late world after; do
        check_absence $how "$@"
    done
}
