#!/bin/bash
# While the launcher holds back an address, messages for that rank queue and others go on. They
# leave when it comes, whatever the sender is doing. If none comes, or one of a release that had no
# wire version, they fail with the cause.
#
# uses: pending_address.c
# run: on=shm
# run: on=ib device=mlx5,lid
. "$TEST_ROOT/test/support/check.sh"

# check_job SENDER [ANSWER CAUSE]
check_job() {
    rm -f answer received
    SENDER=$1 ANSWER=${2-} CAUSE=${3-} HELD_KEY=card-2 check_ok \
        python3 "$TEST_ROOT/test/boot/support/pmi2_launcher.py" '(vector,(0,1,3))' pending_address a a a
}

check_job computes
check_job sleeps
check_job sleeps absent "the launcher did not give a peer's address"
check_job sleeps "$(printf '5a%.0s' {1..296})" 'rank 2 uses another version of Verbatim'
