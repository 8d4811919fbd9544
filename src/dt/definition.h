// What a derived datatype keeps: the arguments it was made from, and a layout that reads the same
// whichever constructor was used.
#pragma once

#include "dt/type.h"
#include "util/counter.h"

// A constructor call. `values` are its numbers and arrays of numbers, in the order of its
// parameters: for MPI_Type_indexed, the count, then the block lengths, then the displacements.
struct vb_arguments {
    int combiner;
    bool large; // The call was the large-count form.
    int64_t value_count, type_count;
    int64_t *values;
    struct vb_type **types;
};

// Those of a constructor with one old type and no arrays.
#define VB_ARGUMENTS(combiner, large, old, ...)                                                    \
    (&(struct vb_arguments){combiner, large, VB_LENGTH(((int64_t[]){__VA_ARGS__})), 1,             \
                            (int64_t[]){__VA_ARGS__}, (struct vb_type *[]){old}})

// `count` blocks, each some copies of a type. Where an array is NULL, the scalar beside it applies.
struct vb_type_layout {
    int64_t count;
    int64_t length, *lengths;
    int64_t stride, *displacements; // In units.
    int64_t unit;                   // Bytes.
    struct vb_type *type, **types;
};

struct vb_derived {
    struct vb_arguments arguments;
    struct vb_type_layout layout;
    struct vb_type *inner; // An array's type is made of simpler ones, which the user never sees.
    int depth;
    int handles; // The references that are the user's.

    // Threads that keep using a committed type count their references by endpoint, and only the sum
    // has a meaning. MPI_Type_free adds that to the object's count.
    struct vb_endpoint_count *_Atomic uses;
    int shared_counts_left; // Until they do so; 0 if they never will.

    uint64_t serial; // For vb_type_serial(); 0 until that is asked.
    bool permanent;  // The standard counts it as predefined, so it cannot be freed.
};

static inline int64_t vb_block_length(const struct vb_type_layout *layout, int64_t block)
{
    return layout->lengths ? layout->lengths[block] : layout->length;
}

static inline struct vb_type *vb_block_type(const struct vb_type_layout *layout, int64_t block)
{
    return layout->types ? layout->types[block] : layout->type;
}

// In bytes; it fits 64 bits once the type exists, unless the block is empty.
static inline __int128 vb_block_displacement(const struct vb_type_layout *layout, int64_t block)
{
    return layout->displacements ? (__int128)layout->displacements[block] * layout->unit
                                 : (__int128)block * layout->stride * layout->unit;
}

// As vb_type_create(). An array's type takes over `inner`, which any other lacks.
int vb_type_build(const struct vb_arguments *arguments, struct vb_type *inner,
                  struct vb_type **type);

// For MPI_Type_commit, and for MPI_Type_free before it releases. The second may let go of the
// locks.
void vb_type_allow_parallel_use(struct vb_type *type);
void vb_type_end_parallel_use(struct vb_type *type);

// The inner type of a subarray or a distributed array, with its data and bounds.
int vb_subarray_expand(const struct vb_arguments *arguments, struct vb_type **type);
int vb_darray_expand(const struct vb_arguments *arguments, struct vb_type **type);

// Sets the size, bounds and flags of `type` from its layout.
int vb_type_measure(struct vb_type *type);

int vb_type_fail_overflow(void);
