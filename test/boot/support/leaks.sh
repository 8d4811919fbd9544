# shellcheck shell=bash
# Only the slow unwinder gets through libc to what leaks.txt names.
export LSAN_OPTIONS=suppressions=$TEST_ROOT/test/boot/support/leaks.txt:print_suppressions=0
LSAN_OPTIONS+=:fast_unwind_on_malloc=0
