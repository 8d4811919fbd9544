#include "dt/normalise.h"
#include "util/memory.h"

// A step of so few runs costs more to enter than to run, so it is written out in its parent.
#define UNROLL_RUNS 8

// A pattern with other steps around it is worth a loop of its own from this many iterations.
#define MIN_PARTIAL_ITERATIONS 8

// Copying blocks of varying lengths costs a mispredicted branch each, about as much as so many
// units. The lengths in a small table are soon learnt.
#define UNITS_PER_BLOCK 8
#define MIN_BLOCKS_FOR_UNITS 16

static bool is_single_run(const struct vb_step *step)
{
    return step->body == VB_BODY_RUN && step->count == 1;
}

int64_t vb_step_runs(const struct vb_builder *builder, const struct vb_step *step)
{
    return step->count * (step->body == VB_BODY_RUN ? 1 : builder->tables[step->table].runs);
}

static int64_t add_table(struct vb_builder *builder, void *entries, int64_t bytes, int64_t runs)
{
    if (builder->table_count == builder->table_capacity) {
        builder->table_capacity = 2 * builder->table_capacity + 8;
        builder->tables =
            vb_realloc(builder->tables, builder->table_capacity, sizeof *builder->tables);
    }
    builder->tables[builder->table_count] = (struct vb_table){entries, bytes, .runs = runs};
    return builder->table_count++;
}

static struct vb_step make_blocks(struct vb_builder *builder, const struct vb_step *runs, int64_t n)
{
    struct vb_step step = vb_step_run(runs->offset, 0, runs->element);
    struct vb_block *blocks = vb_alloc_zeroed(n + 1, sizeof *blocks);
    for (int64_t i = 0; i < n; i++) {
        blocks[i] = (struct vb_block){runs[i].offset - step.offset, step.size};
        step.size += runs[i].size;
    }
    blocks[n].start = step.size;
    step.body = VB_BODY_BLOCKS;
    step.length = n;
    step.table = add_table(builder, blocks, (n + 1) * (int64_t)sizeof *blocks, n);
    return step;
}

static struct vb_step make_steps(struct vb_builder *builder, const struct vb_step *parts, int64_t n)
{
    struct vb_step step = vb_step_run(parts->offset, 0, 0);
    struct vb_step *steps = vb_duplicate(parts, n * sizeof *steps);
    int64_t runs = 0;
    for (int64_t i = 0; i < n; i++) {
        steps[i].offset -= step.offset;
        steps[i].start = step.size;
        step.size += steps[i].count * steps[i].size;
        runs += vb_step_runs(builder, &steps[i]);
    }
    step.body = VB_BODY_STEPS;
    step.length = n;
    step.table = add_table(builder, steps, n * (int64_t)sizeof *steps, runs);
    return step;
}

// One step for `n` of them, as they stand: neighbouring runs share a table. Overwrites `steps`.
static struct vb_step group(struct vb_builder *builder, struct vb_step *steps, int64_t n)
{
    int64_t kept = 0;
    for (int64_t first = 0, end = 1; first < n; first = end++) {
        while (end < n && is_single_run(&steps[first]) && is_single_run(&steps[end]) &&
               steps[end].element == steps[first].element)
            end++;
        steps[kept++] =
            end - first > 1 ? make_blocks(builder, steps + first, end - first) : steps[first];
    }
    return kept == 1 ? steps[0] : make_steps(builder, steps, kept);
}

static void append(struct vb_sequence *sequence, struct vb_step step)
{
    struct vb_step *last = sequence->length ? &sequence->steps[sequence->length - 1] : NULL;
    if (last && is_single_run(last) && is_single_run(&step) && last->element == step.element &&
        last->offset + last->size == step.offset) {
        last->size += step.size;
        return;
    }
    if (sequence->length == sequence->capacity) {
        sequence->capacity = 2 * sequence->capacity + 8;
        sequence->steps = vb_realloc(sequence->steps, sequence->capacity, sizeof step);
    }
    sequence->steps[sequence->length++] = step;
}

static void append_runs(struct vb_builder *builder, struct vb_sequence *sequence,
                        const struct vb_step *step, int64_t origin)
{
    const void *table = step->body == VB_BODY_RUN ? NULL : builder->tables[step->table].entries;
    const struct vb_block *blocks = table;
    const struct vb_step *steps = table;
    for (int64_t iteration = 0; iteration < step->count; iteration++) {
        int64_t at = origin + step->offset + iteration * step->stride;
        if (!table)
            append(sequence, vb_step_run(at, step->size, step->element));
        for (int64_t i = 0; table && i < step->length; i++)
            if (step->body == VB_BODY_STEPS)
                append_runs(builder, sequence, &steps[i], at);
            else
                append(sequence, vb_step_run(at + blocks[i].offset,
                                             blocks[i + 1].start - blocks[i].start, step->element));
    }
}

void vb_sequence_add(struct vb_builder *builder, struct vb_sequence *sequence, struct vb_step step)
{
    if (step.size == 0)
        return;
    if (vb_step_runs(builder, &step) <= UNROLL_RUNS)
        append_runs(builder, sequence, &step, 0);
    else
        append(sequence, step);
}

