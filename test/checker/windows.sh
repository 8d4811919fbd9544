#!/bin/bash
# The checker names each mistake in one-sided communication, and none in their right twins.
#
# uses: wrong_windows.c
# run: on=shm,tcp
# run: on=ib device=real,mlx5 limit=120
# run: on=mixed device=meagre only=full
. "$TEST_ROOT/test/checker/support/cases.sh"
program=wrong_windows

check_twins 2
check_twins 3

differ='error: type signatures differ'
finds put_types "$differ" \
    "MPI_Put $(at 'The floats.') moves 4 MPI_INT from its origin_addr to target . as 6 MPI_FLOAT"
finds result_types "$differ" 'MPI_Get .* moves 2 MPI_INT from target . to its origin_addr as 2 MPI_DOUBLE'
finds target_overlaps_itself 'error: receive buffer overlaps itself' 'MPI_Put .* writes byte 4 after'

overrun='error: buffer runs past its allocation'
finds past_window_memory "$overrun" "MPI_Put .* bytes 248 to 259 of a window's memory"
finds window_past_block "$overrun" \
    "MPI_Win_create $(at 'The creation.') exposes 100 bytes .* $(at 'The block.') has only 96"

conflict='error: one-sided accesses conflict'
put="MPI_Put $(at 'The put.')"
get="MPI_Get $(at 'The get.')"
finds under_fence "$conflict" "rank 0: $put writes" "rank 1: $get reads" 'bytes 8 to 15 at target 1'
finds columns "$conflict" 'bytes 24 to 27 at target 0'
finds short_of_target "$conflict" "$(at 'The short put.') writes bytes 0 to 3"
finds under_start "$conflict" "rank 0: $put writes" "rank 1: $put writes" 'in the same epoch'
finds in_attachment "$conflict" "$put writes bytes"
finds accumulated_types "$conflict" 'applies MPI_SUM on MPI_INT' 'applies MPI_SUM on MPI_FLOAT'
finds accumulated_askew "$conflict" 'applies MPI_SUM on MPI_DOUBLE to bytes 4 to 15'
finds mixed_operations 'warning: concurrent accumulates mix operations' 'applies MPI_MAX'
# A batch would merge these with the reports above, which have the same sites.
TEST_DEVICE='' finds from_one_origin "$conflict" "$put writes bytes 4 to 7" 'MPI_Win_flush between'
TEST_DEVICE='' finds across_barrier "$conflict" "rank 0: $put writes" "rank 1: $get reads them while"
TEST_DEVICE='' finds under_shared_locks "$conflict" "rank 0: $put" "rank 1: $put" 'exclusive locks'

touched='error: origin buffer touched before completion'
finds origin_changed "$touched" "$put reads 4 MPI_INT" \
    "MPI_Win_fence $(at 'The closing fence.') completes that, and finds other contents"
finds result_changed "$touched" "$get writes 4 MPI_INT" "MPI_Win_unlock_all $(at 'The unlock.')"
finds compared_in_result "$touched" 'MPI_Compare_and_swap .* its result_addr'
finds result_sent "$touched" 'MPI_Sendrecv .* reads' "MPI_Rget $(at 'The request.') may still write"
finds changed_before_wait "$touched" 'MPI_Rput .* reads' 'MPI_Wait .* finds other contents'
finds origin_freed "$touched" "after the buffer was freed $(at 'The early release.')"

untrue='error: assertion is untrue'
finds noprecede "$untrue" 'asserts MPI_MODE_NOPRECEDE' "$put is an access that it would complete"
finds nosucceed "$untrue" 'asserts MPI_MODE_NOSUCCEED' "$put follows it"
finds only_some_assert "$untrue" 'rank 0: .* asserts MPI_MODE_NOPRECEDE' 'rank 1: MPI_Win_fence .* does not'
finds noput_at_fence "$untrue" "$(at 'The promise.') asserts MPI_MODE_NOPUT" "$put updates it"
finds noput_at_post "$untrue" "MPI_Win_post $(at 'The post.') asserts MPI_MODE_NOPUT"
finds nostore "$untrue" "$(at 'The second promise.') asserts MPI_MODE_NOSTORE"
finds nocheck_too_early "$untrue" "$(at 'The start.') asserts MPI_MODE_NOCHECK" 'has not finished the matching'
finds nocheck_only_at_start "$untrue" "MPI_Win_post $(at 'The post.') does not"
finds nocheck_at_lock "$untrue" 'rank 1: MPI_Win_lock .* holds an exclusive lock on target 0 .*NOCHECK' \
    'rank 0: MPI_Win_lock_all .* holds a shared lock'

freed="error: window's memory freed before the window"
finds attachment_freed "$freed" "MPI_Win_attach $(at 'The attachment.') exposes 4 bytes" \
    "finds them freed $(at 'The release.')"
finds under_another_window "$freed" "finds them freed $(at 'The first to go.')"
if [ -n "${TEST_SANITIZED-}" ]; then
    echo "skipped in part: a sanitizer has its own malloc, whose blocks the checker does not know"
else
    finds block_freed "$freed" "MPI_Barrier $(at 'The next call.') finds them freed $(at 'The free.')"
    finds mapping_removed "$freed" 'MPI_Win_free .* finds them freed \(mapping_removed at'
fi
check_batch

deadlock='error: deadlock'
ends 2 nocheck_only_at_post "$untrue" "MPI_Win_start $(at 'The start.') does not, and so waits"
ends 2 starts_first "$deadlock" "rank 0: MPI_Win_start $(at 'The start.') waits for rank 1"
[ "${TEST_DEVICE-}" != real ] || [ "$TEST_SUITE" = full ] || exit 0

ends 2 only_some_skip "$untrue" 'rank 1: MPI_Win_fence .* does not'
ends 3 waits_first "$deadlock" "MPI_Win_wait $(at 'The early wait.') waits for rank"
check_status 1 mpirun --check -n 2 "$program" wrong fence_before_send
check_output "$deadlock\$" "rank 0: MPI_Win_fence $(at 'The early fence.')" 'rank 1: MPI_Sendrecv'

WITH_THREADS=1 check_twins 3
VERBATIM_CHECK_SHARE=100 check_twins 1 long_epoch
