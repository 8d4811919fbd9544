#!/bin/bash
# Memcheck finds nothing in a correct program, even if only one rank runs under it, and still finds
# the faults of a wrong one.
#
# uses: blameless.c culprit.c
# run: on=shm,tcp sanitize=no limit=180
# run: on=ib device=mlx5 sanitize=no limit=180 datagrams=no
# run: on=ib device=real,meagre sanitize=no limit=900 only=full
# run: on=ib device=mlx5 VERBATIM_IB_MAX_CONNECTIONS=0 sanitize=no limit=300 only=full
# run: on=mixed,rails device=mlx5 sanitize=no limit=300 only=full
. "$TEST_ROOT/test/support/check.sh"

need_command valgrind
memcheck=(valgrind -q --leak-check=full --error-exitcode=99)
[ -z "${STRICT_PROFILE-}" ] || memcheck+=(--suppressions="$TEST_ROOT/test/strict/device/memcheck.supp")

is_clean() {
    check_ok mpirun "$@"
    check_no_output '^(==|--)[0-9]+|^verbatim'
}

is_clean -n 1 blameless : -n 1 "${memcheck[@]}" blameless
if is_full; then
    is_clean -n 1 "${memcheck[@]}" blameless threads : -n 1 blameless threads
    is_clean -n 3 "${memcheck[@]}" blameless spawn "${memcheck[@]}" blameless
fi
if is_full && [ "$TEST_PLACE" = shm ]; then
    check_ok mpirun -n 2 --check "${memcheck[@]}" blameless
    HWLOC_SYNTHETIC='package:1 core:2 pu:1' is_clean -n 2 "${memcheck[@]}" blameless
    if launcher=$(command -v orterun); then # It speaks PMIx.
        check_ok "$launcher" --allow-run-as-root --oversubscribe -n 2 "${memcheck[@]}" blameless
    fi
fi

faults=(past_message past_put overrun freed_send leak)
check_status 99 mpirun -n 1 culprit "${faults[@]}" : -n 1 "${memcheck[@]}" --num-callers=30 \
    culprit "${faults[@]}"
# Each report on one line.
output=$(sed -E 's/^==[0-9]+== ?//' <<<"$output" | awk -v RS= '{ gsub(/\n/, " "); print }')
check_output 'uninitialised value.* past_message ' 'uninitialised value.* past_put ' \
    '(Invalid write|unaddressable).* 0 bytes after a block of size 800,000 ' \
    "(Invalid read|naddressable).* freed_send .* free'd" 'definitely lost.* leak '
