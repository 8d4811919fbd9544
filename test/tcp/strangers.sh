#!/bin/bash
# Callers that say nothing, send junk or drip outnumber a rank's descriptors. They hold up no job,
# and are dropped.
#
# uses: talk.c stranger.c
# run: on=tcp
. "$TEST_ROOT/test/support/netns.sh"

start job mpirun --timeout 50 -n 4 prlimit --nofile=128 talk go end
await_ready 4
read -ra ports <<<"$(ports_of node2)"
check_equal ${#ports[@]} 2
start stranger timeout 45 stranger "${ports[@]}"
await_ready 1

touch go
await_ready 4
# The job has not waited for the silent ones, which take some seconds to be dropped.
check kill -0 "${started[stranger]}"
if is_full; then
    finish stranger
fi
touch end
finish job
check_output 'rank 0 dropped 0 ' 'rank 2 dropped [2-9][0-9]{2} ' 'rank 3 dropped [2-9][0-9]{2} '
check_no_output 'verbatim:'