// The same data as a step of one iteration.
static struct vb_step enclose(struct vb_builder *builder, struct vb_step step)
{
    if (vb_step_runs(builder, &step) > UNROLL_RUNS)
        return make_steps(builder, &step, 1);
    struct vb_sequence runs = {0};
    append_runs(builder, &runs, &step, 0);
    step = group(builder, runs.steps, runs.length);
    free(runs.steps);
    return step;
}

struct vb_step vb_step_repeat(struct vb_builder *builder, struct vb_step step, int64_t count,
                              int64_t stride)
{
    if (count == 0 || step.size == 0)
        return (struct vb_step){0};
    if (count == 1)
        return step;
    if (step.count > 1 && (__int128)step.count * step.stride == stride) {
        step.count *= count;
        return step;
    }
    if (step.count > 1)
        step = enclose(builder, step);
    if (step.body == VB_BODY_RUN && step.size == stride)
        return vb_step_run(step.offset, step.size * count, step.element);
    step.count = count;
    step.stride = stride;
    return step;
}

static bool same_but_for_offset(const struct vb_step *a, const struct vb_step *b)
{
    return a->size == b->size && a->count == b->count && a->stride == b->stride &&
           a->body == b->body && a->table == b->table && a->element == b->element;
}

static bool same_with_gap(const struct vb_step *a, const struct vb_step *b)
{
    return same_but_for_offset(a, b) && a[1].offset - a->offset == b[1].offset - b->offset;
}

// The shortest period of `n` steps, each taken with the gap to the next: what is left of them after
// their longest border, as in Knuth, Morris and Pratt's string search.
static int64_t shortest_period(const struct vb_step *steps, int64_t n)
{
    int64_t *border = vb_alloc_zeroed(n, sizeof *border);
    for (int64_t i = 1, length = 0; i < n; i++) {
        while (length > 0 && !same_with_gap(&steps[i], &steps[length]))
            length = border[length - 1];
        if (same_with_gap(&steps[i], &steps[length]))
            length++;
        border[i] = length;
    }
    int64_t period = n - border[n - 1];
    free(border);
    return period;
}

static struct vb_step fold(struct vb_builder *builder, struct vb_step *steps, int64_t n);

// Replaces a repeating pattern that starts at `first` by a loop. Returns the new number of steps.
static int64_t roll_up(struct vb_builder *builder, struct vb_step *steps, int64_t n, int64_t first)
{
    struct vb_step *pattern = steps + first;
    int64_t length = n - first;
    if (length < 2)
        return n;
    int64_t period = shortest_period(pattern, length - 1);
    bool last_fits = same_but_for_offset(&pattern[length - 1], &pattern[length - 1 - period]);
    int64_t iterations = (length - !last_fits) / period, end = first + iterations * period;
    if (iterations < (first == 0 && end == n ? 2 : MIN_PARTIAL_ITERATIONS))
        return n;
    int64_t stride = pattern[period].offset - pattern->offset;
    *pattern = vb_step_repeat(builder, fold(builder, pattern, period), iterations, stride);
    for (int64_t i = end; i < n; i++)
        pattern[1 + i - end] = steps[i];
    return first + 1 + n - end;
}

static struct vb_step fold(struct vb_builder *builder, struct vb_step *steps, int64_t n)
{
    int64_t rolled = roll_up(builder, steps, n, 0);
    // Where each iteration's last run has joined the next one's first, the pattern starts later.
    if (rolled == n)
        rolled = roll_up(builder, steps, n, 1);
    return group(builder, steps, rolled);
}

struct vb_step vb_sequence_close(struct vb_builder *builder, struct vb_sequence *sequence)
{
    struct vb_step step = {0};
    if (sequence->length)
        step = fold(builder, sequence->steps, sequence->length);
    free(sequence->steps);
    return step;
}

void vb_table_cut_into_units(struct vb_table *table)
{
    struct vb_block *blocks = table->entries;
    int64_t count = table->runs, bits = VB_UNIT_MAX, farthest = 0;
    for (int64_t i = 0; i < count; i++) {
        bits |= blocks[i].offset | blocks[i + 1].start;
        farthest = vb_max(farthest, llabs(blocks[i].offset));
    }
    int64_t unit = bits & -bits, units = blocks[count].start / unit;
    if (count < MIN_BLOCKS_FOR_UNITS || units > UNITS_PER_BLOCK * count ||
        farthest / unit > INT32_MAX - units)
        return;
    table->bytes = (int64_t)vb_round_up(units * sizeof(int32_t), sizeof(int64_t));
    int32_t *places = table->entries = vb_alloc_zeroed(table->bytes, 1);
    for (int64_t i = 0; i < count; i++)
        for (int64_t at = 0; at < blocks[i + 1].start - blocks[i].start; at += unit)
            places[table->units++] = (int32_t)((blocks[i].offset + at) / unit);
    free(blocks);
}
