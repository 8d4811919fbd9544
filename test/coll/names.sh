#!/bin/bash
# An algorithm can be forced from the environment, and a wrong name lists the right ones.
#
# uses: neighbors.c
# run: on=shm
. "$TEST_ROOT/test/support/check.sh"

check_ok env VERBATIM_COLL_BARRIER=knomial mpirun -n 2 neighbors
check_fails env VERBATIM_COLL_ALLTOALL=ring mpirun -n 2 neighbors
check_output 'VERBATIM_COLL_ALLTOALL is "ring", but must be auto, bruck, linear, pairwise, shared or two_level'
