#!/bin/bash
# Each counter in the manual is named by a test that checks it. coll/algorithms.c finds those of the
# collectives' algorithms by itself.
#
# run: on=host sanitize=no
. "$TEST_ROOT/test/support/check.sh"

check_ok verbatim-info --manual
mapfile -t counters < <(grep -oP '^\| `\K[a-z0-9_]+' <<<"$output")
output=
check [ ${#counters[@]} -gt 50 ]
cat "$TEST_ROOT"/test/*/*.[ch] >sources
untested=
for counter in "${counters[@]}"; do
    [[ $counter =~ ^coll_|_peak$ ]] || grep -q "\"$counter\"" sources || untested+=" $counter"
done
check_equal "$untested" ""
