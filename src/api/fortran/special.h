// The functions that differ from C's in more than their parameters' kinds. A generated entry point
// calls vb_fortran_NAME, if it is declared here, in place of the C function. Attribute values and
// extra states are passed by address.
#pragma once

#include <mpi.h>

int vb_fortran_attr_get(MPI_Comm comm, int key, MPI_Fint *value, int *flag);
int vb_fortran_comm_get_attr(MPI_Comm handle, int key, MPI_Aint *value, int *flag);
int vb_fortran_type_get_attr(MPI_Datatype handle, int key, MPI_Aint *value, int *flag);
int vb_fortran_win_get_attr(MPI_Win handle, int key, MPI_Aint *value, int *flag);

int vb_fortran_attr_put(MPI_Comm comm, int key, const MPI_Fint *value);
int vb_fortran_comm_set_attr(MPI_Comm handle, int key, const MPI_Aint *value);
int vb_fortran_type_set_attr(MPI_Datatype handle, int key, const MPI_Aint *value);
int vb_fortran_win_set_attr(MPI_Win handle, int key, const MPI_Aint *value);

int vb_fortran_keyval_create(MPI_Copy_function *copy, MPI_Delete_function *delete, int *key,
                             const MPI_Fint *state);
int vb_fortran_comm_create_keyval(MPI_Comm_copy_attr_function *copy,
                                  MPI_Comm_delete_attr_function *delete, int *key,
                                  void *const *state);
int vb_fortran_type_create_keyval(MPI_Type_copy_attr_function *copy,
                                  MPI_Type_delete_attr_function *delete, int *key,
                                  void *const *state);
int vb_fortran_win_create_keyval(MPI_Win_copy_attr_function *copy,
                                 MPI_Win_delete_attr_function *delete, int *key,
                                 void *const *state);

int vb_fortran_grequest_start(MPI_Grequest_query_function *query,
                              MPI_Grequest_free_function *release,
                              MPI_Grequest_cancel_function *cancel, MPI_Aint *state,
                              MPI_Request *request);

int vb_fortran_register_datarep(const char *name, MPI_Datarep_conversion_function *read,
                                MPI_Datarep_conversion_function *write,
                                MPI_Datarep_extent_function *extent, const MPI_Aint *state);
int vb_fortran_register_datarep_c(const char *name, MPI_Datarep_conversion_function_c *read,
                                  MPI_Datarep_conversion_function_c *write,
                                  MPI_Datarep_extent_function *extent, const MPI_Aint *state);
