// Making derived datatypes.
#pragma once

#include "dt/definition.h"

// Copies and checks the arguments. The new type has one reference and is not committed.
int vb_type_create(const struct vb_arguments *arguments, struct vb_type **type);

// The same for the constructors that take arrays. The two with one block length point at it, and
// all but a struct at their one old type.
int vb_type_create_list(int combiner, bool large, int64_t count, const int64_t *lengths,
                        const int64_t *displacements, struct vb_type *const *types,
                        struct vb_type **type);
int vb_type_create_subarray(bool large, int ndims, const int64_t *sizes, const int64_t *subsizes,
                            const int64_t *starts, int order, struct vb_type *old,
                            struct vb_type **type);
// Whether a new type's extent covers the padding of its parts, as in Open MPI, and not only their
// data, as in the standard. It matters only with unaligned displacements.
VB_EXTERN bool vb_type_nests_padding;

// A block size of 19 in `dargs`, where 19 itself is MPI_DISTRIBUTE_DFLT_DARG. Only other ABIs can
// ask for it.
#define VB_DARG_19 INT32_MIN

int vb_type_create_darray(bool large, int size, int rank, int ndims, const int64_t *sizes,
                          const int *distributions, const int *dargs, const int *grid, int order,
                          struct vb_type *old, struct vb_type **type);

void vb_type_commit(struct vb_type *type);

static inline bool vb_type_is_predefined(const struct vb_type *type)
{
    return !type->derived || type->derived->permanent;
}

// Gives the user one more handle of the type, which is theirs to free unless it is predefined.
struct vb_type *vb_type_hand_out(struct vb_type *type);

#define VB_TYPE_CREATE(result, ...) vb_type_create(VB_ARGUMENTS(__VA_ARGS__), result)
