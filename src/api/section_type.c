// A datatype names bytes of an array section as if the section had no gaps. This makes the datatype
// that names the same data, in the same order, where they really lie.
#include "dt/construct.h"
#include "dt/cursor.h"
#include "generated/bindings.h"
#include "util/diagnostic.h"
#include "util/map.h"
#include "util/memory.h"

#define MOST_DIMENSIONS 15

// `count` slices, `stride` bytes apart, of `bytes` bytes each. Those of level 0 are contiguous, and
// those of a higher level are each the whole of the level below.
struct section_level {
    int64_t count, stride, bytes;
};

// Some copies of a type that stays within its extent, with no gaps from one to the next.
struct section_run {
    struct vb_type *unit;
    int64_t at, bytes;
};

struct section_block {
    int64_t length, displacement;
    struct vb_type *type;
};

struct composer {
    struct section_level levels[MOST_DIMENSIONS + 1];
    int depth;
    struct vb_map slices; // From (unit, level) to a type whose extent is the level's stride.
    struct section_block *blocks;
    int64_t block_count, capacity;
    struct section_run pending;
    bool is_split;
    int error;
};

static int64_t bytes_of(const struct section_level *level)
{
    return level->count * level->bytes;
}

static void add_dimension(struct composer *composer, int64_t extent, int64_t stride)
{
    struct section_level *top = &composer->levels[composer->depth - 1];
    if (extent == 1)
        return;
    if (top->count == 1 && stride == top->bytes)
        top->bytes *= extent;
    else if (top->count == 1)
        *top = (struct section_level){extent, stride, top->bytes};
    else if (stride == top->count * top->stride)
        top->count *= extent;
    else
        composer->levels[composer->depth++] = (struct section_level){extent, stride, bytes_of(top)};
}

static int64_t index_at(const struct section_level *level, int64_t at)
{
    return at / level->bytes % level->count;
}

static void add_block(struct composer *composer, int64_t at, int64_t length, struct vb_type *type)
{
    int64_t displacement = at % composer->levels[0].bytes;
    for (int d = 0; d < composer->depth; d++)
        displacement += index_at(&composer->levels[d], at) * composer->levels[d].stride;
    if (composer->block_count == composer->capacity) {
        composer->capacity = 2 * composer->capacity + 8;
        composer->blocks =
            vb_realloc(composer->blocks, composer->capacity, sizeof(struct section_block));
    }
    composer->blocks[composer->block_count++] = (struct section_block){length, displacement, type};
}

// After an error it gives any type.
static struct vb_type *slice_of(struct composer *composer, struct vb_type *unit, int d)
{
    struct vb_key key = {(uintptr_t)unit, d};
    struct vb_type *row, *slice = vb_map_get(&composer->slices, key);
    if (slice)
        return slice;
    const struct section_level *level = &composer->levels[d];
    struct vb_type *part = d ? slice_of(composer, unit, d - 1) : unit;
    int64_t parts = d ? level[-1].count : level->bytes / unit->extent;
    int error = VB_TYPE_CREATE(&row, MPI_COMBINER_CONTIGUOUS, true, part, parts);
    if (!error) {
        error = VB_TYPE_CREATE(&slice, MPI_COMBINER_RESIZED, true, row, 0, level->stride);
        vb_type_release(row);
    }
    if (error) {
        composer->error = error;
        return unit;
    }
    vb_map_put(&composer->slices, key, slice);
    return slice;
}

// Whether each copy of the unit lies in one contiguous slice.
static bool avoids_gaps(const struct composer *composer, struct section_run run)
{
    int64_t piece = composer->levels[0].bytes, step = run.unit->extent;
    return run.at % piece + run.bytes <= piece || (piece % step == 0 && run.at % step == 0);
}

// Takes the largest slices that fit, so the blocks are few however long the run is.
static void add_run(struct composer *composer, struct section_run run)
{
    if (run.bytes && !avoids_gaps(composer, run)) {
        run.unit = vb_type_byte;
        composer->is_split = true;
    }
    for (int64_t taken; run.bytes > 0; run.at += taken, run.bytes -= taken) {
        int d = composer->depth - 1;
        while (d >= 0 &&
               (run.at % composer->levels[d].bytes || run.bytes < composer->levels[d].bytes))
            d--;
        const struct section_level *level = &composer->levels[vb_max(d, 0)];
        if (d < 0) {
            taken = vb_min(run.bytes, level->bytes - run.at % level->bytes);
            add_block(composer, run.at, taken / run.unit->extent, run.unit);
        } else {
            int64_t whole =
                vb_min(run.bytes / level->bytes, level->count - index_at(level, run.at));
            taken = whole * level->bytes;
            add_block(composer, run.at, whole, slice_of(composer, run.unit, d));
        }
    }
}

