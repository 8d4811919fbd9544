// Subarrays and distributed arrays, built one dimension at a time from vectors.
#include "dt/construct.h"
#include "dt/definition.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <inttypes.h>

// Of the `size` indexes in a dimension, `block` are taken from `first` on, and again every
// `period`.
struct dimension {
    int64_t size, first, block, period;
};

// `count` copies of `type`, `stride` bytes apart.
static int spaced(int64_t count, int64_t stride, struct vb_type *type, struct vb_type **result)
{
    return vb_type_build(VB_ARGUMENTS(MPI_COMBINER_HVECTOR, true, type, count, 1, stride), NULL,
                         result);
}

// The dimension's whole blocks and the short one that may end it. One index is an `item`, and
// `pitch` bytes from the next.
static int select_indexes(const struct dimension *dimension, struct vb_type *item, int64_t pitch,
                          struct vb_type **result)
{
    int64_t first = vb_min(dimension->first, dimension->size), left = dimension->size - first;
    int64_t block = vb_min(dimension->block, left),
            period = vb_max(vb_min(dimension->period, left), 1);
    int64_t whole = block ? (left - block) / period + 1 : 0;
    int64_t rest = block ? vb_max(left - (whole - 1) * period - period, 0) : 0;
    int64_t values[] = {2, 1, 1, first * pitch, (dimension->size - rest) * pitch};
    struct vb_type *parts[3] = {0};
    int error;
    if (!(error = spaced(block, pitch, item, &parts[2])) &&
        !(error = spaced(whole, period * pitch, parts[2], &parts[0])) &&
        !(error = spaced(rest, pitch, item, &parts[1])))
        error = vb_type_build(
            &(struct vb_arguments){MPI_COMBINER_STRUCT, true, VB_LENGTH(values), 2, values, parts},
            NULL, result);
    for (size_t i = 0; i < VB_LENGTH(parts); i++)
        if (parts[i])
            vb_type_release(parts[i]);
    return error;
}

static int expand(const struct dimension *dimensions, int64_t count, int64_t order,
                  struct vb_type *old, struct vb_type **result)
{
    if (order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN)
        return vb_fail(MPI_ERR_ARG,
                       "the order is %" PRId64 ". Use MPI_ORDER_C or MPI_ORDER_FORTRAN.", order);
    int error = MPI_SUCCESS;
    int64_t pitch = old->extent;
    struct vb_type *item = old;
    vb_type_retain(item);
    for (int64_t i = 0; i < count; i++) {
        const struct dimension *dimension = &dimensions[order == MPI_ORDER_C ? count - 1 - i : i];
        struct vb_type *row = NULL;
        int64_t row_pitch;
        error = __builtin_mul_overflow(pitch, dimension->size, &row_pitch)
                    ? vb_type_fail_overflow()
                    : select_indexes(dimension, item, pitch, &row);
        vb_type_release(item);
        if (error)
            return error;
        item = row;
        pitch = row_pitch;
    }
    error = vb_type_build(VB_ARGUMENTS(MPI_COMBINER_RESIZED, true, item, 0, pitch), NULL, result);
    vb_type_release(item);
    return error;
}

static int check_dimension_count(int64_t count)
{
    if (count < 1)
        return vb_fail(MPI_ERR_ARG, "the array has %" PRId64 " dimensions. It needs at least one.",
                       count);
    return MPI_SUCCESS;
}

int vb_subarray_expand(const struct vb_arguments *arguments, struct vb_type **type)
{
    int64_t count = arguments->values[0];
    int error = check_dimension_count(count);
    if (error)
        return error;
    const int64_t *sizes = arguments->values + 1, *subsizes = sizes + count;
    const int64_t *starts = subsizes + count, *order = starts + count;
    struct dimension *dimensions = vb_alloc_zeroed(count, sizeof *dimensions);
    for (int64_t i = 0; i < count && !error; i++) {
        dimensions[i] = (struct dimension){sizes[i], starts[i], subsizes[i], INT64_MAX};
        if (sizes[i] < 0 || subsizes[i] < 0 || starts[i] < 0 || starts[i] > sizes[i] - subsizes[i])
            error = vb_fail(MPI_ERR_ARG,
                            "in dimension %" PRId64 ", %" PRId64 " items from index %" PRId64
                            " do not lie within the array's %" PRId64 ".",
                            i, subsizes[i], starts[i], sizes[i]);
    }
    if (!error)
        error = expand(dimensions, count, *order, arguments->types[0], type);
    free(dimensions);
    return error;
}

static int64_t saturated_product(int64_t a, int64_t b)
{
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

// The block length of a distribution over `processes`; 0 if its arguments are bad.
static int64_t block_length(int64_t size, int64_t distribution, int64_t given, int64_t processes)
{
    int64_t length = given == VB_DARG_19 ? MPI_DISTRIBUTE_DFLT_DARG : given;
    int64_t even = vb_max(size / processes + (size % processes != 0), 1);
    switch (distribution) {
    case MPI_DISTRIBUTE_NONE:
        return processes == 1 ? even : 0;
    case MPI_DISTRIBUTE_BLOCK:
        return given == MPI_DISTRIBUTE_DFLT_DARG ? even : length >= even ? length : 0;
    case MPI_DISTRIBUTE_CYCLIC:
        return given == MPI_DISTRIBUTE_DFLT_DARG ? 1 : vb_max(length, 0);
    default:
        return 0;
    }
}

static int check_grid(int64_t size, int64_t rank, const int64_t *grid, int64_t count)
{
    int64_t product = 1;
    for (int64_t i = 0; i < count; i++)
        product = saturated_product(product, vb_max(grid[i], 0));
    if (size < 1 || product != size)
        return vb_fail(MPI_ERR_ARG,
                       "the process grid holds %" PRId64 " processes, but the size is %" PRId64
                       ". They must be equal and positive.",
                       product, size);
    if (rank < 0 || rank >= size)
        return vb_fail(MPI_ERR_RANK, "rank %" PRId64 " is not in a grid of %" PRId64 " processes.",
                       rank, size);
    return MPI_SUCCESS;
}

int vb_darray_expand(const struct vb_arguments *arguments, struct vb_type **type)
{
    int64_t rank = arguments->values[1], count = arguments->values[2];
    int error = check_dimension_count(count);
    if (error)
        return error;
    const int64_t *sizes = arguments->values + 3, *distributions = sizes + count;
    const int64_t *given = distributions + count, *grid = given + count, *order = grid + count;
    error = check_grid(arguments->values[0], rank, grid, count);
    struct dimension *dimensions = vb_alloc_zeroed(count, sizeof *dimensions);
    // The grid is in C order, whatever the array's is.
    for (int64_t i = count - 1; i >= 0 && !error; rank /= grid[i--]) {
        int64_t block = block_length(sizes[i], distributions[i], given[i], grid[i]);
        dimensions[i] = (struct dimension){sizes[i], saturated_product(rank % grid[i], block),
                                           block, saturated_product(grid[i], block)};
        if (sizes[i] < 0 || block == 0)
            error =
                vb_fail(MPI_ERR_ARG,
                        "dimension %" PRId64 ", of %" PRId64 " items, cannot be dealt to %" PRId64
                        " processes by distribution %" PRId64 " with argument %" PRId64
                        ". Blocks must be positive and, unless cyclic, cover the dimension; "
                        "MPI_DISTRIBUTE_NONE needs one process.",
                        i, sizes[i], grid[i], distributions[i], given[i]);
    }
    if (!error)
        error = expand(dimensions, count, *order, arguments->types[0], type);
    free(dimensions);
    return error;
}
