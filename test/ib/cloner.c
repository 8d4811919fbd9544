// A library for cache.c to load, which could start a thread that the C library does not count.
//
// build: library -D_GNU_SOURCE
#include <sched.h>

int start_uncounted(int (*body)(void *), void *stack)
{
    return clone(body, stack, CLONE_VM, 0);
}
