// The functions that take more in Open MPI's ABI than in the standard. See foreign/special.h.
#pragma once

#include "api/openmpi/layout.h"

int vb_openmpi_get_version(int *version, int *subversion);
int vb_openmpi_abi_get_fortran_info(MPI_Info *info);
int vb_openmpi_comm_get_attr(MPI_Comm comm, int key, void *value, int *flag);
int vb_openmpi_comm_split_type(MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm *made);
