// Checks of handles, alone and in arrays.
#include "api/check.h"
#include "core/info.h"
#include "core/session.h"
#include "util/diagnostic.h"
#include <inttypes.h>

_Static_assert(offsetof(struct vb_comm, errhandler) == sizeof(struct vb_object) &&
                   offsetof(struct vb_win, errhandler) == sizeof(struct vb_object) &&
                   offsetof(struct vb_session, errhandler) == sizeof(struct vb_object),
               "vb_errhandler_place() looks there");

static const struct description {
    int error;
    const void *null;
    const char *null_name;
} descriptions[] = {
#define DESCRIBE(kind, error, null) [(kind)-VB_KIND_COMM] = {error, null, #null}
    DESCRIBE(VB_KIND_COMM, MPI_ERR_COMM, MPI_COMM_NULL),
    DESCRIBE(VB_KIND_GROUP, MPI_ERR_GROUP, MPI_GROUP_NULL),
    DESCRIBE(VB_KIND_TYPE, MPI_ERR_TYPE, MPI_DATATYPE_NULL),
    DESCRIBE(VB_KIND_OP, MPI_ERR_OP, MPI_OP_NULL),
    DESCRIBE(VB_KIND_REQUEST, MPI_ERR_REQUEST, MPI_REQUEST_NULL),
    DESCRIBE(VB_KIND_MESSAGE, MPI_ERR_REQUEST, MPI_MESSAGE_NULL),
    DESCRIBE(VB_KIND_INFO, MPI_ERR_INFO, MPI_INFO_NULL),
    DESCRIBE(VB_KIND_ERRHANDLER, MPI_ERR_ERRHANDLER, MPI_ERRHANDLER_NULL),
    DESCRIBE(VB_KIND_WIN, MPI_ERR_WIN, MPI_WIN_NULL),
    DESCRIBE(VB_KIND_FILE, MPI_ERR_FILE, MPI_FILE_NULL),
    DESCRIBE(VB_KIND_SESSION, MPI_ERR_SESSION, MPI_SESSION_NULL),
};

VB_COLD static void *refuse(struct vb_call *call, const char *name, const void *handle,
                            enum vb_kind kind)
{
    const struct description *wanted = &descriptions[kind - VB_KIND_COMM];
    if (handle == wanted->null)
        return vb_check_fail(call, wanted->error, name, "is %s.", wanted->null_name);
    if (kind == VB_KIND_COMM && (handle == MPI_COMM_WORLD || handle == MPI_COMM_SELF))
        return vb_check_fail(call, wanted->error, name,
                             "is %s, which exists only from MPI_Init to MPI_Finalize.",
                             handle == MPI_COMM_WORLD ? "MPI_COMM_WORLD" : "MPI_COMM_SELF");
    return vb_check_fail(call, wanted->error, name,
                         "is %#" PRIxPTR ", which is no %s. Was it freed, or never set?",
                         (uintptr_t)handle, vb_kind_name(kind));
}

static void *found(struct vb_call *call, const char *name, const void *handle, enum vb_kind kind,
                   void *object)
{
    if (!object)
        return refuse(call, name, handle, kind);
    return call->error ? NULL : object;
}

static void *plain(struct vb_call *call, const char *name, void *handle, enum vb_kind kind)
{
    return call->error ? NULL : found(call, name, handle, kind, vb_object_of(handle, kind));
}

static void *as_owner(struct vb_call *call, void *object)
{
    if (!call->facts.owner)
        call->facts.owner = object;
    return object;
}

struct vb_comm *vb_check_comm(struct vb_call *call, const char *name, MPI_Comm handle)
{
    if (call->error)
        return NULL;
    return as_owner(call, found(call, name, handle, VB_KIND_COMM, vb_comm_of(handle)));
}

struct vb_comm *vb_check_intracomm(struct vb_call *call, const char *name, MPI_Comm handle)
{
    struct vb_comm *comm = vb_check_comm(call, name, handle);
    if (comm && comm->is_inter)
        return vb_check_fail(call, MPI_ERR_COMM, name,
                             "is an intercommunicator, which this call does not take.");
    return comm;
}

struct vb_comm *vb_check_neighborhood(struct vb_call *call, const char *name, MPI_Comm handle)
{
    struct vb_comm *comm = vb_check_comm(call, name, handle);
    if (comm && !comm->topology)
        return vb_check_fail(call, MPI_ERR_TOPOLOGY, name,
                             "is %s, which has no topology. Make one with MPI_Cart_create or "
                             "MPI_Dist_graph_create.",
                             vb_comm_text(comm).text);
    return comm;
}

struct vb_win *vb_check_win(struct vb_call *call, const char *name, MPI_Win handle)
{
    return as_owner(call, plain(call, name, handle, VB_KIND_WIN));
}

struct vb_file *vb_check_file(struct vb_call *call, const char *name, MPI_File handle)
{
    return as_owner(call, plain(call, name, handle, VB_KIND_FILE));
}

struct vb_session *vb_check_session(struct vb_call *call, const char *name, MPI_Session handle)
{
    return as_owner(call, plain(call, name, handle, VB_KIND_SESSION));
}

