// The blocks of the C library's malloc(), by hooks on it and its kin. They also tell the watches
// of free(), realloc() and munmap(). With any other allocator there are no hooks, since it may free
// in ways that we do not know.
#pragma once

#include "checker/allocations.h"

// Once.
void vb_heap_blocks_start(void);

bool vb_heap_block_find(uintptr_t address, struct vb_allocation *found);
bool vb_heap_block_confirm(const struct vb_allocation *found);
