// Callbacks and attributes of Fortran programs.
#pragma once

#include "util/object.h"
#include <mpi.h>

// How Fortran sees handles and error codes. Each library links the definitions for its own ABI.
int vb_abi_handle(void *handle, enum vb_kind kind);
int vb_abi_code(int standard_code);
int vb_standard_code(int abi_code);

// `object` is a communicator, a datatype or a window.
int vb_fortran_attribute_set(void *object, int key, MPI_Aint value);
int vb_fortran_attribute_test(void *object, int key, int *is_fortran);
