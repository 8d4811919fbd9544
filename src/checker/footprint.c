#include "checker/footprint.h"
#include "util/memory.h"

static int64_t runs_of(struct vb_items block)
{
    struct vb_cursor cursor = vb_items_cursor(block);
    return vb_cursor_is_dense(&cursor) ? 1 : block.count * cursor.program->blocks;
}

static bool add_run(void *context, char *start, int64_t bytes, VB_UNUSED uint8_t element)
{
    struct vb_footprint *footprint = context;
    footprint->runs[footprint->count++] =
        (struct vb_run){(uintptr_t)start, (uintptr_t)start + bytes};
    return true;
}

static int by_start(const void *a, const void *b)
{
    const struct vb_run *one = a, *other = b;
    return (one->start > other->start) - (one->start < other->start);
}

static void sort_and_join(struct vb_footprint *footprint)
{
    struct vb_run *runs = footprint->runs, *last = runs;
    for (size_t at = 1; at < footprint->count; at++)
        if (runs[at].start < runs[at - 1].start) {
            qsort(runs, footprint->count, sizeof *runs, by_start);
            break;
        }
    for (size_t at = 1; at < footprint->count; at++) {
        if (runs[at].start < last->end && !footprint->overlaps_itself) {
            footprint->overlaps_itself = true;
            footprint->doubled = runs[at].start;
        }
        if (runs[at].start > last->end)
            *++last = runs[at];
        else if (runs[at].end > last->end)
            last->end = runs[at].end;
    }
    footprint->count = footprint->count ? (size_t)(last - runs) + 1 : 0;
}

int64_t vb_footprint_cost(const struct vb_items *blocks, int count)
{
    int64_t runs = 0;
    for (int at = 0; at < count && runs <= VB_FOOTPRINT_MOST_RUNS; at++)
        runs += runs_of(blocks[at]);
    return runs;
}

static struct vb_footprint make(const struct vb_items *blocks, int count, int64_t most_bytes)
{
    struct vb_footprint footprint = {.is_made = true};
    int64_t room = vb_footprint_cost(blocks, count);
    if (room > VB_FOOTPRINT_MOST_RUNS)
        return footprint;
    footprint.runs = vb_realloc(NULL, (size_t)room + 1, sizeof *footprint.runs);
    for (int at = 0; at < count; at++) {
        struct vb_cursor cursor = vb_items_cursor(blocks[at]);
        if (cursor.size && most_bytes)
            vb_cursor_visit(&cursor, vb_min(cursor.size, most_bytes), add_run, &footprint);
    }
    sort_and_join(&footprint);
    return footprint;
}

struct vb_footprint vb_footprint_make(const struct vb_items *blocks, int count)
{
    return make(blocks, count, INT64_MAX);
}

struct vb_footprint vb_footprint_of_first(struct vb_items block, int64_t bytes)
{
    return make(&block, 1, bytes);
}

bool vb_footprints_overlap(const struct vb_footprint *one, const struct vb_footprint *other,
                           uintptr_t *first)
{
    for (size_t a = 0, b = 0; a < one->count && b < other->count;) {
        struct vb_run x = one->runs[a], y = other->runs[b];
        *first = x.start > y.start ? x.start : y.start;
        if (*first < x.end && *first < y.end)
            return true;
        x.end <= y.end ? a++ : b++;
    }
    return false;
}

void vb_footprint_free(struct vb_footprint *footprint)
{
    free(footprint->runs);
    *footprint = (struct vb_footprint){0};
}
