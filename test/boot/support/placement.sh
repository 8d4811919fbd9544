# shellcheck shell=bash
. "$TEST_ROOT/test/boot/support/leaks.sh"

# check_placement HOST...: the last output is that of neighbours.c, with its ranks on these hosts.
check_placement() {
    local -A index=() count=() seen=()
    local host rank=0 checksum=0 expected
    for host; do
        : "${index[$host]:=${#count[@]}}"
        count[$host]=$((${count[$host]-0} + 1))
        rank=$((rank + 1))
        checksum=$((checksum + rank * ${index[$host]}))
    done
    rank=0
    expected=$(for host; do
        echo "rank $((rank++)) is ${seen[$host]:=0} of ${count[$host]} on host ${index[$host]}" \
            "of ${#count[@]}, checksum $checksum"
        seen[$host]=$((${seen[$host]} + 1))
    done)
    # shellcheck disable=SC2154
    check_equal "$(sed -n 's/, [0-9]* requests$//p' <<<"$output" | sort -nk2)" "$expected"
}
