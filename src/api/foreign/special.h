// The functions whose translation takes more than their parameters' kinds. A generated entry point
// calls vb_foreign_NAME, if it is declared here, in place of the standard's function and with the
// same arguments. One ABI's own vb_ABI_NAME comes before both.
#pragma once

#include "api/foreign/convert.h"
#include "dt/op.h"

// Defines what MPI_COMM_DUP_FN and its like stand for.
#define VB_FOREIGN_DUP_FN(name)                                                                    \
    VB_EXPORT int name(VB_UNUSED vb_foreign_handle handle, VB_UNUSED int key,                      \
                       VB_UNUSED void *state, void *value, void *copy, int *keep)                  \
    {                                                                                              \
        *(void **)copy = value;                                                                    \
        *keep = true;                                                                              \
        return MPI_SUCCESS;                                                                        \
    }

// For the removed C++ bindings, with an operation that they have just made. `caller` gets a user
// function's arguments by value, and then `function`.
void vb_foreign_adapt_cxx_op(struct vb_op *op, vb_any_function *caller, vb_any_function *function);

// For their other callbacks, where there is no result to fail by.
_Noreturn void vb_foreign_refuse_cxx_callback(void);

// Raises the error for an extension that Verbatim lacks, and gives its code in the foreign ABI.
int vb_foreign_unserved(const char *name);

int vb_foreign_error_string(int code, char *text, int *length);
int vb_foreign_info_get_nkeys(MPI_Info info, int *count);
int vb_foreign_info_get_nthkey(MPI_Info info, int n, char *key);

int vb_foreign_file_set_view(MPI_File file, MPI_Offset disp, MPI_Datatype etype,
                             MPI_Datatype filetype, const char *datarep, MPI_Info info);

int vb_foreign_grequest_start(MPI_Grequest_query_function *query,
                              MPI_Grequest_free_function *release,
                              MPI_Grequest_cancel_function *cancel, void *state,
                              MPI_Request *request);

int vb_foreign_register_datarep(const char *name, MPI_Datarep_conversion_function *read,
                                MPI_Datarep_conversion_function *write,
                                MPI_Datarep_extent_function *extent, void *state);
int vb_foreign_register_datarep_c(const char *name, MPI_Datarep_conversion_function_c *read,
                                  MPI_Datarep_conversion_function_c *write,
                                  MPI_Datarep_extent_function *extent, void *state);

// After a successful call, where generator/foreign.py says so.
void vb_foreign_adapt_op(MPI_Op op);
void vb_foreign_adapt_errhandler(MPI_Errhandler errhandler);
void vb_foreign_adapt_keyval(int key);
void vb_foreign_translate_attribute(int key, int **value, const int *flag);
void vb_foreign_translate_contents(MPI_Datatype type, int *integers);
void vb_foreign_translate_detached(void **address);
