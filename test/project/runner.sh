#!/bin/bash
# The runner, on a made-up project: it counts each outcome, ends what a test leaves running,
# rebuilds what is stale, and lets no mistake make a test vanish.
#
# run: on=host sanitize=no
. "$TEST_ROOT/test/support/check.sh"

mkdir -p test/room build
cp -r "$TEST_ROOT"/test/{run,runner,support} test
echo 'CC = cc' >build/Makefile

# script NAME RUN-LINE BODY
script() {
    printf '# run: %s\n%s\n' "$2" "$3" >"test/room/$1.sh"
}

is_gone() {
    ! grep -qs '^State:.[^Z]' "/proc/$1/status"
}

script passes 'on=host,shm NAME="a b" args="c d"' "[ \"\$NAME \$#\" = 'a b 2' ]"
script fails on=host 'echo the cause; exit 3'
script skips on=host 'echo skipped: a reason; exit 77'
script skips_silently on=host 'exit 77'
script hangs limit=2 "sleep 1000 & echo \$! >'$PWD/child'; wait"
script later only=full false
script misspelt on=smh true
echo true >test/room/headless.sh

check_status 1 test/run
check_equal "$(tail -n 1 <<<"$output")" '2 passed, 5 failed, 1 skipped'
check_output 'room/fails host: exit code 3' '\| the cause' 'room/skips host: a reason' \
    'room/hangs host: timed out' "'smh' is not one of" "no 'run:' line"
[ ! -s child ] || wait_until 10 is_gone "$(<child)"

check_ok test/run test/room/passes.sh --on shm
check_output '^1 passed, 0 failed$'
check_status 1 test/run nothing
check_output 'no test matches'

printf '%s\n' '// build: plain' '// run: on=host' '#include "code.h"' \
    'int main(void) { return CODE; }' >test/room/program.c
echo '#define CODE 0' >test/room/code.h
check_ok test/run room/program
made=$(stat -c %y build/test/room/program)
check_ok test/run room/program
check_equal "$(stat -c %y build/test/room/program)" "$made"
echo '#define CODE 4' >test/room/code.h
check_status 1 test/run room/program
check_output 'exit code 4'
echo '#define CODE undeclared' >test/room/code.h
check_status 1 test/run room/program
check_output 'does not build' '^0 passed, 1 failed$'

# profiles ARGUMENT...: those that these arguments would run.
profiles() {
    test/run --list "$@" | sed -n 's/.*://p' | xargs
}

mkdir -p test/strict/device test/ib
touch test/strict/device/device.c
script strict 'on=rails device=strict' true
script named 'on=ib device=irdma' true
cp test/room/strict.sh test/ib
check_equal "$(profiles ib)" 'mlx5 meagre lid connections=0'
check_equal "$(profiles ib --full)" 'mlx5 meagre lid bnxt_re irdma subnets'
check_equal "$(profiles ib --device strict)" "$(profiles ib --full)"
check_equal "$(profiles room/strict --full)" 'mlx5 meagre lid'
check_equal "$(profiles room/strict --device subnets)" subnets
check_equal "$(profiles room/named)" irdma

script limited 'on=shm,ib device=mlx5' true
script pinned 'on=ib device=mlx5 VERBATIM_IB_MAX_CONNECTIONS=7' true
check_equal "$(profiles room/limited --connections 0,1 --lossy)" \
    'mlx5 connections=0 lossy mlx5 connections=1 lossy'
check_equal "$(profiles room/pinned --connections 0,1)" 'mlx5 IB_MAX_CONNECTIONS=7'
script reliable 'on=ib device=mlx5 datagrams=no' true
check_equal "$(profiles room/reliable --connections 0)" ''
check_equal "$(profiles room/strict --connections 0 | wc -w)" 2
printf '// run: ranks=1,2 on=shm,ib\n' >test/room/job.c
check_equal "$(profiles room/job --two-guests)" 'real ranks=2 two-guests'
