// What MPI has removed, and what MPICH adds, that binaries still refer to. This file uses
// the MPICH ABI's own header.
#include "generated/mpich/mpi.h"
#include "util/diagnostic.h"

#define EXPORT __attribute__((visibility("default")))
#define REMOVED(name, parameters)                                                                  \
    EXPORT int P##name parameters;                                                                 \
    EXPORT int name parameters __attribute__((weak, alias("P" #name)));                            \
    int P##name parameters

REMOVED(MPI_Address, (void *location, MPI_Aint *address))
{
    return PMPI_Get_address(location, address);
}

REMOVED(MPI_Errhandler_create, (MPI_Comm_errhandler_function * function, MPI_Errhandler *handler))
{
    return PMPI_Comm_create_errhandler(function, handler);
}

REMOVED(MPI_Errhandler_get, (MPI_Comm comm, MPI_Errhandler *handler))
{
    return PMPI_Comm_get_errhandler(comm, handler);
}

REMOVED(MPI_Errhandler_set, (MPI_Comm comm, MPI_Errhandler handler))
{
    return PMPI_Comm_set_errhandler(comm, handler);
}

REMOVED(MPI_Type_extent, (MPI_Datatype type, MPI_Aint *extent))
{
    MPI_Aint lb;
    return PMPI_Type_get_extent(type, &lb, extent);
}

REMOVED(MPI_Type_lb, (MPI_Datatype type, MPI_Aint *lb))
{
    MPI_Aint extent;
    return PMPI_Type_get_extent(type, lb, &extent);
}

REMOVED(MPI_Type_ub, (MPI_Datatype type, MPI_Aint *ub))
{
    MPI_Aint lb;
    int error = PMPI_Type_get_extent(type, &lb, ub);
    if (!error)
        *ub += lb;
    return error;
}

REMOVED(MPI_Type_hindexed,
        (int count, int *lengths, MPI_Aint *displacements, MPI_Datatype old, MPI_Datatype *made))
{
    return PMPI_Type_create_hindexed(count, lengths, displacements, old, made);
}

REMOVED(MPI_Type_hvector,
        (int count, int length, MPI_Aint stride, MPI_Datatype old, MPI_Datatype *made))
{
    return PMPI_Type_create_hvector(count, length, stride, old, made);
}

REMOVED(MPI_Type_struct,
        (int count, int *lengths, MPI_Aint *displacements, MPI_Datatype *types, MPI_Datatype *made))
{
    return PMPI_Type_create_struct(count, lengths, displacements, types, made);
}

// Libraries ask these before they pass buffers in a GPU's memory.
REMOVED(MPIX_GPU_query_support, (VB_UNUSED int gpu_type, int *is_supported))
{
    *is_supported = false;
    return MPI_SUCCESS;
}

#define NO_GPU(name)                                                                               \
    REMOVED(name, (void))                                                                          \
    {                                                                                              \
        return false;                                                                              \
    }
NO_GPU(MPIX_Query_cuda_support)
NO_GPU(MPIX_Query_hip_support)
NO_GPU(MPIX_Query_ze_support)

// MPICH's C++ library, which most of its C++ programs load without using, needs these to load.
#define CXX_CALLBACKS(name)                                                                        \
    EXPORT void name(void)                                                                         \
    {                                                                                              \
        vb_die("the program sets a callback through MPI's removed C++ interface, which Verbatim "  \
               "lacks. Use the C function instead.");                                              \
    }
CXX_CALLBACKS(MPII_Errhandler_set_cxx)
CXX_CALLBACKS(MPII_Keyval_set_proxy)
CXX_CALLBACKS(MPII_Op_set_cxx)
