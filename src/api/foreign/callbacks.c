// Callbacks get a foreign ABI's handles, statuses and error codes.
#include "api/foreign/special.h"
#include "core/attribute.h"
#include "util/memory.h"

// On a little-endian machine the address of a wide integer serves a callback that reads a narrow
// one, here a count or a handle.
static void call_op(vb_any_function *function, const void *in, void *inout, int64_t count,
                    struct vb_type *type)
{
    typedef void user_function(const void *in, void *inout, int64_t *count, intptr_t *datatype);
    intptr_t datatype = vb_to_foreign_handle(vb_type_handle(type), VB_KIND_TYPE);
    ((user_function *)function)(in, inout, &count, &datatype);
}

// Open MPI's handlers may read a text and a NULL after the code.
static void call_errhandler(vb_callback *function, enum vb_kind kind, void *handle, int *code)
{
    typedef void handler_function(intptr_t * handle, int *code, ...);
    intptr_t their_handle = vb_to_foreign_handle(handle, kind);
    int their_code = vb_to_foreign_errorcode(*code), given = their_code;
    ((handler_function *)function)(&their_handle, &their_code, "", NULL);
    if (their_code != given)
        *code = vb_from_foreign_errorcode(their_code);
}

// No other thread knows these objects yet.
void vb_foreign_adapt_op(MPI_Op op)
{
    ((struct vb_op *)op)->adapter = call_op;
}

// The C++ library's function, which turns the datatype into an object and calls the user's.
static vb_any_function *_Atomic cxx_caller;

static void call_cxx_op(vb_any_function *function, const void *in, void *inout, int64_t count,
                        struct vb_type *type)
{
    typedef void caller(const void *in, void *inout, int count, vb_foreign_handle datatype,
                        vb_any_function *function);
    ((caller *)cxx_caller)(in, inout, (int)count,
                           vb_to_foreign_handle(vb_type_handle(type), VB_KIND_TYPE), function);
}

void vb_foreign_adapt_cxx_op(struct vb_op *op, vb_any_function *caller, vb_any_function *function)
{
    cxx_caller = caller;
    op->function = function;
    op->adapter = call_cxx_op;
}

void vb_foreign_adapt_errhandler(MPI_Errhandler errhandler)
{
    ((struct vb_errhandler *)errhandler)->adapter = call_errhandler;
}

typedef int copy_function(vb_foreign_handle handle, int key, void *state, void *value, void *copy,
                          int *keep);
typedef int delete_function(vb_foreign_handle handle, int key, void *value, void *state);

static int copy_attribute(const struct vb_keyval *keyval, void *handle,
                          struct vb_attribute_value *value, struct vb_attribute_value *copy,
                          int *keep)
{
    void *original = vb_attribute_for_c(value);
    int code =
        ((copy_function *)keyval->copy)(vb_to_foreign_handle(handle, keyval->serves), keyval->key,
                                        keyval->extra_state, original, &copy->pointer, keep);
    if (copy->pointer == original) // A value from Fortran stays one.
        *copy = *value;
    return vb_from_foreign_errorcode(code);
}

static int delete_attribute(const struct vb_keyval *keyval, void *handle,
                            struct vb_attribute_value *value)
{
    delete_function *function = (delete_function *)keyval->delete;
    return vb_from_foreign_errorcode(function(vb_to_foreign_handle(handle, keyval->serves),
                                              keyval->key, vb_attribute_for_c(value),
                                              keyval->extra_state));
}

void vb_foreign_adapt_keyval(int key)
{
    static const struct vb_keyval_adapter adapter = {copy_attribute, delete_attribute};
    ((struct vb_keyval *)vb_object_at(key, VB_KIND_KEYVAL))->adapter = &adapter;
}

struct grequest {
    MPI_Grequest_query_function *query;
    MPI_Grequest_free_function *release;
    MPI_Grequest_cancel_function *cancel;
    void *state;
};

