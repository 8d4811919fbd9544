# shellcheck shell=bash
# For tests of verbatim-info --check.
. "$TEST_ROOT/test/support/check.sh"
need_command python3

# check_fabric MPIRUN'S OPTIONS...: leaves the report in report.json, and its exit code agrees.
check_fabric() {
    status=0
    mpirun "$@" verbatim-info --check --json >report.json 2>errors.txt || status=$?
    output=$(cat report.json errors.txt)
    check_report "r['exit_code'] == $status"
}

# check_report EXPRESSION...: each holds, in Python. `r` is the report, `host` and `link` are its
# first, and `rules` are those of its findings that do not depend on the locked-memory limit here.
check_report() {
    env -u LD_PRELOAD python3 -I -S - "$@" <<'END' || fail "the report is not as expected"
import json, sys
r = json.load(open("report.json", encoding="utf-8"))
host, link = r["hosts"][0], r["links"][0]
rules = {finding["rule"] for finding in r["findings"]} - {"locked_memory"}
for expression in sys.argv[1:]:
    assert eval(f"({expression})"), expression
END
}

# check_sound EXPRESSION...: also, nothing is wrong, and each protocol that the device has was taken.
check_sound() {
    local lacking="'striping'"
    [[ $TEST_DEVICE != @(meagre|irdma) ]] || lacking+=", 'atomics'"
    [[ $(verbatim-info) == *'registration cache: available'* ]] || lacking+=", 'registration-cache'"
    check_report "not rules" "all(outcome == 'verified' or outcome == 'absent' and name in [$lacking]
        for l in r['links'] for name, outcome in l['protocols'].items())" "$@"
}
