// Runs a loop program one run at a time, and copies between layouts and kinds of memory.
#include "dt/cursor.h"
#include "dt/copy.h"
#include "dt/walk.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <inttypes.h>

// Runs this long are worth handling one by one; shorter ones go through a buffer in the L1 cache.
#define LONG_RUN 512
#define STAGE_BYTES 4096

// Packed data of this size is a transport's piece, whose cache lines another core may hold. Short
// loads and stores fetch only a few such lines at a time. So a piece is prefetched whole, and is
// packed in the L1 cache and moved by one memcpy, which takes lines over without reading them.
#define MIN_PIECE (4 * VB_KIB)
#define MAX_PIECE (64 * VB_KIB)
#define PIECE_STAGE_BYTES (16 * VB_KIB)

struct walker {
    const struct vb_program *program;
    vb_run_visitor *visit;
    void *context;
    int64_t left;
};

// Each of these returns false once the walk is over.
static bool walk_step(struct walker *walker, const struct vb_step *step, char *origin,
                      int64_t skip);

static bool walk_run(struct walker *walker, char *run, int64_t bytes, uint8_t element)
{
    bytes = vb_min(bytes, walker->left);
    if (!walker->visit(walker->context, run, bytes, element))
        return false;
    walker->left -= bytes;
    return walker->left > 0;
}

// Adjacent units make one run.
static bool walk_units(struct walker *walker, const struct vb_step *step, char *iteration,
                       int64_t skip)
{
    const int32_t *places = vb_step_table(walker->program, step);
    int64_t unit = vb_step_unit(step), first = skip / unit;
    for (int64_t end = first + 1; first < step->length; first = end++, skip = first * unit) {
        while (end < step->length && end * unit - skip < walker->left &&
               places[end] - (int64_t)places[end - 1] == 1)
            end++;
        if (!walk_run(walker, vb_displace(iteration, (places[first] - first) * unit + skip),
                      end * unit - skip, step->element))
            return false;
    }
    return true;
}

static bool walk_table(struct walker *walker, const struct vb_step *step, char *iteration,
                       int64_t skip)
{
    if (step->body == VB_BODY_UNITS)
        return walk_units(walker, step, iteration, skip);
    const struct vb_block *blocks = vb_step_table(walker->program, step);
    const struct vb_step *steps = vb_step_table(walker->program, step);
    bool more = true;
    for (int64_t i = vb_step_find(walker->program, step, skip); more && i < step->length; i++)
        if (step->body == VB_BODY_STEPS) {
            more = walk_step(walker, &steps[i], iteration, vb_max(skip - steps[i].start, 0));
        } else {
            int64_t from = vb_max(skip, blocks[i].start);
            more =
                walk_run(walker, vb_displace(iteration, blocks[i].offset + from - blocks[i].start),
                         blocks[i + 1].start - from, step->element);
        }
    return more;
}

static bool walk_step(struct walker *walker, const struct vb_step *step, char *origin, int64_t skip)
{
    int64_t iterations = step->count - (skip ? skip / step->size : 0);
    char *iteration = vb_step_iteration(step, origin, &skip);
    for (; iterations > 0; iterations--, skip = 0, iteration = vb_displace(iteration, step->stride))
        if (step->body == VB_BODY_RUN
                ? !walk_run(walker, vb_displace(iteration, skip), step->size - skip, step->element)
                : !walk_table(walker, step, iteration, skip))
            return false;
    return true;
}

void vb_cursor_visit(struct vb_cursor *cursor, int64_t bytes, vb_run_visitor *visit, void *context)
{
    struct walker walker = {cursor->program, visit, context, bytes};
    if (bytes == 0)
        return;
    if (cursor->program)
        walk_step(&walker, &cursor->program->root, cursor->base, cursor->position);
    else
        walk_run(&walker, vb_cursor_address(cursor), bytes, VB_ELEMENT_BYTE);
    cursor->position += bytes - walker.left;
}

struct listing {
    struct iovec *list;
    int length, capacity;
};

static bool list_run(void *context, char *run, int64_t bytes, VB_UNUSED uint8_t element)
{
    struct listing *listing = context;
    struct iovec *last = listing->length ? &listing->list[listing->length - 1] : NULL;
    if (last && vb_displace(last->iov_base, (int64_t)last->iov_len) == run)
        last->iov_len += bytes;
    else if (listing->length < listing->capacity)
        listing->list[listing->length++] = (struct iovec){run, bytes};
    else
        return false;
    return true;
}

int vb_cursor_list(struct vb_cursor *cursor, struct iovec *list, int capacity, int64_t max_bytes)
{
    struct listing listing = {list, 0, capacity};
    vb_cursor_visit(cursor, vb_min(max_bytes, vb_cursor_remaining(cursor)), list_run, &listing);
    return listing.length;
}

struct device_copy {
    const struct vb_memory_kind *memory;
    char *packed; // Advances.
    bool packing;
};

static bool copy_device_run(void *context, char *run, int64_t bytes, VB_UNUSED uint8_t element)
{
    struct device_copy *job = context;
    job->memory->copy(job->packing ? job->packed : run, job->packing ? run : job->packed, bytes);
    job->packed += bytes;
    return true;
}

// All data that is not plain is copied here.
static void move(const struct vb_cursor *cursor, char *packed, int64_t bytes, bool packing)
{
    if (vb_unlikely(cursor->memory)) {
        struct vb_cursor runs = *cursor;
        vb_cursor_visit(&runs, bytes, copy_device_run,
                        &(struct device_copy){cursor->memory, packed, packing});
    } else if (bytes) {
        vb_program_move(cursor->program, cursor->base, cursor->position, packed, bytes, packing);
    }
}

