// Free lists of equal objects, so that a message costs no call to malloc. Memory goes back to the
// system only in vb_pool_destroy(), so a stale pointer still points at an object of the same type.
#pragma once

#include "util/compiler.h"

// Zeroed, it is empty.
struct vb_pool {
    void *free;   // Linked through each object's first word; the rest survives vb_pool_put().
    void *chunks; // Linked through each chunk's first word.
};

VB_COLD void vb_pool_grow(struct vb_pool *pool, size_t size);
void vb_pool_destroy(struct vb_pool *pool);

// A new object is zeroed; a reused one is as it was put back. `size` is the same each time.
static inline void *vb_pool_get(struct vb_pool *pool, size_t size)
{
    if (vb_unlikely(!pool->free))
        vb_pool_grow(pool, size);
    void *object = pool->free;
    __builtin_memcpy(&pool->free, object, sizeof(void *));
    return object;
}

static inline void vb_pool_put(struct vb_pool *pool, void *object)
{
    __builtin_memcpy(object, &pool->free, sizeof(void *));
    pool->free = object;
}
