// Callbacks of generalized requests and data representations, written in Fortran.
#include "api/fortran/convert.h"
#include "api/fortran/special.h"

typedef void any_function(void);

// Three procedures and their extra state.
struct closure {
    any_function *functions[3];
    MPI_Aint state;
    MPI_Aint *variable; // Where it came from. Programs expect a request's callbacks to change that.
};

static struct closure *new_closure(struct closure content)
{
    struct closure *closure = vb_binding_alloc(sizeof *closure);
    *closure = content;
    return closure;
}

enum { QUERY, RELEASE, CANCEL };

static int query_grequest(void *argument, MPI_Status *status)
{
    struct closure *user = argument;
    int code = MPI_SUCCESS;
    ((void (*)(MPI_Aint *, MPI_Status *, int *))user->functions[QUERY])(user->variable, status,
                                                                        &code);
    return code;
}

static int release_grequest(void *argument)
{
    struct closure *user = argument;
    int code = MPI_SUCCESS;
    ((void (*)(MPI_Aint *, int *))user->functions[RELEASE])(user->variable, &code);
    free(user);
    return code;
}

static int cancel_grequest(void *argument, int complete)
{
    struct closure *user = argument;
    int code = MPI_SUCCESS;
    ((void (*)(MPI_Aint *, int *, int *))user->functions[CANCEL])(user->variable, &complete, &code);
    return code;
}

int vb_fortran_grequest_start(MPI_Grequest_query_function *query,
                              MPI_Grequest_free_function *release,
                              MPI_Grequest_cancel_function *cancel, MPI_Aint *state,
                              MPI_Request *request)
{
    struct closure *user = new_closure((struct closure){
        {(any_function *)query, (any_function *)release, (any_function *)cancel}, *state, state});
    int error = VB_IN_C(MPI_Grequest_start)(query_grequest, release_grequest, cancel_grequest, user,
                                            request);
    if (error)
        free(user);
    return error;
}

enum { READ, WRITE, EXTENT };

// Only its address is used.
VB_FORTRAN_ENTRY(void, mpi_conversion_fn_null_, (void))
{
}
VB_FORTRAN_ALIAS(mpi_conversion_fn_null_c_, mpi_conversion_fn_null_);
VB_FOREIGN_NAME(__mpi_f08_callbacks_MOD_mpi_conversion_fn_null, mpi_conversion_fn_null_);
VB_FOREIGN_NAME(__mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c, mpi_conversion_fn_null_);

static bool converts(any_function *function)
{
    return function != mpi_conversion_fn_null_ && function != mpi_conversion_fn_null_c_ &&
           function != pmpi_conversion_fn_null_;
}

// The address of a 64-bit count also serves a procedure that reads a plain integer.
static int convert(struct closure *user, int way, void *user_buffer, MPI_Datatype type,
                   MPI_Count count, void *file_buffer, MPI_Offset position)
{
    typedef void conversion(void *, MPI_Fint *, MPI_Count *, void *, MPI_Offset *, MPI_Aint *,
                            int *);
    int datatype = VB_C2F(Type, type), code = MPI_SUCCESS;
    ((conversion *)user->functions[way])(user_buffer, &datatype, &count, file_buffer, &position,
                                         &user->state, &code);
    return code;
}

static int read_datarep(void *user_buffer, MPI_Datatype type, MPI_Count count, void *file_buffer,
                        MPI_Offset position, void *user)
{
    return convert(user, READ, user_buffer, type, count, file_buffer, position);
}

static int write_datarep(void *user_buffer, MPI_Datatype type, MPI_Count count, void *file_buffer,
                         MPI_Offset position, void *user)
{
    return convert(user, WRITE, user_buffer, type, count, file_buffer, position);
}

static int measure_datarep(MPI_Datatype type, MPI_Aint *extent, void *argument)
{
    typedef void measure(MPI_Fint *, MPI_Aint *, MPI_Aint *, int *);
    struct closure *user = argument;
    int datatype = VB_C2F(Type, type), code = MPI_SUCCESS;
    ((measure *)user->functions[EXTENT])(&datatype, extent, &user->state, &code);
    return code;
}

static int register_datarep(const char *name, struct closure content)
{
    struct closure *user = new_closure(content); // Kept until exit.
    int error = VB_IN_C(MPI_Register_datarep_c)(
        name, converts(user->functions[READ]) ? read_datarep : NULL,
        converts(user->functions[WRITE]) ? write_datarep : NULL, measure_datarep, user);
    if (error)
        free(user);
    return error;
}

int vb_fortran_register_datarep(const char *name, MPI_Datarep_conversion_function *read,
                                MPI_Datarep_conversion_function *write,
                                MPI_Datarep_extent_function *extent, const MPI_Aint *state)
{
    return register_datarep(
        name,
        (struct closure){
            {(any_function *)read, (any_function *)write, (any_function *)extent}, *state, NULL});
}

int vb_fortran_register_datarep_c(const char *name, MPI_Datarep_conversion_function_c *read,
                                  MPI_Datarep_conversion_function_c *write,
                                  MPI_Datarep_extent_function *extent, const MPI_Aint *state)
{
    return register_datarep(
        name,
        (struct closure){
            {(any_function *)read, (any_function *)write, (any_function *)extent}, *state, NULL});
}