static bool is_piece(const struct vb_cursor *cursor, int64_t bytes)
{
    return bytes > MIN_PIECE && bytes <= MAX_PIECE && vb_cursor_block_size(cursor) < MIN_PIECE;
}

static VB_NOINLINE void gather_staged(struct vb_cursor cursor, char *packed, int64_t bytes,
                                      void *(*copy)(void *, const void *, size_t))
{
    _Alignas(VB_CACHE_LINE) char stage[PIECE_STAGE_BYTES];
    for (int64_t part; bytes > 0; bytes -= part, packed += part, cursor.position += part) {
        part = vb_min(bytes, PIECE_STAGE_BYTES);
        move(&cursor, stage, part, true);
        __asm__("" : "+r"(part)); // Hides its bound, or the compiler puts a slower copy in line.
        copy(packed, stage, part);
    }
}

void vb_cursor_gather(const struct vb_cursor *cursor, void *packed, int64_t bytes)
{
    move(cursor, packed, bytes, true);
}

void vb_cursor_pack_shared(struct vb_cursor *cursor, void *packed, int64_t bytes,
                           enum vb_store store)
{
    if (store == VB_STORE_PAST_CACHE && vb_cursor_is_plain(cursor)) {
        vb_copy_past_cache(packed, vb_cursor_address(cursor), bytes);
    } else if (store == VB_STORE_PAST_CACHE) {
        gather_staged(*cursor, packed, bytes, vb_copy_past_cache);
    } else if (store == VB_STORE_FOREIGN_LINES && is_piece(cursor, bytes)) {
        gather_staged(*cursor, packed, bytes, vb_memcpy);
    } else {
        vb_cursor_pack(cursor, packed, bytes);
        return;
    }
    cursor->position += bytes;
}

void vb_cursor_scatter(const struct vb_cursor *cursor, const void *packed, int64_t bytes)
{
    if (is_piece(cursor, bytes))
        for (int64_t at = 0; at < bytes; at += VB_CACHE_LINE)
            __builtin_prefetch((const char *)packed + at);
    move(cursor, (char *)packed, bytes, false);
}

static bool fill_run(void *from, char *run, int64_t bytes, VB_UNUSED uint8_t element)
{
    vb_cursor_pack(from, run, bytes);
    return true;
}

static bool drain_run(void *to, char *run, int64_t bytes, VB_UNUSED uint8_t element)
{
    vb_cursor_unpack(to, run, bytes);
    return true;
}

static VB_NOINLINE void copy_staged(struct vb_cursor *to, struct vb_cursor *from, int64_t bytes)
{
    _Alignas(VB_CACHE_LINE) char stage[STAGE_BYTES];
    for (int64_t piece; bytes > 0; bytes -= piece) {
        piece = vb_min(bytes, STAGE_BYTES);
        vb_cursor_pack(from, stage, piece);
        vb_cursor_unpack(to, stage, piece);
    }
}

void vb_cursor_copy(struct vb_cursor *to, struct vb_cursor *from, int64_t bytes)
{
    if (vb_cursor_is_plain(to)) {
        vb_cursor_pack(from, vb_cursor_address(to), bytes);
        to->position += bytes;
    } else if (vb_cursor_is_plain(from)) {
        vb_cursor_unpack(to, vb_cursor_address(from), bytes);
        from->position += bytes;
    } else if (to->memory || from->memory ||
               vb_max(vb_cursor_block_size(to), vb_cursor_block_size(from)) < LONG_RUN) {
        copy_staged(to, from, bytes);
    } else if (vb_cursor_block_size(to) > vb_cursor_block_size(from)) {
        vb_cursor_visit(to, bytes, fill_run, from);
    } else {
        vb_cursor_visit(from, bytes, drain_run, to);
    }
}

int vb_copy(void *to, int64_t to_count, struct vb_type *to_type, const void *from,
            int64_t from_count, struct vb_type *from_type)
{
    struct vb_cursor target, source;
    vb_cursor_init(&target, to, to_count, to_type);
    vb_cursor_init(&source, from, from_count, from_type);
    if (to != from || to_type != from_type)
        vb_cursor_copy(&target, &source, vb_min(target.size, source.size));
    if (source.size > target.size)
        return vb_fail(MPI_ERR_TRUNCATE,
                       "%" PRId64 " bytes were sent to a buffer of %" PRId64
                       ". Make the receiving count and datatype at least as large.",
                       source.size, target.size);
    return MPI_SUCCESS;
}

char *vb_copy_to_host(const void *buffer, int64_t count, struct vb_type *type, void **allocated)
{
    // The user's function may assign whole structs, so the copy has their padding too.
    struct vb_span data = vb_type_span(type, count);
    struct vb_span padded = vb_span(type->lb, llabs(type->extent), type->extent, count);
    int64_t low = vb_min(data.offset, padded.offset) & -VB_CACHE_LINE;
    int64_t high = vb_max(data.offset + data.bytes, padded.offset + padded.bytes);
    *allocated = vb_alloc_aligned(VB_CACHE_LINE, vb_round_up(high - low + 1, VB_CACHE_LINE));
    char *copy = vb_displace(*allocated, -low);
    vb_copy(copy, count, type, buffer, count, type);
    return copy;
}
