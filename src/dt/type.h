// Datatypes: what every layer may ask of one. dt/construct.h makes them; dt/cursor.h runs them.
#pragma once

#include "dt/element.h"
#include "dt/program.h"
#include "util/object.h"
#include <mpi.h>

// Constructors nest at most this deep.
#define VB_TYPE_MAX_DEPTH 1024

struct vb_type {
    struct vb_object object;
    bool committed;
    bool dense;      // Any count of it is one run of bytes, from buffer + true_lb.
    bool contiguous; // One copy of it is such a run.
    bool ascending;  // Within one copy, each byte of data lies after the one before.
    uint8_t element; // The one element it is made of, or VB_ELEMENT_MIXED, or VB_ELEMENT_NONE.
    bool has_lb_marker, has_ub_marker;
    uint8_t alignment;
    int64_t size, lb, extent, true_lb, true_extent;
    int64_t elements;                       // Basic elements in one copy; a pair has two.
    struct vb_program *_Atomic programs[2]; // By enum vb_form; made on first use.
    struct vb_derived *derived;             // How it was constructed; NULL for an element.
    char *name;                             // NULL until the user sets one.
};

// By element id. An id that names no element has an entry that is not `committed`.
VB_EXTERN struct vb_type vb_element_types[VB_ELEMENT_IDS];

#define vb_type_byte (&vb_element_types[VB_ELEMENT_BYTE])

// Does not check the handle. MPI_DATATYPE_NULL gives an empty type that is not committed.
static inline struct vb_type *vb_type_of(MPI_Datatype handle)
{
    uintptr_t id = (uintptr_t)handle - VB_ELEMENT_HANDLES;
    return vb_likely(id < VB_ELEMENT_IDS) ? &vb_element_types[id] : (struct vb_type *)handle;
}

static inline bool vb_type_is_element(const struct vb_type *type)
{
    return (uintptr_t)type - (uintptr_t)vb_element_types < sizeof vb_element_types;
}

static inline MPI_Datatype vb_type_handle(const struct vb_type *type)
{
    if (vb_type_is_element(type))
        return (MPI_Datatype)(uintptr_t)(VB_ELEMENT_HANDLES + (type - vb_element_types));
    return (MPI_Datatype)type;
}

// An operation that outlives its MPI call holds a reference, unless its cursor is dense.
void vb_type_retain(struct vb_type *type);
void vb_type_release(struct vb_type *type);

// The user's name for it, or the standard's, or "".
const char *vb_type_name(const struct vb_type *type);

// Lives as long as the type.
const struct vb_program *vb_type_program(struct vb_type *type, enum vb_form form);

// Whether `count` copies are one run of bytes, from buffer + true_lb.
static inline bool vb_type_is_run(const struct vb_type *type, int64_t count)
{
    return vb_likely(type->dense) || count == 0 || (count == 1 && type->contiguous);
}

static inline bool vb_type_ascends(const struct vb_type *type, int64_t count)
{
    return type->ascending && (count <= 1 || type->extent >= type->true_extent);
}

// The smallest range of bytes, relative to the buffer, that holds all the data of `count` copies.
// Scratch space for them is `vb_alloc(span.bytes) - span.offset`.
struct vb_span {
    int64_t offset, bytes;
};

static inline struct vb_span vb_span(int64_t true_lb, int64_t true_extent, int64_t extent,
                                     int64_t count)
{
    if (count == 0 || true_extent == 0)
        return (struct vb_span){0, 0};
    int64_t last = (count - 1) * extent;
    return (struct vb_span){true_lb + vb_min(last, 0), true_extent + (last < 0 ? -last : last)};
}

static inline struct vb_span vb_type_span(const struct vb_type *type, int64_t count)
{
    return vb_span(type->true_lb, type->true_extent, type->extent, count);
}

// MPI_SUCCESS, or MPI_ERR_COUNT if the size or the span of `count` copies overflows 63 bits.
int vb_type_check_count(const struct vb_type *type, int64_t count);

// The basic elements in the first `bytes` bytes of data, or MPI_UNDEFINED if those end within one.
int64_t vb_type_elements_in(const struct vb_type *type, int64_t bytes);
// The reverse, for MPI_Status_set_elements.
int64_t vb_type_bytes_in(const struct vb_type *type, int64_t elements);
