// The functions whose translation takes more than their parameters' kinds. A generated entry point
// calls vb_mpich_NAME, if it is declared here, in place of the standard's function and with the
// same arguments.
#pragma once

#include "api/mpich/convert.h"

int vb_mpich_file_set_view(MPI_File file, MPI_Offset disp, MPI_Datatype etype,
                           MPI_Datatype filetype, const char *datarep, MPI_Info info);

int vb_mpich_grequest_start(MPI_Grequest_query_function *query, MPI_Grequest_free_function *release,
                            MPI_Grequest_cancel_function *cancel, void *state,
                            MPI_Request *request);

int vb_mpich_register_datarep(const char *name, MPI_Datarep_conversion_function *read,
                              MPI_Datarep_conversion_function *write,
                              MPI_Datarep_extent_function *extent, void *state);
int vb_mpich_register_datarep_c(const char *name, MPI_Datarep_conversion_function_c *read,
                                MPI_Datarep_conversion_function_c *write,
                                MPI_Datarep_extent_function *extent, void *state);

// After a successful call, where generator/abis.py says so.
void vb_mpich_adapt_keyval(int key);
void vb_mpich_translate_attribute(int key, int **value, const int *flag);
void vb_mpich_translate_contents(MPI_Datatype type, int *integers);
void vb_mpich_translate_detached(void **address);
