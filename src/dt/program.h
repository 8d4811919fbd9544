// A datatype's layout as a loop program. It is `bytes` contiguous bytes with no pointer in them,
// so a copy at any 8-aligned address, in any process, runs as it is.
#pragma once

#include "util/compiler.h"

enum vb_body {
    VB_BODY_RUN,    // `size` contiguous bytes.
    VB_BODY_BLOCKS, // A table of runs.
    VB_BODY_STEPS,  // A sequence of steps.
    VB_BODY_UNITS,  // A table of int32_t: where each unit of the data lies, counted in units.
};

// A loop: its body at `offset`, then `stride` further on, `count` times in all.
struct vb_step {
    int64_t offset, count, stride;
    int64_t size;         // Bytes of data in one iteration; never 0.
    int64_t start;        // Bytes of data in the earlier steps of its sequence.
    int64_t table;        // Where its table is, in bytes from the start of the program.
    int64_t length : 48;  // The table's entries.
    uint64_t body : 8;    // enum vb_body
    uint64_t element : 8; // What its runs hold. Meaningful only in the typed form.
};

// A run within a table. The next one's `start` gives its length, so a table has an extra entry.
struct vb_block {
    int64_t offset, start;
};

#define VB_UNIT_MAX 16

// Of a table of units: a power of two, up to VB_UNIT_MAX.
static inline int64_t vb_step_unit(const struct vb_step *step)
{
    return step->size / step->length;
}

struct vb_program {
    int64_t bytes;                              // Of the program, this header included.
    int64_t size, extent, true_lb, true_extent; // Of one copy of the type.
    int64_t blocks;                             // Runs in one copy, as the program makes them.
    struct vb_step root; // Repeats the type for ever; a cursor's size says where to stop.
};

enum vb_form {
    VB_MERGED, // Adjacent bytes make one run, whatever they hold.
    VB_TYPED,  // Each run holds one kind of element; a pair is its value and its index.
};

// Adds as integers, since a buffer may be MPI_BOTTOM, or a file's offset 0.
static inline char *vb_displace(const void *base, int64_t offset)
{
    return (char *)((uintptr_t)base + (uintptr_t)offset);
}

static inline const void *vb_step_table(const struct vb_program *program,
                                        const struct vb_step *step)
{
    return (const char *)program + step->table;
}
