// Error codes, their texts, and raising them.
#pragma once

#include "core/errhandler.h"

// A predefined code is its class plus a multiple of this.
#define VB_ERROR_CLASS_LIMIT 128

// What MPI_FILE_NULL has, and so what a file starts with.
VB_EXTERN struct vb_errhandler *vb_default_file_errhandler;

// The value of the attribute MPI_LASTUSEDCODE.
VB_EXTERN int vb_last_used_code;

// A code of that class whose text names the function and gives vb_failure(). Anything but a
// predefined class, such as a code that a user added, comes back as it is.
int vb_error_code(int error, const char *function);

// -1 if it is no error code.
int vb_error_class(int code);

// Calls the handler of the object behind `handle`. A fatal one does not return. Gives the code
// as the handler left it.
int vb_error_raise(struct vb_errhandler *handler, void *handle, int code);
