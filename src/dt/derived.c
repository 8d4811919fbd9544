// The life of a derived datatype.
#include "dt/definition.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/pool.h"
#include <inttypes.h>

struct allocation {
    struct vb_type type;
    struct vb_derived derived;
};

// A type that is made for one message is not worth counts by endpoint.
#define SHARED_COUNTS 16

static struct vb_pool pool;

static struct vb_type_layout one_copy(struct vb_type *type)
{
    return (struct vb_type_layout){.count = 1, .length = 1, .type = type};
}

static struct vb_type_layout layout_of(const struct vb_arguments *arguments)
{
    int64_t *values = arguments->values;
    struct vb_type *old = arguments->type_count ? arguments->types[0] : NULL;
    struct vb_type_layout layout = {.count = values[0], .unit = 1, .type = old};
    switch (arguments->combiner) {
    case MPI_COMBINER_CONTIGUOUS:
        return (struct vb_type_layout){.count = 1, .length = values[0], .type = old};
    case MPI_COMBINER_VECTOR:
        layout.unit = old->extent;
        __attribute__((fallthrough));
    case MPI_COMBINER_HVECTOR:
        layout.length = values[1];
        layout.stride = values[2];
        return layout;
    case MPI_COMBINER_INDEXED_BLOCK:
        layout.unit = old->extent;
        __attribute__((fallthrough));
    case MPI_COMBINER_HINDEXED_BLOCK:
        layout.length = values[1];
        layout.displacements = values + 2;
        return layout;
    case MPI_COMBINER_INDEXED:
        layout.unit = old->extent;
        break;
    case MPI_COMBINER_STRUCT:
        layout.types = arguments->types;
        break;
    case MPI_COMBINER_HINDEXED:
        break;
    default:
        return one_copy(old);
    }
    layout.lengths = values + 1;
    layout.displacements = values + 1 + layout.count;
    return layout;
}

static int check_layout(const struct vb_type_layout *layout)
{
    if (layout->count < 0)
        return vb_fail(MPI_ERR_COUNT, "the count is %" PRId64 ". It cannot be negative.",
                       layout->count);
    for (int64_t i = 0; i < (layout->lengths ? layout->count : 1); i++)
        if (vb_block_length(layout, i) < 0)
            return vb_fail(MPI_ERR_ARG,
                           "block %" PRId64 " has length %" PRId64 ". It cannot be negative.", i,
                           vb_block_length(layout, i));
    return MPI_SUCCESS;
}

static int depth_of(const struct vb_type *type)
{
    return type && type->derived ? type->derived->depth : 0;
}

static int set_depth(struct vb_derived *derived)
{
    int64_t below = depth_of(derived->inner);
    for (int64_t i = 0; i < derived->arguments.type_count; i++)
        below = vb_max(below, depth_of(derived->arguments.types[i]));
    if (below >= VB_TYPE_MAX_DEPTH)
        return vb_fail(MPI_ERR_TYPE,
                       "datatypes nest at most %d deep. Put the parts side by side in one struct "
                       "or indexed type.",
                       VB_TYPE_MAX_DEPTH);
    derived->depth = (int)below + 1;
    return MPI_SUCCESS;
}

static int resize(struct vb_type *type, int64_t lb, int64_t extent)
{
    int64_t ub;
    if (__builtin_add_overflow(lb, extent, &ub) || extent == INT64_MIN)
        return vb_type_fail_overflow();
    type->lb = lb;
    type->extent = extent;
    type->has_lb_marker = type->has_ub_marker = true;
    type->dense = type->size == 0 || (type->contiguous && type->size == extent);
    return MPI_SUCCESS;
}

static int build(struct vb_type *type)
{
    struct vb_derived *derived = type->derived;
    const struct vb_arguments *arguments = &derived->arguments;
    int error;
    derived->layout = derived->inner ? one_copy(derived->inner) : layout_of(arguments);
    if ((error = check_layout(&derived->layout)) || (error = set_depth(derived)) ||
        (error = vb_type_measure(type)))
        return error;
    if (arguments->combiner == MPI_COMBINER_RESIZED)
        return resize(type, arguments->values[0], arguments->values[1]);
    return MPI_SUCCESS;
}

static struct vb_arguments copy_arguments(const struct vb_arguments *given)
{
    struct vb_arguments copy = *given;
    copy.values = vb_alloc_zeroed(given->value_count + 1, sizeof *copy.values);
    copy.types = vb_alloc_zeroed(given->type_count + 1, sizeof(struct vb_type *));
    for (int64_t i = 0; i < given->value_count; i++)
        copy.values[i] = given->values[i];
    for (int64_t i = 0; i < given->type_count; i++)
        vb_type_retain(copy.types[i] = given->types[i]);
    return copy;
}

int vb_type_build(const struct vb_arguments *arguments, struct vb_type *inner,
                  struct vb_type **type)
{
    struct allocation *new = vb_pool_get(&pool, sizeof(struct allocation));
    *new = (struct allocation){
        .type.derived = &new->derived,
        .derived = {.arguments = copy_arguments(arguments), .inner = inner, .handles = 1}};
    vb_object_init(&new->type.object, VB_KIND_TYPE);
    int error = build(&new->type);
    if (error)
        vb_type_release(&new->type);
    else
        *type = &new->type;
    return error;
}

void vb_type_allow_parallel_use(struct vb_type *type)
{
    if (type->derived && type->derived->handles && !type->derived->uses)
        type->derived->shared_counts_left = SHARED_COUNTS;
}

void vb_type_end_parallel_use(struct vb_type *type)
{
    struct vb_derived *derived = type->derived;
    if (derived->uses)
        vb_lock_all();
    for (int index = 0; derived->uses && index < VB_ENDPOINTS; index++)
        type->object.references += (int32_t)derived->uses[index].value;
    free(derived->uses);
    derived->uses = NULL;
    derived->shared_counts_left = 0;
}

// After false, the object's own count is to change, under the process's lock.
VB_NOINLINE static bool count_by_endpoint(struct vb_derived *derived, int change)
{
    if (!derived->uses) {
        vb_lock_process();
        if (derived->shared_counts_left && --derived->shared_counts_left == 0)
            derived->uses = vb_alloc_apart(VB_ENDPOINTS * sizeof *derived->uses);
    }
    if (derived->uses)
        derived->uses[31 - __builtin_clz(vb_locks_held())].value += change;
    return derived->uses;
}

void vb_type_retain(struct vb_type *type)
{
    if (type->derived && !(vb_is_threaded() && count_by_endpoint(type->derived, 1)))
        vb_object_retain(&type->object);
}

static VB_NOINLINE void destroy(struct vb_type *type)
{
    struct vb_derived *derived = type->derived;
    for (int64_t i = 0; i < derived->arguments.type_count; i++)
        vb_type_release(derived->arguments.types[i]);
    if (derived->inner)
        vb_type_release(derived->inner);
    free(derived->arguments.values);
    free(derived->arguments.types);
    free(type->programs[VB_MERGED]);
    free(type->programs[VB_TYPED]);
    free(type->name);
    type->committed = false;
    vb_object_retire(&type->object);
    vb_pool_put(&pool, type);
}

void vb_type_release(struct vb_type *type)
{
    if (type->derived && !(vb_is_threaded() && count_by_endpoint(type->derived, -1)) &&
        vb_object_release(&type->object))
        destroy(type);
}

const char *vb_type_name(const struct vb_type *type)
{
    if (type->name)
        return type->name;
    const char *standard = type->derived ? NULL : vb_elements[type - vb_element_types].name;
    return standard ? standard : "";
}
