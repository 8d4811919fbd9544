#include "util/pool.h"
#include "util/memory.h"
#include <string.h>

#define CHUNK_BYTES (16 * VB_KIB)

void vb_pool_grow(struct vb_pool *pool, size_t size)
{
    size_t count = vb_max(CHUNK_BYTES / (int64_t)size, 1);
    size_t bytes = VB_CACHE_LINE + count * size;
    char *chunk = memset(vb_alloc_aligned(VB_CACHE_LINE, bytes), 0, bytes);
    *(void **)chunk = pool->chunks;
    pool->chunks = chunk;
    while (count-- > 0)
        vb_pool_put(pool, chunk + VB_CACHE_LINE + count * size);
}

void vb_pool_destroy(struct vb_pool *pool)
{
    while (pool->chunks) {
        void *chunk = pool->chunks;
        pool->chunks = *(void **)chunk;
        free(chunk);
    }
    pool->free = NULL;
}
