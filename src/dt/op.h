// Reduction operations. A predefined one's id is the low byte of its handle in the standard ABI,
// which names it on the wire too.
#pragma once

#include "dt/cursor.h"
#include "dt/simd.h"
#include <stdatomic.h>

enum vb_op_id {
    VB_OP_USER = 0,
    VB_OP_NULL = 0x20,
    VB_OP_SUM = 0x21,
    VB_OP_MIN = 0x22,
    VB_OP_MAX = 0x23,
    VB_OP_PROD = 0x24,
    VB_OP_BAND = 0x28,
    VB_OP_BOR = 0x29,
    VB_OP_BXOR = 0x2a,
    VB_OP_LAND = 0x30,
    VB_OP_LOR = 0x31,
    VB_OP_LXOR = 0x32,
    VB_OP_MINLOC = 0x38,
    VB_OP_MAXLOC = 0x39,
    VB_OP_REPLACE = 0x3c,
    VB_OP_NO_OP = 0x3d,
};

#define VB_OP_IDS 0x20 // Predefined ids are VB_OP_NULL and the next ones.

typedef void vb_any_function(void);

// Calls a user's function with the argument types of the interface that created it. The lock is
// released, and `count` is at most INT_MAX.
typedef void vb_op_adapter(vb_any_function *function, const void *in, void *inout, int64_t count,
                           struct vb_type *type);

struct vb_op {
    struct vb_object object;
    uint8_t id; // enum vb_op_id
    bool commutative;
    const char *name; // NULL in an entry of vb_predefined_ops that is no operation.
    vb_op_adapter *adapter;
    vb_any_function *function;
};

VB_EXTERN struct vb_op vb_predefined_ops[VB_OP_IDS];

static inline struct vb_op *vb_op_with_id(uint8_t id)
{
    return &vb_predefined_ops[id - VB_OP_NULL];
}

// Does not check the handle.
static inline struct vb_op *vb_op_of(MPI_Op handle)
{
    uintptr_t index = (uintptr_t)handle - VB_OP_NULL;
    return vb_likely(index < VB_OP_IDS) ? &vb_predefined_ops[index] : (struct vb_op *)handle;
}

// Such an operation must run on an application's thread, and releases the lock meanwhile.
static inline bool vb_op_is_user(const struct vb_op *op)
{
    return op->id == VB_OP_USER;
}

static inline MPI_Op vb_op_handle(const struct vb_op *op)
{
    return vb_op_is_user(op) ? (MPI_Op)op : (MPI_Op)(uintptr_t)op->id;
}

struct vb_op *vb_op_create(vb_op_adapter *adapter, vb_any_function *function, bool commutative);
void vb_op_retain(struct vb_op *op);
void vb_op_release(struct vb_op *op);

// MPI_SUCCESS or MPI_ERR_OP. A predefined operation takes the elements that the standard allows it,
// and derived types made of one such element. A reduction refuses MPI_REPLACE and MPI_NO_OP; an
// accumulate refuses a user's operation. The functions below trust that the check was made.
int vb_op_check(const struct vb_op *op, const struct vb_type *type);
int vb_op_check_accumulate(const struct vb_op *op, const struct vb_type *type);

// out = a op b, for `count` copies of any type, in any kinds of memory. Holes stay untouched. `out`
// may be `a` or `b`; otherwise it overlaps neither.
void vb_op_combine(const struct vb_op *op, const void *a, const void *b, void *out, int64_t count,
                   struct vb_type *type);

// out = a op b over `count` packed elements, at any alignment. `out` may be `a` or `b`.
typedef void vb_kernel(const void *a, const void *b, void *out, int64_t count);

// By operation and element, the kernels of all levels of dt/simd.h, once they have been looked up.
VB_EXTERN vb_kernel *const *_Atomic vb_op_kernels[VB_OP_NULL + VB_OP_IDS][VB_ELEMENT_IDS];
VB_COLD vb_kernel *const *vb_op_look_up_kernels(const struct vb_op *op, uint8_t element);

// For hot paths, in the host's memory. NULL unless the operation is predefined, computes (so not
// MPI_REPLACE or MPI_NO_OP) and allows the element.
static inline vb_kernel *vb_op_kernel(const struct vb_op *op, uint8_t element)
{
    vb_kernel *const *known =
        atomic_load_explicit(&vb_op_kernels[op->id][element], memory_order_relaxed);
    return (vb_likely(known) ? known : vb_op_look_up_kernels(op, element))[vb_simd_level()];
}

// target = packed op target over the target's next `bytes`, a whole number of elements, and moves
// past them. For any predefined operation. `packed` is in the host's memory; with MPI_NO_OP, it is
// not read.
void vb_op_accumulate(const struct vb_op *op, uint8_t element, struct vb_cursor *target,
                      const void *packed, int64_t bytes);