static int query_grequest(void *argument, MPI_Status *status)
{
    struct grequest *user = argument;
    vb_foreign_status theirs = {0};
    vb_to_foreign_status(&theirs, status);
    int code = user->query ? user->query(user->state, (void *)&theirs) : MPI_SUCCESS;
    vb_from_foreign_status(&theirs, status);
    return vb_from_foreign_errorcode(code);
}

static int release_grequest(void *argument)
{
    struct grequest user = *(struct grequest *)argument;
    free(argument);
    return user.release ? vb_from_foreign_errorcode(user.release(user.state)) : MPI_SUCCESS;
}

static int cancel_grequest(void *argument, int complete)
{
    struct grequest *user = argument;
    return user->cancel ? vb_from_foreign_errorcode(user->cancel(user->state, complete))
                        : MPI_SUCCESS;
}

int vb_foreign_grequest_start(MPI_Grequest_query_function *query,
                              MPI_Grequest_free_function *release,
                              MPI_Grequest_cancel_function *cancel, void *state,
                              MPI_Request *request)
{
    struct grequest *user = VB_NEW(struct grequest);
    *user = (struct grequest){query, release, cancel, state};
    int error =
        PMPI_Grequest_start(query_grequest, release_grequest, cancel_grequest, user, request);
    if (error)
        free(user);
    return error;
}

// A count is passed in a register, so the 64-bit type serves functions that take an int.
typedef int conversion_function(void *user_buffer, vb_foreign_handle type, MPI_Count count,
                                void *file_buffer, MPI_Offset position, void *state);
typedef int extent_function(vb_foreign_handle type, MPI_Aint *extent, void *state);

struct datarep {
    vb_callback *read, *write, *extent;
    void *state;
};

static int convert(vb_callback *function, void *user_buffer, MPI_Datatype type, MPI_Count count,
                   void *file_buffer, MPI_Offset position, const struct datarep *user)
{
    return vb_from_foreign_errorcode(
        ((conversion_function *)function)(user_buffer, vb_to_foreign_handle(type, VB_KIND_TYPE),
                                          count, file_buffer, position, user->state));
}

static int read_datarep(void *user_buffer, MPI_Datatype type, MPI_Count count, void *file_buffer,
                        MPI_Offset position, void *argument)
{
    const struct datarep *user = argument;
    return convert(user->read, user_buffer, type, count, file_buffer, position, user);
}

static int write_datarep(void *user_buffer, MPI_Datatype type, MPI_Count count, void *file_buffer,
                         MPI_Offset position, void *argument)
{
    const struct datarep *user = argument;
    return convert(user->write, user_buffer, type, count, file_buffer, position, user);
}

static int measure_datarep(MPI_Datatype type, MPI_Aint *extent, void *argument)
{
    const struct datarep *user = argument;
    return vb_from_foreign_errorcode(((extent_function *)user->extent)(
        vb_to_foreign_handle(type, VB_KIND_TYPE), extent, user->state));
}

static int register_datarep(const char *name, struct datarep functions)
{
    struct datarep *user = vb_duplicate(&functions, sizeof functions); // Kept until exit.
    int error = PMPI_Register_datarep_c(name, user->read ? read_datarep : NULL,
                                        user->write ? write_datarep : NULL,
                                        user->extent ? measure_datarep : NULL, user);
    if (error)
        free(user);
    return error;
}

int vb_foreign_register_datarep(const char *name, MPI_Datarep_conversion_function *read,
                                MPI_Datarep_conversion_function *write,
                                MPI_Datarep_extent_function *extent, void *state)
{
    return register_datarep(name, (struct datarep){(vb_callback *)read, (vb_callback *)write,
                                                   (vb_callback *)extent, state});
}

int vb_foreign_register_datarep_c(const char *name, MPI_Datarep_conversion_function_c *read,
                                  MPI_Datarep_conversion_function_c *write,
                                  MPI_Datarep_extent_function *extent, void *state)
{
    return register_datarep(name, (struct datarep){(vb_callback *)read, (vb_callback *)write,
                                                   (vb_callback *)extent, state});
}
