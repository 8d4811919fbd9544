// Checks a datatype's program that came from a peer, and works out for itself what that touches.
#include "osc/am.h"

#define DEPTH_MAX 20 // More steps than a program that is sent can hold.

// Wide enough for any count times any stride.
struct byte_bounds {
    __int128 low, high;
};

static bool add_iterations(const struct vb_program *program, const struct vb_step *step,
                           int64_t first, int64_t end, int depth, struct byte_bounds *range);

static bool add_units(const struct vb_program *program, const struct vb_step *step,
                      struct byte_bounds *range)
{
    const int32_t *places = vb_step_table(program, step);
    int64_t unit = vb_step_unit(step);
    if (unit * step->length != step->size || unit > VB_UNIT_MAX || unit & (unit - 1))
        return false;
    for (int64_t at = 0; at < step->length; at++) {
        range->low = vb_min((int64_t)range->low, places[at] * unit);
        range->high = vb_max((int64_t)range->high, places[at] * unit + unit);
    }
    return true;
}

static bool add_table(const struct vb_program *program, const struct vb_step *step, int depth,
                      struct byte_bounds *range)
{
    bool has_blocks = step->body == VB_BODY_BLOCKS, has_units = step->body == VB_BODY_UNITS;
    int64_t length = step->length, size = 0;
    int64_t bytes = has_blocks
                        ? (length + 1) * (int64_t)sizeof(struct vb_block)
                        : length * (int64_t)(has_units ? sizeof(int32_t) : sizeof(struct vb_step));
    if (step->body > VB_BODY_UNITS || length <= 0 || step->table < 0 || step->table % 8 ||
        step->table > program->bytes - bytes || depth == DEPTH_MAX)
        return false;
    if (has_units)
        return add_units(program, step, range);
    const struct vb_block *blocks = vb_step_table(program, step);
    const struct vb_step *steps = vb_step_table(program, step);
    for (int64_t at = 0; at < length; at++) {
        struct vb_step part = has_blocks
                                  ? (struct vb_step){.offset = blocks[at].offset,
                                                     .count = 1,
                                                     .size = vb_max(blocks[at + 1].start, 0) - size,
                                                     .start = blocks[at].start}
                                  : steps[at];
        if (part.start != size ||
            !add_iterations(program, &part, 0, part.count, depth + 1, range) ||
            part.count > (step->size - size) / part.size)
            return false;
        size += part.count * part.size;
    }
    return size == step->size;
}

static bool add_iterations(const struct vb_program *program, const struct vb_step *step,
                           int64_t first, int64_t end, int depth, struct byte_bounds *range)
{
    bool is_run = step->body == VB_BODY_RUN;
    struct byte_bounds iteration = {is_run ? 0 : INT64_MAX, is_run ? step->size : INT64_MIN};
    if (step->size <= 0 || end <= first || end > step->count ||
        (!is_run && !add_table(program, step, depth, &iteration)))
        return false;
    iteration.low += step->offset + (__int128)step->stride * (step->stride < 0 ? end - 1 : first);
    iteration.high += step->offset + (__int128)step->stride * (step->stride < 0 ? first : end - 1);
    range->low = iteration.low < range->low ? iteration.low : range->low;
    range->high = iteration.high > range->high ? iteration.high : range->high;
    return range->low >= INT64_MIN / 2 && range->high < INT64_MAX / 2;
}

bool vb_layout_measure(const struct vb_program *program, int64_t size, int64_t position,
                       int64_t bytes, struct vb_span *span)
{
    if (size < (int64_t)sizeof *program || program->bytes < 0 || program->bytes > size ||
        program->size <= 0 || program->blocks <= 0 || program->root.size <= 0 || position < 0 ||
        position > INT64_MAX - bytes)
        return false;
    struct vb_step root = program->root;
    if (root.body == VB_BODY_RUN) // It may be one run that goes on for ever.
        root.size = vb_min(root.size, position + bytes);
    struct byte_bounds range = {INT64_MAX, INT64_MIN};
    bool is_valid = add_iterations(program, &root, position / root.size,
                                   (position + bytes - 1) / root.size + 1, 0, &range);
    *span = (struct vb_span){(int64_t)range.low, (int64_t)(range.high - range.low)};
    return is_valid;
}
