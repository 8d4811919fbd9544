// Memory for the converted arguments of one call to a foreign ABI or to the Fortran interface.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define VB_ARENA_WORDS 256

struct vb_arena {
    void *blocks; // Linked through their first words.
    size_t used;
    void *words[VB_ARENA_WORDS];
};

// Declares one that is emptied when its scope ends.
#define VB_ARENA(name)                                                                             \
    __attribute__((cleanup(vb_arena_empty))) struct vb_arena name;                                 \
    (name).blocks = NULL;                                                                          \
    (name).used = 0

// The Fortran library cannot reach util/memory.h.
static inline void *vb_binding_alloc(size_t bytes)
{
    void *memory = malloc(bytes ? bytes : 1);
    if (!memory) {
        fprintf(stderr, "verbatim: out of memory for %zu bytes of arguments.\n", bytes);
        abort();
    }
    return memory;
}

static inline void *vb_arena_take(struct vb_arena *arena, int64_t count, size_t size)
{
    size_t words = ((count > 0 ? (size_t)count : 0) * size + sizeof(void *) - 1) / sizeof(void *);
    if (words <= VB_ARENA_WORDS - arena->used) {
        arena->used += words;
        return &arena->words[arena->used - words];
    }
    void **block = vb_binding_alloc((words + 1) * sizeof(void *));
    *block = arena->blocks;
    arena->blocks = block;
    return block + 1;
}

static inline void vb_arena_empty(struct vb_arena *arena)
{
    while (arena->blocks) {
        void **block = arena->blocks;
        arena->blocks = *block;
        free(block);
    }
}
