// The same as allocations.c in a program at a fixed address, whose stubs stand for malloc() and
// free() since it takes their addresses, and are bound lazily.
//
// build: unit -fno-builtin -fno-pic -fplt -no-pie -Wl,-z,lazy
// uses: allocator_user.c
// run: on=host sanitize=no
#include "allocations.c" // NOLINT(bugprone-suspicious-include)

void *volatile taken[2];

__attribute__((constructor)) static void take_addresses(void)
{
    taken[0] = malloc;
    taken[1] = free;
}