// False if it leaves the section: the data then end there.
static bool take_run(struct composer *composer, struct section_run run)
{
    int64_t room = run.at < 0 ? 0 : bytes_of(&composer->levels[composer->depth - 1]) - run.at;
    bool fits = run.bytes <= room;
    if (!fits)
        run.bytes = vb_max(room, 0) / run.unit->extent * run.unit->extent;
    struct section_run *pending = &composer->pending;
    if (pending->unit == run.unit && pending->at + pending->bytes == run.at) {
        pending->bytes += run.bytes;
    } else {
        add_run(composer, *pending);
        *pending = run;
    }
    return fits;
}

static bool visit(void *composer, char *run, int64_t bytes, uint8_t element)
{
    return take_run(composer,
                    (struct section_run){&vb_element_types[element], (intptr_t)run, bytes});
}

static void take_data(struct composer *composer, int64_t count, struct vb_type *type)
{
    bool stays_inside = type->true_lb >= 0 && type->true_lb + type->true_extent <= type->extent;
    if (stays_inside && composer->levels[0].bytes % type->extent == 0) {
        take_run(composer, (struct section_run){type, 0, count * type->extent});
    } else {
        struct vb_cursor cursor;
        vb_cursor_init_program(&cursor, NULL, count * type->size, vb_type_program(type, VB_TYPED));
        vb_cursor_visit(&cursor, cursor.size, visit, composer);
    }
    add_run(composer, composer->pending);
}

static int assemble(const struct composer *composer, struct vb_type **type)
{
    int64_t count = composer->block_count;
    struct vb_arguments arguments = {.combiner = MPI_COMBINER_STRUCT,
                                     .large = true,
                                     .value_count = 1 + 2 * count,
                                     .type_count = count,
                                     .values = vb_alloc_zeroed(1 + 2 * count, sizeof(int64_t)),
                                     .types = vb_alloc_zeroed(1 + count, sizeof(void *))};
    arguments.values[0] = count;
    for (int64_t at = 0; at < count; at++) {
        arguments.values[1 + at] = composer->blocks[at].length;
        arguments.values[1 + count + at] = composer->blocks[at].displacement;
        arguments.types[at] = composer->blocks[at].type;
    }
    int error = vb_type_create(&arguments, type);
    free(arguments.values);
    free(arguments.types);
    return error;
}

int vb_api_type_create_section(int64_t count, struct vb_type *old, MPI_Aint element_size, int ndims,
                               const MPI_Aint extents[], const MPI_Aint strides[],
                               struct vb_type **type, int *is_split)
{
    bool is_valid = element_size > 0 && ndims <= MOST_DIMENSIONS;
    for (int d = 0; d < ndims; d++)
        is_valid &= extents[d] > 0;
    if (!is_valid)
        return vb_fail(MPI_ERR_ARG, "the section is empty, or has more than %d dimensions.",
                       MOST_DIMENSIONS);
    struct composer composer = {
        .levels = {{1, 0, element_size}}, .depth = 1, .error = vb_type_check_count(old, count)};
    for (int d = 0; d < ndims; d++)
        add_dimension(&composer, extents[d], strides[d]);
    if (!composer.error && old->size)
        take_data(&composer, count, old);
    int error = composer.error ? composer.error : assemble(&composer, type);
    if (!error) {
        if ((*type)->size) // An accumulate still knows the pairs and numbers that a gap divides.
            (*type)->element = old->element;
        vb_type_commit(*type);
    }
    *is_split = composer.is_split;
    size_t position = 0;
    for (struct vb_type *slice; (slice = vb_map_next(&composer.slices, &position));)
        vb_type_release(slice);
    vb_map_clear(&composer.slices);
    free(composer.blocks);
    return error;
}

int vb_api_type_get_element(MPI_Datatype datatype, MPI_Datatype *element)
{
    bool is_element = (uintptr_t)datatype - VB_ELEMENT_HANDLES < VB_ELEMENT_IDS;
    struct vb_type *type = is_element ? vb_type_of(datatype) : vb_object_of(datatype, VB_KIND_TYPE);
    if (!type || !type->committed)
        return MPI_ERR_TYPE;
    *element = type->element == VB_ELEMENT_MIXED ? MPI_DATATYPE_NULL
                                                 : vb_type_handle(&vb_element_types[type->element]);
    return MPI_SUCCESS;
}
