#!/bin/bash
# The manual has an example of each of the checker's reports.
#
# run: on=host sanitize=no
. "$TEST_ROOT/test/support/check.sh"

titles=$(sed -En 's/.*\.title = "([^"]*)".*/\1/p' "$TEST_ROOT/src/checker/catalogue.c" | sort)
check_equal "$(wc -l <<<"$titles")" "$(grep -c '^    VB_FOUND_' "$TEST_ROOT/src/checker/catalogue.h")"
check_equal "$(sed -En 's/^    verbatim check: (error|warning): //p' "$TEST_ROOT/docs/checker.md" | sort -u)" "$titles"
