// Checks of arguments by kind, for the generated entry points. A check that fails records the
// call's error, and none does anything once there is one. `name` is the parameter's.
#pragma once

#include "api/call.h"
#include "api/locks.h"
#include "api/origin.h"
#include "core/comm.h"
#include "core/topology.h"
#include "dt/op.h"
#include "osc/window.h"
#include <limits.h>

// Fails with a message that starts with the parameter's name. Returns NULL.
VB_COLD void *vb_check_fail(struct vb_call *call, int error, const char *name, const char *format,
                            ...) VB_PRINTF(4, 5);

void vb_check_that(struct vb_call *call, bool valid, int error, const char *name, int64_t value,
                   const char *expected);

// True if the call has no error.
bool vb_check_address(struct vb_call *call, const char *name, uintptr_t address);
#define vb_check_pointer(call, name, pointer) vb_check_address(call, name, (uintptr_t)(pointer))

void vb_check_dest(struct vb_call *call, const char *name, int rank, const struct vb_comm *comm);
void vb_check_source(struct vb_call *call, const char *name, int rank, const struct vb_comm *comm);
void vb_check_root(struct vb_call *call, const char *name, int rank, const struct vb_comm *comm);
void vb_check_target(struct vb_call *call, const char *name, int rank, const struct vb_win *win);
void vb_check_tag(struct vb_call *call, const char *name, int tag, bool receives);
void vb_check_receive_tag(struct vb_call *call, const char *name, int tag,
                          const struct vb_comm *comm);

// These give the object behind a handle, or NULL.
struct vb_comm *vb_check_comm(struct vb_call *call, const char *name, MPI_Comm handle);
struct vb_comm *vb_check_intracomm(struct vb_call *call, const char *name, MPI_Comm handle);
struct vb_comm *vb_check_neighborhood(struct vb_call *call, const char *name, MPI_Comm handle);
struct vb_win *vb_check_win(struct vb_call *call, const char *name, MPI_Win handle);
struct vb_file *vb_check_file(struct vb_call *call, const char *name, MPI_File handle);
struct vb_session *vb_check_session(struct vb_call *call, const char *name, MPI_Session handle);
struct vb_group *vb_check_group(struct vb_call *call, const char *name, MPI_Group handle);
struct vb_info *vb_check_info(struct vb_call *call, const char *name, MPI_Info handle);
struct vb_request *vb_check_request(struct vb_call *call, const char *name, MPI_Request handle);
struct vb_message *vb_check_message(struct vb_call *call, const char *name, MPI_Message handle);
struct vb_errhandler *vb_check_errhandler(struct vb_call *call, const char *name,
                                          MPI_Errhandler handle);
struct vb_errhandler *vb_check_handler(struct vb_call *call, const char *name,
                                       MPI_Errhandler handle);
struct vb_type *vb_check_type(struct vb_call *call, const char *name, MPI_Datatype handle);
struct vb_type *vb_check_datatype(struct vb_call *call, const char *name, MPI_Datatype handle);
struct vb_op *vb_check_op(struct vb_call *call, const char *name, MPI_Op handle);
struct vb_op *vb_check_reduction(struct vb_call *call, const char *name, MPI_Op handle,
                                 const struct vb_type *type);
struct vb_op *vb_check_accumulation(struct vb_call *call, const char *name, MPI_Op handle,
                                    const struct vb_type *type, int64_t count);

void vb_check_buffer(struct vb_call *call, const char *name, const void *buffer,
                     bool may_be_in_place, enum vb_direction way, int64_t count,
                     const struct vb_type *type);

// The blocks share `type`, or else each has one of `types`.
void vb_check_blocks(struct vb_call *call, const char *name, const void *buffer,
                     bool may_be_in_place, enum vb_direction way, int blocks, const int64_t *counts,
                     const struct vb_type *type, struct vb_type *const *types);

// True if the call has no error.
bool vb_check_array(struct vb_call *call, const char *name, const void *array, int64_t length);

bool vb_are_all_zero(const int64_t *values, int64_t length);
void vb_check_none_negative(struct vb_call *call, const char *name, const int64_t *values,
                            int64_t length, int error);
void vb_check_requests(struct vb_call *call, const char *name, const MPI_Request *handles,
                       int length, bool may_be_null);

// These give arrays that last until the call leaves.
int64_t *vb_widen(struct vb_call *call, const char *name, const int *values, int64_t length);
struct vb_type **vb_check_types(struct vb_call *call, const char *name, const MPI_Datatype *handles,
                                int64_t length);
struct vb_type **vb_check_datatypes(struct vb_call *call, const char *name,
                                    const MPI_Datatype *handles, int64_t length,
                                    const int64_t *counts);
struct vb_info **vb_check_infos(struct vb_call *call, const char *name, const MPI_Info *handles,
                                int64_t length);

static inline int vb_narrow(int64_t value)
{
    return value < INT_MIN || value > INT_MAX ? MPI_UNDEFINED : (int)value;
}

static inline bool vb_is_root(const struct vb_comm *comm, int root)
{
    return root == (comm->is_inter ? MPI_ROOT : comm->rank);
}

// Whether this rank exchanges data with the root, which in an intracommunicator the root does too.
static inline bool vb_is_leaf(const struct vb_comm *comm, int root)
{
    return !comm->is_inter || root >= 0;
}

// Hot entry points take only predefined datatypes and operations by the quick way. No int count of
// such a type overflows.
static inline struct vb_type *vb_quick_datatype(MPI_Datatype handle)
{
    uintptr_t id = (uintptr_t)handle - VB_ELEMENT_HANDLES;
    return id < VB_ELEMENT_IDS && vb_element_types[id].committed ? &vb_element_types[id] : NULL;
}

// For a count of 0. Programs then pass any handle, even one that was never set, so only a
// predefined one is believed.
static inline struct vb_type *vb_unused_datatype(MPI_Datatype handle)
{
    return vb_quick_datatype(handle) ?: vb_type_of(MPI_DATATYPE_NULL);
}

static inline struct vb_op *vb_quick_op(MPI_Op handle)
{
    uintptr_t index = (uintptr_t)handle - VB_OP_NULL;
    return index < VB_OP_IDS && vb_predefined_ops[index].name ? &vb_predefined_ops[index] : NULL;
}

static inline struct vb_op *vb_quick_reduction(MPI_Op handle, const struct vb_type *type)
{
    struct vb_op *op = vb_quick_op(handle);
    return op && vb_op_check(op, type) == MPI_SUCCESS ? op : NULL;
}

static inline struct vb_op *vb_quick_accumulation(MPI_Op handle, const struct vb_type *type)
{
    struct vb_op *op = vb_quick_op(handle);
    return op && vb_op_check_accumulate(op, type) == MPI_SUCCESS ? op : NULL;
}
