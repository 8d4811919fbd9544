// A library for allocations.c to load late. Its imports are bound at once, and then read-only.
//
// build: library -fno-plt -Wl,-z,relro,-z,now
#include <stdlib.h>

static char hidden_table[777];

void *table(void)
{
    return hidden_table;
}

void *exchange(void *old, size_t size)
{
    free(old);
    return malloc(size);
}
