// Runs a loop program to pack or unpack. A range of bytes is a part of a turn, whole turns, and a
// part of another; the whole turns go to the kernels.
#include "dt/copy.h"
#include "dt/walk.h"
#include "util/copy.h"
#include <stdlib.h>

// Turns of a small table are copied one block at a time, in batches that stay in the L1 cache.
#define BATCH_BYTES 8192
#define MIN_BATCH_TURNS 4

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

static void move_part_of_blocks(struct mover *mover, const struct vb_step *step, char *turn,
                                int64_t skip, int64_t bytes)
{
    const struct vb_block *blocks = vb_step_table(mover->program, step);
    const struct vb_block *first = blocks + vb_step_find(mover->program, step, skip);
    const struct vb_block *last = blocks + vb_step_find(mover->program, step, skip + bytes - 1);
    move_run(mover, vb_displace(turn, first->offset + skip - first->start),
             vb_min(bytes, first[1].start - skip));
    if (first == last)
        return;
    vb_copy_blocks(turn, first + 1, last - first - 1, step->even, mover->packed, mover->packing);
    mover->packed += last->start - first[1].start;
    move_run(mover, vb_displace(turn, last->offset), skip + bytes - last->start);
}

// Some of one turn, or all of it.
static void move_part(struct mover *mover, const struct vb_step *step, char *turn, int64_t skip,
                      int64_t bytes)
{
    if (step->body == VB_BODY_RUN) {
        move_run(mover, vb_displace(turn, skip), bytes);
    } else if (step->body == VB_BODY_BLOCKS) {
        move_part_of_blocks(mover, step, turn, skip, bytes);
    } else {
        const struct vb_step *part = vb_step_table(mover->program, step);
        part += vb_step_find(mover->program, step, skip);
        for (skip -= part->start; bytes > 0; part++, skip = 0) {
            int64_t here = vb_min(bytes, part->count * part->size - skip);
            move_step(mover, part, turn, skip, here);
            bytes -= here;
        }
    }
}

// One block from each of `turns` turns.
static void move_column(const struct mover *mover, const struct vb_step *step, char *turn,
                        int64_t turns, const struct vb_block *block)
{
    char *run = vb_displace(turn, block->offset), *packed = mover->packed + block->start;
    int64_t size = block[1].start - block->start;
    if (mover->packing)
        vb_copy_strided(packed, step->size, run, step->stride, turns, size);
    else
        vb_copy_strided(run, step->stride, packed, step->size, turns, size);
}

// Moves at least one of `turns` whole turns, and returns how many.
static int64_t move_some_turns(const struct mover *mover, const struct vb_step *step, char *turn,
                               int64_t turns)
{
    const struct vb_block lone[] = {{0, 0}, {0, step->size}};
    bool is_run = step->body == VB_BODY_RUN;
    const struct vb_block *blocks = is_run ? lone : vb_step_table(mover->program, step);
    int64_t count = is_run ? 1 : step->length;
    int64_t done =
        vb_copy_masked(turn, step->stride, turns, blocks, count, mover->packed, mover->packing);
    if (done)
        return done;
    if (!is_run) {
        // Turns far apart may all fall in one cache set, so such a batch is kept short.
        int64_t footprint = vb_max(step->size, vb_min(llabs(step->stride), BATCH_BYTES / 8));
        turns = vb_min(turns, BATCH_BYTES / footprint);
        if (turns < MIN_BATCH_TURNS) {
            vb_copy_blocks(turn, blocks, count, step->even, mover->packed, mover->packing);
            return 1;
        }
    }
    for (int64_t i = 0; i < count; i++)
        move_column(mover, step, turn, turns, &blocks[i]);
    return turns;
}

static void move_turns(struct mover *mover, const struct vb_step *step, char *turn, int64_t turns)
{
    for (int64_t done; turns > 0; turns -= done, turn = vb_displace(turn, done * step->stride)) {
        if (step->body == VB_BODY_STEPS) {
            const struct vb_step *parts = vb_step_table(mover->program, step);
            for (const struct vb_step *part = parts; part < parts + step->length; part++)
                move_turns(mover, part, vb_displace(turn, part->offset), part->count);
            done = 1;
        } else {
            done = move_some_turns(mover, step, turn, turns);
            mover->packed += done * step->size;
        }
    }
}

static void move_step(struct mover *mover, const struct vb_step *step, char *origin, int64_t skip,
                      int64_t bytes)
{
    char *turn = vb_step_turn(step, origin, &skip);
    if (skip) {
        int64_t head = vb_min(bytes, step->size - skip);
        move_part(mover, step, turn, skip, head);
        turn = vb_displace(turn, step->stride);
        bytes -= head;
    }
    int64_t turns = bytes / step->size, tail = bytes % step->size;
    move_turns(mover, step, turn, turns);
    if (tail)
        move_part(mover, step, vb_displace(turn, turns * step->stride), 0, tail);
}

void vb_program_move(const struct vb_program *program, char *base, int64_t position, char *packed,
                     int64_t bytes, bool packing)
{
    move_step(&(struct mover){program, packed, packing}, &program->root, base, position, bytes);
}
