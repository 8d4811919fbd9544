// Allocation for the library's own bookkeeping: running out ends the job with a message. Where a
// user chooses the size (MPI_Alloc_mem, a window), call malloc or mmap and return MPI_ERR_NO_MEM.
// Release all of these with free().
#pragma once

#include "util/compiler.h"
#include <stdlib.h>

#define VB_ALLOCATES __attribute__((returns_nonnull, warn_unused_result))

VB_ALLOCATES void *vb_alloc(size_t bytes);
VB_ALLOCATES void *vb_alloc_zeroed(size_t count, size_t size);
VB_ALLOCATES void *vb_alloc_aligned(size_t alignment, size_t bytes);
VB_ALLOCATES void *vb_realloc(void *old, size_t count, size_t size);
VB_ALLOCATES void *vb_duplicate(const void *source, size_t bytes);
VB_ALLOCATES char *vb_format(const char *format, ...) VB_PRINTF(1, 2);

// Zeroed, on cache lines of its own: for what one endpoint writes often.
void *vb_alloc_apart(size_t size);

#define VB_NEW(type) ((type *)vb_alloc_zeroed(1, sizeof(type)))