struct vb_group *vb_check_group(struct vb_call *call, const char *name, MPI_Group handle)
{
    return found(call, name, handle, VB_KIND_GROUP, vb_group_of(handle));
}

struct vb_info *vb_check_info(struct vb_call *call, const char *name, MPI_Info handle)
{
    return found(call, name, handle, VB_KIND_INFO, vb_info_of(handle));
}

struct vb_request *vb_check_request(struct vb_call *call, const char *name, MPI_Request handle)
{
    return plain(call, name, handle, VB_KIND_REQUEST);
}

struct vb_message *vb_check_message(struct vb_call *call, const char *name, MPI_Message handle)
{
    return handle == MPI_MESSAGE_NO_PROC ? NULL : plain(call, name, handle, VB_KIND_MESSAGE);
}

struct vb_errhandler *vb_check_errhandler(struct vb_call *call, const char *name,
                                          MPI_Errhandler handle)
{
    return found(call, name, handle, VB_KIND_ERRHANDLER, vb_errhandler_of(handle));
}

struct vb_errhandler *vb_check_handler(struct vb_call *call, const char *name,
                                       MPI_Errhandler handle)
{
    call->handler = vb_check_errhandler(call, name, handle);
    return call->handler;
}

struct vb_type *vb_check_type(struct vb_call *call, const char *name, MPI_Datatype handle)
{
    struct vb_type *type = vb_quick_datatype(handle);
    return type && !call->error ? type : plain(call, name, handle, VB_KIND_TYPE);
}

struct vb_type *vb_check_datatype(struct vb_call *call, const char *name, MPI_Datatype handle)
{
    struct vb_type *type = vb_check_type(call, name, handle);
    if (type && !type->committed)
        return vb_check_fail(call, MPI_ERR_TYPE, name,
                             "is %p, which is not committed. Call MPI_Type_commit first.",
                             (void *)handle);
    return type;
}

struct vb_op *vb_check_op(struct vb_call *call, const char *name, MPI_Op handle)
{
    struct vb_op *op = vb_quick_op(handle);
    return op && !call->error ? op : plain(call, name, handle, VB_KIND_OP);
}

struct vb_op *vb_check_reduction(struct vb_call *call, const char *name, MPI_Op handle,
                                 const struct vb_type *type)
{
    struct vb_op *op = vb_check_op(call, name, handle);
    if (op)
        call->error = vb_op_check(op, type);
    return op;
}

struct vb_op *vb_check_accumulation(struct vb_call *call, const char *name, MPI_Op handle,
                                    const struct vb_type *type, int64_t count)
{
    struct vb_op *op = vb_check_op(call, name, handle);
    if (op && (count || vb_op_is_user(op))) // Programs give no data as 0 of MPI_BYTE.
        call->error = vb_op_check_accumulate(op, type);
    return op;
}

// Turns "NAME is ..." into "NAME[INDEX] is ...".
VB_COLD static void name_element(const char *name, int64_t index)
{
    vb_failure_set("%s[%" PRId64 "]%s", name, index, vb_failure() + __builtin_strlen(name));
}

void vb_check_requests(struct vb_call *call, const char *name, const MPI_Request *handles,
                       int length, bool may_be_null)
{
    if (!vb_check_array(call, name, handles, length))
        return;
    for (int at = 0; at < length; at++) {
        if (vb_object_of(handles[at], VB_KIND_REQUEST) ||
            (may_be_null && handles[at] == MPI_REQUEST_NULL))
            continue;
        refuse(call, name, handles[at], VB_KIND_REQUEST);
        name_element(name, at);
        return;
    }
}

struct vb_type **vb_check_types(struct vb_call *call, const char *name, const MPI_Datatype *handles,
                                int64_t length)
{
    if (!vb_check_array(call, name, handles, length))
        return NULL;
    struct vb_type **types = vb_call_alloc(call, length, sizeof(void *));
    for (int64_t at = 0; at < length && !call->error; at++) {
        types[at] = vb_check_type(call, name, handles[at]);
        if (call->error)
            name_element(name, at);
    }
    return types;
}

struct vb_type **vb_check_datatypes(struct vb_call *call, const char *name,
                                    const MPI_Datatype *handles, int64_t length,
                                    const int64_t *counts)
{
    if (!vb_check_array(call, name, handles, length))
        return NULL;
    struct vb_type **types = vb_call_alloc(call, length, sizeof(void *));
    for (int64_t at = 0; at < length && !call->error; at++) {
        types[at] = counts[at] == 0 ? vb_unused_datatype(handles[at])
                                    : vb_check_datatype(call, name, handles[at]);
        if (call->error)
            name_element(name, at);
    }
    return types;
}

struct vb_info **vb_check_infos(struct vb_call *call, const char *name, const MPI_Info *handles,
                                int64_t length)
{
    if (!vb_check_array(call, name, handles, length))
        return NULL;
    struct vb_info **infos = vb_call_alloc(call, length, sizeof(void *));
    for (int64_t at = 0; at < length && !call->error; at++) {
        infos[at] = handles[at] == MPI_INFO_NULL ? NULL : vb_check_info(call, name, handles[at]);
        if (call->error)
            name_element(name, at);
    }
    return infos;
}
