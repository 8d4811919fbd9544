// Runs a loop program to pack or unpack. A range of bytes is a part of an iteration, whole
// iterations, and a part of another; the whole iterations go to the kernels.
#include "dt/copy.h"
#include "dt/walk.h"
#include "util/copy.h"
#include <stdlib.h>

// Iterations of a small table are copied one block at a time, in batches that stay in the L1 cache.
#define BATCH_BYTES 8192
#define MIN_BATCH_ITERATIONS 4

struct mover {
    const struct vb_program *program;
    char *packed; // Advances.
    bool packing;
};

static void move_step(struct mover *mover, const struct vb_step *step, char *origin, int64_t skip,
                      int64_t bytes);

static void move_run(struct mover *mover, char *run, int64_t bytes)
{
    vb_memcpy(mover->packing ? mover->packed : run, mover->packing ? run : mover->packed, bytes);
    mover->packed += bytes;
}

static void move_part_of_blocks(struct mover *mover, const struct vb_step *step, char *iteration,
                                int64_t skip, int64_t bytes)
{
    const struct vb_block *blocks = vb_step_table(mover->program, step);
    const struct vb_block *first = blocks + vb_step_find(mover->program, step, skip);
    const struct vb_block *last = blocks + vb_step_find(mover->program, step, skip + bytes - 1);
    move_run(mover, vb_displace(iteration, first->offset + skip - first->start),
             vb_min(bytes, first[1].start - skip));
    if (first == last)
        return;
    vb_copy_blocks(iteration, first + 1, last - first - 1, mover->packed, mover->packing);
    mover->packed += last->start - first[1].start;
    move_run(mover, vb_displace(iteration, last->offset), skip + bytes - last->start);
}

static void move_part_of_units(struct mover *mover, const struct vb_step *step, char *iteration,
                               int64_t skip, int64_t bytes)
{
    int64_t unit = vb_step_unit(step), head = vb_min(bytes, -skip & (unit - 1));
    const int32_t *places = (const int32_t *)vb_step_table(mover->program, step) + skip / unit;
    if (head)
        move_run(mover, vb_displace(iteration, *places++ * unit + skip % unit), head);
    int64_t count = (bytes - head) / unit, tail = (bytes - head) % unit;
    vb_copy_units(iteration, places, count, unit, mover->packed, mover->packing);
    mover->packed += count * unit;
    if (tail)
        move_run(mover, vb_displace(iteration, places[count] * unit), tail);
}

// Some of one iteration, or all of it.
static void move_part(struct mover *mover, const struct vb_step *step, char *iteration,
                      int64_t skip, int64_t bytes)
{
    if (step->body == VB_BODY_RUN) {
        move_run(mover, vb_displace(iteration, skip), bytes);
    } else if (step->body == VB_BODY_BLOCKS) {
        move_part_of_blocks(mover, step, iteration, skip, bytes);
    } else if (step->body == VB_BODY_UNITS) {
        move_part_of_units(mover, step, iteration, skip, bytes);
    } else {
        const struct vb_step *part = vb_step_table(mover->program, step);
        part += vb_step_find(mover->program, step, skip);
        for (skip -= part->start; bytes > 0; part++, skip = 0) {
            int64_t here = vb_min(bytes, part->count * part->size - skip);
            move_step(mover, part, iteration, skip, here);
            bytes -= here;
        }
    }
}

// One block from each of `iterations` iterations.
static void move_column(const struct mover *mover, const struct vb_step *step, char *iteration,
                        int64_t iterations, const struct vb_block *block)
{
    char *run = vb_displace(iteration, block->offset), *packed = mover->packed + block->start;
    int64_t size = block[1].start - block->start;
    if (mover->packing)
        vb_copy_strided(packed, step->size, run, step->stride, iterations, size);
    else
        vb_copy_strided(run, step->stride, packed, step->size, iterations, size);
}

// Moves at least one of `iterations` whole iterations, and returns how many.
static int64_t move_some_iterations(const struct mover *mover, const struct vb_step *step,
                                    char *iteration, int64_t iterations)
{
    const struct vb_block lone[] = {{0, 0}, {0, step->size}};
    bool is_run = step->body == VB_BODY_RUN;
    const struct vb_block *blocks = is_run ? lone : vb_step_table(mover->program, step);
    int64_t count = is_run ? 1 : step->length;
    int64_t done = vb_copy_masked(iteration, step->stride, iterations, blocks, count, mover->packed,
                                  mover->packing);
    if (done)
        return done;
    if (!is_run) {
        // Iterations far apart may all fall in one cache set, so such a batch is kept short.
        int64_t footprint = vb_max(step->size, vb_min(llabs(step->stride), BATCH_BYTES / 8));
        iterations = vb_min(iterations, BATCH_BYTES / footprint);
        if (iterations < MIN_BATCH_ITERATIONS) {
            vb_copy_blocks(iteration, blocks, count, mover->packed, mover->packing);
            return 1;
        }
    }
    for (int64_t i = 0; i < count; i++)
        move_column(mover, step, iteration, iterations, &blocks[i]);
    return iterations;
}

static void move_iterations(struct mover *mover, const struct vb_step *step, char *iteration,
                            int64_t iterations)
{
    for (int64_t done; iterations > 0;
         iterations -= done, iteration = vb_displace(iteration, done * step->stride)) {
        if (step->body == VB_BODY_STEPS) {
            const struct vb_step *parts = vb_step_table(mover->program, step);
            for (const struct vb_step *part = parts; part < parts + step->length; part++)
                move_iterations(mover, part, vb_displace(iteration, part->offset), part->count);
            done = 1;
        } else if (step->body == VB_BODY_UNITS) {
            move_part_of_units(mover, step, iteration, 0, step->size);
            done = 1;
        } else {
            done = move_some_iterations(mover, step, iteration, iterations);
            mover->packed += done * step->size;
        }
    }
}

static void move_step(struct mover *mover, const struct vb_step *step, char *origin, int64_t skip,
                      int64_t bytes)
{
    char *iteration = vb_step_iteration(step, origin, &skip);
    if (skip) {
        int64_t head = vb_min(bytes, step->size - skip);
        move_part(mover, step, iteration, skip, head);
        iteration = vb_displace(iteration, step->stride);
        bytes -= head;
    }
    int64_t iterations = bytes / step->size, tail = bytes % step->size;
    move_iterations(mover, step, iteration, iterations);
    if (tail)
        move_part(mover, step, vb_displace(iteration, iterations * step->stride), 0, tail);
}

void vb_program_move(const struct vb_program *program, char *base, int64_t position, char *packed,
                     int64_t bytes, bool packing)
{
    move_step(&(struct mover){program, packed, packing}, &program->root, base, position, bytes);
}
