// Copying users' data.
#pragma once

#include "util/compiler.h"
#include <string.h>

// How data is best stored in memory that another core is to read.
enum vb_store {
    VB_STORE_OWN_LINES,     // Our cache has them.
    VB_STORE_FOREIGN_LINES, // Another core's has.
    VB_STORE_PAST_CACHE,    // By non-temporal stores, to memory that starts a line.
};

#define VB_ALIASING_DISTANCE 128

// From about 2 KiB on, glibc's memcpy is `rep movsb`. On Zen 3 and 4 that is up to 30 times slower
// when the destination lies just past the source, modulo a page: as from our aligned slots to one
// of malloc's large blocks.
static inline bool vb_copy_is_aliased(const void *to, const void *from, size_t size)
{
    return size >= 2048 && ((uintptr_t)to - (uintptr_t)from - 1) % 4096 < VB_ALIASING_DISTANCE;
}

void vb_copy_aliased(char *to, const char *from, size_t size);

// As memcpy(), at much the same speed for any alignment.
static inline void *vb_memcpy(void *to, const void *from, size_t size)
{
    if (!vb_copy_is_aliased(to, from, size))
        return memcpy(to, from, size);
    vb_copy_aliased(to, from, size);
    return to;
}
