#!/bin/bash
# Where a launcher substitutes its own libpmi2, addresses are fetched through that library.
#
# uses: other_libpmi2.c examples/hello.c
# run: on=shm sanitize=no
. "$TEST_ROOT/test/support/check.sh"

real=$(ldd "$(command -v hello)" | awk '$1 == "libpmi2.so.0" { print $3 }')
ln -s "$TEST_BUILD/test/boot/other_libpmi2.so" libpmi2.so.0
REAL_LIBPMI2=$real LD_LIBRARY_PATH=$PWD check_ok \
    python3 "$TEST_ROOT/test/boot/support/pmi2_launcher.py" '(vector,(0,1,3))' hello a a a
check_output 'The ranks add up to 3'
check_output 'asked for card-2'
