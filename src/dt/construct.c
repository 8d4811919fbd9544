#include "dt/construct.h"
#include "util/memory.h"

int vb_type_create(const struct vb_arguments *arguments, struct vb_type **type)
{
    struct vb_type *inner = NULL;
    int error = MPI_SUCCESS;
    if (arguments->combiner == MPI_COMBINER_SUBARRAY)
        error = vb_subarray_expand(arguments, &inner);
    else if (arguments->combiner == MPI_COMBINER_DARRAY)
        error = vb_darray_expand(arguments, &inner);
    return error ? error : vb_type_build(arguments, inner, type);
}

// One parameter's numbers, of either width.
struct numbers {
    int64_t count;
    const int64_t *wide;
    const int *ints;
};

static int create_from(struct vb_arguments arguments, const struct numbers *parts, size_t count,
                       struct vb_type **type)
{
    for (const struct numbers *part = parts; part < parts + count; part++)
        arguments.value_count += vb_max(part->count, 0);
    int64_t *next = arguments.values = vb_alloc_zeroed(arguments.value_count, sizeof *next);
    for (const struct numbers *part = parts; part < parts + count; part++)
        for (int64_t i = 0; i < part->count; i++)
            *next++ = part->wide ? part->wide[i] : part->ints[i];
    int error = vb_type_create(&arguments, type);
    free(arguments.values);
    return error;
}

int vb_type_create_list(int combiner, bool large, int64_t count, const int64_t *lengths,
                        const int64_t *displacements, struct vb_type *const *types,
                        struct vb_type **type)
{
    bool even = combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK;
    struct numbers parts[] = {
        {1, .wide = &count}, {even ? 1 : count, .wide = lengths}, {count, .wide = displacements}};
    struct vb_arguments list = {combiner, large, .types = (struct vb_type **)types,
                                .type_count = combiner == MPI_COMBINER_STRUCT ? count : 1};
    return create_from(list, parts, VB_LENGTH(parts), type);
}

int vb_type_create_subarray(bool large, int ndims, const int64_t *sizes, const int64_t *subsizes,
                            const int64_t *starts, int order, struct vb_type *old,
                            struct vb_type **type)
{
    struct numbers parts[] = {{1, .ints = &ndims},
                              {ndims, .wide = sizes},
                              {ndims, .wide = subsizes},
                              {ndims, .wide = starts},
                              {1, .ints = &order}};
    struct vb_arguments array = {MPI_COMBINER_SUBARRAY, large, .type_count = 1, .types = &old};
    return create_from(array, parts, VB_LENGTH(parts), type);
}

int vb_type_create_darray(bool large, int size, int rank, int ndims, const int64_t *sizes,
                          const int *distributions, const int *dargs, const int *grid, int order,
                          struct vb_type *old, struct vb_type **type)
{
    int first[] = {size, rank, ndims};
    struct numbers parts[] = {
        {3, .ints = first},     {ndims, .wide = sizes}, {ndims, .ints = distributions},
        {ndims, .ints = dargs}, {ndims, .ints = grid},  {1, .ints = &order}};
    struct vb_arguments array = {MPI_COMBINER_DARRAY, large, .type_count = 1, .types = &old};
    return create_from(array, parts, VB_LENGTH(parts), type);
}

void vb_type_commit(struct vb_type *type)
{
    if (!type->dense)
        vb_type_program(type, VB_MERGED);
    if (!type->committed) // Fortran reads it with no lock.
        type->committed = true;
}

struct vb_type *vb_type_hand_out(struct vb_type *type)
{
    if (!vb_type_is_predefined(type)) {
        vb_type_retain(type);
        type->derived->handles++;
    }
    return type;
}
