#!/bin/bash
# Ranks find who shares their host when the launcher's map is left out, refused, too long or cut
# short, and none asks about every other.
#
# uses: neighbours.c
# run: on=host limit=120
. "$TEST_ROOT/test/support/check.sh"
. "$TEST_ROOT/test/boot/support/placement.sh"

# check_job MAP HOST...
check_job() {
    check_ok python3 "$TEST_ROOT/test/boot/support/pmi2_launcher.py" "$1" neighbours "${@:2}"
    check_placement "${@:2}"
}

# ranks_with_requests_over COUNT
ranks_with_requests_over() {
    awk -v most="$1" '$(NF - 1) > most' <<<"$output" | wc -l
}

check_job '(vector,(0,2,1))' a b a
check_equal "$(ranks_with_requests_over 6)" 0

rounds=$(printf ',(0,2,1)%.0s' {1..126})
for map in absent refused '' '(vector,(0,1,2)' '(vector,(0,' \
    "(vector$rounds,(0,2,1))" "(vector$rounds,(0,2,1),(0,2,1))"; do
    check_job "$map" a b a
done
check_job absent a

# Sizes around a multiple of 60, whose identities fill a value. The largest maps take several.
RANDOM=$TEST_SEED
for size in $(quick_or_full '60 181' '59 60 61 120 121 181 400'); do
    hosts=()
    while [ ${#hosts[@]} -lt "$size" ]; do
        hosts+=($((RANDOM % 20)))
    done
    check_job absent "${hosts[@]}"
    check_equal "$(ranks_with_requests_over 90)" 0
    check test "$(ranks_with_requests_over 15)" -le $(((size + 59) / 60))
done
