// Which allocation holds an address. What is not certain is not known. Any thread may call these,
// with or without the library's locks.
#pragma once

#include "checker/memory_watch.h"

struct vb_allocation {
    uintptr_t start, end;
    uintptr_t site; // Where it was allocated, or 0: see util/call_site.h.
    uint32_t proof; // For vb_allocation_confirm().
    char what[96];  // "a block from malloc", "the variable grid"
    bool is_stack;
};

// Only when checking: it redirects the process's calls of malloc() and its kin.
void vb_allocations_start(void);

// The innermost that holds this byte; or an empty block from malloc() that starts there. It makes
// no system call, but for the first address in a library and a thread's first call.
bool vb_allocation_find(const void *address, struct vb_allocation *found);

// Narrows the thread's stack to the frame that holds the address, if that can be found. It unwinds,
// which takes some microseconds.
void vb_allocation_narrow_to_frame(const void *address, struct vb_allocation *found);

// To be asked before the program is blamed. It makes system calls, to see that a block was not
// freed behind our back, through a pointer to free() that is older than the redirection.
bool vb_allocation_confirm(const struct vb_allocation *found);

// "a block from malloc (main at a.c:9)", with its site as a token. The caller frees it.
char *vb_allocation_text(const struct vb_allocation *found);

// For memory that the library hands out. Removing counts as freeing for the watches, and takes the
// smallest with that start, if there is any.
void vb_allocation_add(const void *start, size_t size, const char *what, uintptr_t site);
void vb_allocation_remove(const void *start);

// With any protection. It makes a system call.
bool vb_is_mapped(const void *start, size_t size);
