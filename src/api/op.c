// Users' reduction operations, and local reductions.
#include "dt/op.h"
#include "generated/operations.h"
#include "util/diagnostic.h"

static void call_with_int(vb_any_function *function, const void *in, void *inout, int64_t count,
                          struct vb_type *type)
{
    ((MPI_User_function *)function)((void *)in, inout, &(int){(int)count},
                                    &(MPI_Datatype){vb_type_handle(type)});
}

static void call_with_count(vb_any_function *function, const void *in, void *inout, int64_t count,
                            struct vb_type *type)
{
    ((MPI_User_function_c *)function)((void *)in, inout, &(MPI_Count){count},
                                      &(MPI_Datatype){vb_type_handle(type)});
}

int vb_api_op_create(MPI_User_function *function, int commute, struct vb_op **op)
{
    *op = vb_op_create(call_with_int, (vb_any_function *)function, commute);
    return MPI_SUCCESS;
}

int vb_api_op_create_c(MPI_User_function_c *function, int commute, struct vb_op **op)
{
    *op = vb_op_create(call_with_count, (vb_any_function *)function, commute);
    return MPI_SUCCESS;
}

int vb_api_op_free(struct vb_op **op)
{
    if (!vb_op_is_user(*op))
        return vb_fail(MPI_ERR_OP, "%s is predefined, and cannot be freed.", (*op)->name);
    vb_op_release(*op);
    *op = NULL;
    return MPI_SUCCESS;
}

int vb_api_reduce_local(const void *in, void *inout, int64_t count, struct vb_type *type,
                        struct vb_op *op)
{
    if (in == inout && in != MPI_BOTTOM && count && type->size)
        return vb_fail(MPI_ERR_BUFFER, "inbuf and inoutbuf are the same buffer. They must differ.");
    vb_op_combine(op, in, inout, inout, count, type);
    return MPI_SUCCESS;
}
