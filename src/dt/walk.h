// For the code that runs loop programs.
#pragma once

#include "dt/program.h"

// Packs or unpacks at least one byte of a program's data, from `position` on, in the host's memory.
void vb_program_move(const struct vb_program *program, char *base, int64_t position, char *packed,
                     int64_t bytes, bool packing);

// The block or step of the table that holds byte `position` of an iteration.
static inline int64_t vb_step_find(const struct vb_program *program, const struct vb_step *step,
                                   int64_t position)
{
    const struct vb_block *blocks = vb_step_table(program, step);
    const struct vb_step *steps = vb_step_table(program, step);
    int64_t low = 0, high = position ? step->length : 1;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        int64_t start = step->body == VB_BODY_BLOCKS ? blocks[middle].start : steps[middle].start;
        if (start <= position)
            low = middle;
        else
            high = middle;
    }
    return low;
}

// Where the iteration lies that holds byte *position of the step. Makes *position relative to it.
static inline char *vb_step_iteration(const struct vb_step *step, char *origin, int64_t *position)
{
    int64_t iteration = *position < step->size ? 0 : *position / step->size;
    *position -= iteration * step->size;
    return vb_displace(origin, step->offset + iteration * step->stride);
}
