#include "util/memory.h"
#include "util/copy.h"
#include "util/diagnostic.h"
#include "util/memory_kind.h"
#include <stdio.h>
#include <string.h>

const struct vb_memory_kind *vb_device_memory;

static void *or_die(void *memory, size_t bytes)
{
    if (!memory)
        vb_die("out of memory: cannot allocate %zu bytes. Run fewer ranks on this host, or raise "
               "the job's memory limit.",
               bytes);
    return memory;
}

static size_t at_least_one(size_t amount)
{
    return amount ? amount : 1;
}

void *vb_alloc(size_t bytes)
{
    return or_die(malloc(at_least_one(bytes)), bytes);
}

void *vb_alloc_zeroed(size_t count, size_t size)
{
    return or_die(calloc(at_least_one(count), at_least_one(size)), count * size);
}

void *vb_alloc_aligned(size_t alignment, size_t bytes)
{
    return or_die(aligned_alloc(alignment, vb_round_up(at_least_one(bytes), alignment)), bytes);
}

void *vb_realloc(void *old, size_t count, size_t size)
{
    return or_die(reallocarray(old, at_least_one(count), at_least_one(size)), count * size);
}

void *vb_duplicate(const void *source, size_t bytes)
{
    void *copy = vb_alloc(bytes);
    return bytes ? vb_memcpy(copy, source, bytes) : copy;
}

char *vb_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return or_die(length < 0 ? NULL : text, strlen(format));
}

void *vb_alloc_apart(size_t size)
{
    size = vb_round_up(size, VB_CACHE_LINE);
    return memset(vb_alloc_aligned(VB_CACHE_LINE, size), 0, size);
}
