#!/bin/bash
# Processes of different wire versions refuse each other, and say why: within a job under each
# launcher, and between jobs that spawn, connect or join.
#
# uses: tools/scenario.c two_versions.c
# run: on=shm sanitize=no
. "$TEST_ROOT/test/support/check.sh"

scenario=$(command -v scenario)
library=$(ldd "$scenario" | awk '$1 ~ /^libmpi/ { print $3; exit }')
LC_ALL=C sed -E 's/verbatim[1-9]([0-9]*):/verbatim0\1:/g' "$library" >other.so
check_fails cmp -s "$library" other.so
other=(env "LD_PRELOAD=$PWD/other.so")

check_launcher() {
    check_fails "$@" -n 1 "$scenario" ring : -n 1 "${other[@]}" "$scenario" ring
    check_output 'rank [01] uses another version of Verbatim.*same one'
}

check_launcher mpirun
if mpiexec.hydra --version 2>/dev/null | grep -E 'Version: +[34]\.' >/dev/null; then
    check_launcher mpiexec.hydra
fi
if launcher=${PRTERUN:-$(command -v prterun || command -v orterun)}; then
    check_launcher "$launcher" --allow-run-as-root --host localhost:2 --bind-to none
fi

for way in spawn connect join; do
    check_fails mpirun -n 1 two_versions $way "${other[@]}" "$(command -v two_versions)"
    check_output 'another version of Verbatim. Run both jobs with the same one'
done
