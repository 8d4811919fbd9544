#!/bin/bash
# The deaths of dead_peer.c in another job, where only TCP can tell of them. That does not take
# the timeout.
#
# uses: dead_peer.c
# run: on=tcp VERBATIM_TCP_TIMEOUT=900s
. "$TEST_ROOT/test/support/netns.sh"

start survivor mpirun --with-ft -n 1 dead_peer accept
await_ready 1
start victims mpirun --with-ft -n 7 --host node2 dead_peer connect
finish survivor
finish victims
