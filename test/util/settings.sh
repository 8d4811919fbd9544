#!/bin/bash
# A bad value of a setting stops Init and says what is allowed; an unknown name gets a suggestion.
#
# uses: examples/hello.c
# run: on=host
. "$TEST_ROOT/test/support/check.sh"

check_fails env VERBATIM_TRANSPORT=ucx hello
check_output 'VERBATIM_TRANSPORT is "ucx", but must be auto, shm, ib, tcp or shm,tcp'
check_fails env VERBATIM_P2P_SHM_EAGER_LIMIT=1G hello
check_output 'must be a size from 64 to 32K'
check_fails env VERBATIM_P2P_SLEEP_AFTER=soon hello
check_output 'must be a time'
check_fails env VERBATIM_P2P_UNEXPECTED_BUDGET=99999999999G hello
check_fails env VERBATIM_SHM_CMA=maybe hello

check_ok env VERBATIM_TRANSPORT=SHM VERBATIM_P2P_SHM_EAGER_LIMIT='4 KiB' VERBATIM_SHM_CMA=off \
    VERBATIM_P2P_SLEEP_AFTER=50us hello
check_no_output verbatim:

check_ok env VERBATIM_TRANSPROT=shm mpirun -n 3 hello
check_output 'VERBATIM_TRANSPROT is no setting.*Did you mean VERBATIM_TRANSPORT\?'
check_output 'add up to 3'
