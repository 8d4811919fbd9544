/* What programs that were written for Open MPI test before they use an extension. The functions
   themselves are in mpi.h. */
#ifndef VERBATIM_MPI_EXT_H
#define VERBATIM_MPI_EXT_H

#include "mpi.h"

#define OMPI_HAVE_MPI_EXT 1

/* MPIX_Query_cuda_support and MPIX_Query_rocm_support exist, and their answer is no. */
#define OMPI_HAVE_MPI_EXT_CUDA 1
#define OMPI_HAVE_MPI_EXT_ROCM 1
#define MPIX_CUDA_AWARE_SUPPORT 0
#define MPIX_ROCM_AWARE_SUPPORT 0

/* Fault tolerance (ULFM) */
#define OMPI_HAVE_MPI_EXT_FTMPI 1
#define OMPI_HAVE_MPIX_COMM_ACK_FAILED 1
#define OMPI_HAVE_MPIX_COMM_GET_FAILED 1

#endif
