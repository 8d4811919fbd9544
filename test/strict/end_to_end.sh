#!/bin/bash
# Checked messages, collectives and one-sided calls work on each adapter's profile.
#
# uses: stress/cycles.c
# run: on=rails device=bnxt_re,irdma,subnets
. "$TEST_ROOT/test/support/check.sh"

for connect in ud rdmacm; do
    VERBATIM_IB_CONNECT=$connect check_ok mpirun -n 3 cycles 1 300000
    check_output 'all is right'
    check_no_output 'not striped'
done
