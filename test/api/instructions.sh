#!/bin/bash
# Calls of 8 bytes stay within their budgets of instructions, with all checks on. The count is
# callgrind's: the library's own and what it calls in libc, but not the verbs provider's. With -v the
# full suite shows other calls too, and the receiving side.
#
# uses: counted.c counted_waits.c
# run: on=shm args="Isend=100" sanitize=no limit=300
# run: on=ib device=mlx5 VERBATIM_IB_MAX_CONNECTIONS=2 args="Isend=150 Put=199 Fetch_and_op=199" sanitize=no limit=300
# run: on=ib device=mlx5 VERBATIM_IB_MAX_CONNECTIONS=0 STRICT_DATAGRAM_FAULTS=never args="Isend=280" sanitize=no limit=300
. "$TEST_ROOT/test/support/check.sh"

need_command valgrind
{ [ "$(uname -m)" = x86_64 ] && grep -q '^CFLAGS = .*-O[23]' "$TEST_BUILD/Makefile" &&
    mpicc --version | grep -q 'Free Software'; } || skip "the budgets are for gcc -O2 on x86-64"

# profile PROGRAM ARGUMENT...: runs it, with rank 0 under callgrind.
profile() {
    mpirun -n 1 valgrind -q --tool=callgrind --toggle-collect=counted --dump-after=end_count \
        --combine-dumps=yes --compress-strings=no --compress-pos=no --callgrind-out-file=profile \
        "$@" : -n 1 "$@"
}

# totals [REGEX]: the instructions in each part of the profile, less those of the functions that
# match, and those that wake a peer: it sleeps only on a busy machine.
totals() {
    awk -v left_out="vb_shm_wake_reader${1:+|$1}" '
        /^ob=/ { ours = /libmpi/ }
        /^cob=/ { in_libc = /libc\.so/ }
        /^cfn=/ { is_left_out = $0 ~ left_out }
        /^calls=/ { getline; total += ours * (in_libc - is_left_out) * $2; in_libc = 0; next }
        /^[0-9]/ && ours { total += $2 }
        /^totals:/ { if (total) print total; total = 0 }' profile
}

calls=("${@%=*}")
! is_full || calls=(Isend Send Put Fetch_and_op)
rounds=$(profile counted "${calls[@]}")
mapfile -t counts < <(totals)
check_equal ${#counts[@]} ${#calls[@]}
declare -A mean
for at in "${!calls[@]}"; do
    mean[${calls[at]}]=$(((counts[at] + rounds / 2) / rounds))
    echo "MPI_${calls[at]}: ${mean[${calls[at]}]} instructions"
done

if is_full; then
    for operation in Irecv+Wait Recv accumulate-target rendezvous-sender rendezvous-receiver; do
        # With CMA, the protocol would depend on whether the peer has gone to sleep.
        STRICT_DELAYS=never VERBATIM_P2P_SLEEP_AFTER=10s VERBATIM_SHM_CMA=0 \
            profile counted_waits "$operation"
        [[ $operation != rendezvous* ]] || copies='memcpy|memmove|vb_copy_past_cache'
        mapfile -t counts < <(totals "${copies-}" | sort -n)
        check test ${#counts[@]} -gt 10
        echo "$operation: ${counts[${#counts[@]} / 4]} instructions"
    done
fi

for budget; do
    check test "${mean[${budget%=*}]}" -gt 10
    check test "${mean[${budget%=*}]}" -le "${budget#*=}"
done
