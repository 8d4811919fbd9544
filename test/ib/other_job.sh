#!/bin/bash
# A process of another job, never connected and known to no launcher, is waited for while it is
# stopped, and reported once it is dead.
#
# uses: comm/connect_job.c
# run: on=ib device=real,mlx5
. "$TEST_ROOT/test/support/check.sh"

export HOME=$PWD # Where names are published.
connect_job serve "served by $$" &
server=$!
wait_until 50 test -e closed
kill -STOP $server
VERBATIM_IB_TIMEOUT=1s connect_job late "served by nobody" "$(cat open)" &
caller=$!
if [ "$TEST_DEVICE" = real ]; then sleep 6; else sleep 2; fi
check kill -0 $caller
kill -KILL $server
check wait $caller
