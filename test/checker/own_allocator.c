// A program's own malloc() keeps all its calls, and the checker knows none of its blocks.
//
// build: unit -fno-builtin
// run: on=host sanitize=no
#include "checker/allocations.h"
#include "support/check.h"

void *__libc_malloc(size_t size);

static int calls;

__attribute__((visibility("default"))) void *malloc(size_t size)
{
    calls++;
    return __libc_malloc(size);
}

int main(void)
{
    vb_allocations_start();
    int before = calls;
    char *text = strdup("text"), *zeroed = calloc(10, 1);
    CHECK_EQ(calls, before + 1);
    struct vb_allocation found;
    CHECK(!vb_allocation_find(text, &found) && !vb_allocation_find(zeroed, &found));
    CHECK(vb_allocation_find(&calls, &found));
    free(text);
    free(zeroed);
    return 0;
}
