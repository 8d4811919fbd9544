// Fortran passes everything by address. On a little-endian machine the address of a 64-bit integer
// serves a callback that reads only 32 bits.
#include "api/bindings.h"
#include "api/call.h"
#include "core/attribute.h"
#include "dt/op.h"
#include "generated/bindings.h"
#include "util/diagnostic.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "narrow integers alias wide ones");

VB_EXPORT MPI_Fint *MPI_F_STATUS_IGNORE, *MPI_F_STATUSES_IGNORE;
VB_EXPORT MPI_F08_status *MPI_F08_STATUS_IGNORE, *MPI_F08_STATUSES_IGNORE;

static void call_op(vb_any_function *function, const void *in, void *inout, int64_t count,
                    struct vb_type *type)
{
    typedef void user_function(const void *in, void *inout, int64_t *count, int *datatype);
    int datatype = vb_abi_handle(vb_type_handle(type), VB_KIND_TYPE);
    ((user_function *)function)(in, inout, &count, &datatype);
}

int vb_api_op_use_fortran(struct vb_op *op)
{
    if (!vb_op_is_user(op))
        return vb_fail(MPI_ERR_OP, "op is %s, which is predefined.", op->name);
    op->adapter = call_op;
    return MPI_SUCCESS;
}

static void call_errhandler(vb_callback *function, enum vb_kind kind, void *handle, int *code)
{
    typedef void handler_function(int *handle, int *code, ...);
    int their_handle = vb_abi_handle(handle, kind), their_code = vb_abi_code(*code);
    ((handler_function *)function)(&their_handle, &their_code);
    *code = vb_standard_code(their_code);
}

int vb_api_errhandler_use_fortran(struct vb_errhandler *errhandler)
{
    if (!errhandler->function)
        return vb_fail(MPI_ERR_ERRHANDLER, "errhandler is predefined.");
    errhandler->adapter = call_errhandler;
    return MPI_SUCCESS;
}

static int copy_attribute(const struct vb_keyval *keyval, void *handle,
                          struct vb_attribute_value *value, struct vb_attribute_value *copy,
                          int *keep)
{
    typedef void copy_function(int *handle, int *key, MPI_Aint *state, MPI_Aint *value,
                               MPI_Aint *copy, int *keep, int *code);
    int object = vb_abi_handle(handle, keyval->serves), key = keyval->key, code = 0;
    MPI_Aint state = (MPI_Aint)keyval->extra_state, original = value->address;
    *copy = (struct vb_attribute_value){.form = VB_ATTRIBUTE_ADDRESS};
    ((copy_function *)keyval->copy)(&object, &key, &state, &original, &copy->address, keep, &code);
    return vb_standard_code(code);
}

static int copy_old_attribute(const struct vb_keyval *keyval, void *handle,
                              struct vb_attribute_value *value, struct vb_attribute_value *copy,
                              int *keep)
{
    int code = copy_attribute(keyval, handle, value, copy, keep);
    copy->address = (int)copy->address;
    return code;
}

static int delete_attribute(const struct vb_keyval *keyval, void *handle,
                            struct vb_attribute_value *value)
{
    typedef void delete_function(int *handle, int *key, MPI_Aint *value, MPI_Aint *state,
                                 int *code);
    int object = vb_abi_handle(handle, keyval->serves), key = keyval->key, code = 0;
    MPI_Aint state = (MPI_Aint)keyval->extra_state, original = value->address;
    ((delete_function *)keyval->delete)(&object, &key, &original, &state, &code);
    return vb_standard_code(code);
}

int vb_api_keyval_use_fortran(int keyval, int is_old)
{
    static const struct vb_keyval_adapter current = {copy_attribute, delete_attribute},
                                          old = {copy_old_attribute, delete_attribute};
    struct vb_keyval *object = vb_object_at(keyval, VB_KIND_KEYVAL);
    if (!object)
        return vb_fail(MPI_ERR_KEYVAL, "keyval is %d, which is no attribute key.", keyval);
    object->adapter = is_old ? &old : &current;
    return MPI_SUCCESS;
}

int vb_fortran_attribute_set(void *object, int key, MPI_Aint value)
{
    return vb_attribute_set(
        object, key, (struct vb_attribute_value){.form = VB_ATTRIBUTE_ADDRESS, .address = value});
}

int vb_fortran_attribute_test(void *object, int key, int *is_fortran)
{
    struct vb_attribute_value *value = NULL;
    int error = vb_attribute_get(object, key, &value);
    *is_fortran = value && value->form != VB_ATTRIBUTE_POINTER;
    return error;
}
