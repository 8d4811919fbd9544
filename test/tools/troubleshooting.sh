#!/bin/bash
# The manual's examples of a crash and of hangs are what the programs give, but for hosts' names.
#
# run: on=shm sanitize=no only=full limit=180
. "$TEST_ROOT/test/support/check.sh"

# And without the line within the endless loop.
without_hosts() {
    sed -E 's/^(mpirun: ranks? [-0-9, ]*[0-9]) on [^ ]+ /\1 /; s/(converge at .*):5[34]$/\1/'
}

cp "$TEST_ROOT/examples/broken.c" .
check_ok mpicc -g broken.c -o broken
for trouble in crash loop tags locks; do
    sed -n "/^    [\$] mpirun .*broken $trouble\$/,/^\$/s/^    //p" "$TEST_ROOT/docs/troubleshooting.md" >example
    read -ra command <example
    check_fails "${command[@]:1}"
    check_equal "$(without_hosts <<<"$output")" "$(tail -n +2 example | without_hosts)"
done
