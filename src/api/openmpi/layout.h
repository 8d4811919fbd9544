// The Open MPI ABI's handles and statuses. foreign/convert.h says what each function is for.
//
// A predefined handle is the address of an exported variable, and any other is the standard ABI's.
// No conversion follows a handle: an argument that the call ignores may hold anything.
#pragma once

#define VB_FOR_OPENMPI 1 // Also for a tool that lacks the build's flags.

#include "api/foreign/base.h"
#include "generated/openmpi/values.h"

typedef intptr_t vb_foreign_handle;

// A hash table by address, since a program may have copies of the variables anywhere in its own
// memory. They are at least 256 bytes long.
#define VB_OPENMPI_SLOT_BITS 9
VB_EXTERN struct vb_openmpi_variable {
    intptr_t address; // 0 in an empty slot.
    void *standard;   // NULL if Verbatim has no such object.
    const char *name;
    int fortran;
    enum vb_kind kind;
} vb_openmpi_slots[1 << VB_OPENMPI_SLOT_BITS];

// By the standard ABI's handle.
VB_EXTERN intptr_t vb_openmpi_predefined[VB_ELEMENT_HANDLES + VB_ELEMENT_IDS];

// The slot that has the address, or else an empty one.
static inline struct vb_openmpi_variable *vb_openmpi_slot(intptr_t address)
{
    uint32_t at = (uint32_t)(address >> 8) * 0x9e3779b1 >> (32 - VB_OPENMPI_SLOT_BITS);
    while (vb_openmpi_slots[at].address != address && vb_openmpi_slots[at].address)
        at = (at + 1) % VB_LENGTH(vb_openmpi_slots);
    return &vb_openmpi_slots[at];
}

VB_COLD void *vb_openmpi_refuse(const struct vb_openmpi_variable *variable);

// NOLINTBEGIN(performance-no-int-to-ptr): handles are pointers.
static inline void *vb_from_foreign_handle(intptr_t handle, enum vb_kind kind)
{
    if (kind == VB_KIND_COMM && handle == VB_FOREIGN_MPI_COMM_WORLD)
        return MPI_COMM_WORLD;
    if (kind == VB_KIND_REQUEST)
        return handle == VB_FOREIGN_MPI_REQUEST_NULL ? MPI_REQUEST_NULL : (void *)handle;
    const struct vb_openmpi_variable *variable = vb_openmpi_slot(handle);
    if (!variable->address)
        return (void *)handle;
    return vb_likely(variable->standard) ? variable->standard : vb_openmpi_refuse(variable);
}
// NOLINTEND(performance-no-int-to-ptr)

static inline intptr_t vb_to_foreign_handle(void *handle, VB_UNUSED enum vb_kind kind)
{
    uintptr_t value = (uintptr_t)handle;
    return value < VB_LENGTH(vb_openmpi_predefined) ? vb_openmpi_predefined[value]
                                                    : (intptr_t)handle;
}

int vb_foreign_handle_to_int(intptr_t handle, enum vb_kind kind);
intptr_t vb_foreign_handle_from_int(int value, enum vb_kind kind);

// Fortran's is the same, but aligned only as an integer.
typedef struct __attribute__((packed, aligned(4))) {
    int source, tag, error, cancelled;
    uint64_t bytes;
} vb_foreign_status;

static inline void vb_foreign_status_put(vb_foreign_status *status, uint64_t bytes, bool cancelled)
{
    status->cancelled = cancelled;
    status->bytes = bytes;
}

static inline int64_t vb_foreign_status_get(const vb_foreign_status *status, bool *cancelled)
{
    *cancelled = status->cancelled;
    return (int64_t)status->bytes;
}
