# shellcheck shell=bash
# For tests that use oversubscribed.c.
# Two of this test's processors, which are the same if it has only one.
read -r first second < <(python3 -c '
import os
own = sorted(os.sched_getaffinity(0))
print(own[0], own[-1])')

# "bound LIST..." binds rank N's shell to the Nth list of processors, and stays as its parent.
cat >bound <<'END'
#!/bin/bash
shift "$PMI_RANK"
taskset -pc "$1" $$ >/dev/null && oversubscribed
exit
END
chmod +x bound

# check_waits spins|yields RANKS COMMAND...
check_waits() {
    check_ok "${@:3}"
    # shellcheck disable=SC2154
    check_equal "$(grep -c "^rank [0-9]* $1$" <<<"$output")" "$2"
}

# check_oversubscription LAUNCHER...: the launcher gets no count of ranks, and must bind none.
check_oversubscription() {
    check_waits yields 2 "$@" -n 2 ./bound "$first" "$first"
    [ "$first" != "$second" ] || skip "it takes two processors"
    check_waits spins 2 "$@" -n 2 ./bound "$first" "$second"
    check_waits spins 2 "$@" -n 2 ./bound "$first,$second" "$first"
    check_waits yields 3 "$@" -n 3 ./bound "$first,$second" "$first,$second" "$first,$second"
    check_waits yields 3 "$@" -n 3 ./bound "$first" "$second" "$first"
}
