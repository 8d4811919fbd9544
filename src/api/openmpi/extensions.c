// What Open MPI's C library has beyond the standard, where it is neither an alias nor unserved.
#include "api/openmpi/extensions.h"
#include "api/foreign/special.h"
#include "boot/boot.h"

#define CALLBACKS(prefix)                                                                          \
    VB_FOREIGN_DUP_FN(prefix##_DUP_FN)                                                             \
    VB_EXPORT __typeof__(copy_nothing) prefix##_NULL_COPY_FN                                       \
        __attribute__((alias("copy_nothing")));                                                    \
    VB_EXPORT __typeof__(delete_nothing) prefix##_NULL_DELETE_FN                                   \
        __attribute__((alias("delete_nothing")))

static int copy_nothing(VB_UNUSED intptr_t handle, VB_UNUSED int key, VB_UNUSED void *state,
                        VB_UNUSED void *value, VB_UNUSED void *copy, int *keep)
{
    *keep = false;
    return MPI_SUCCESS;
}

static int delete_nothing(VB_UNUSED intptr_t handle, VB_UNUSED int key, VB_UNUSED void *value,
                          VB_UNUSED void *state)
{
    return MPI_SUCCESS;
}

CALLBACKS(OMPI_C_MPI);
CALLBACKS(OMPI_C_MPI_COMM);
CALLBACKS(OMPI_C_MPI_TYPE);
CALLBACKS(OMPI_C_MPI_WIN);

// The operation was made with the function of cxx.c that calls the user's.
VB_EXPORT void ompi_op_set_cxx_callback(struct vb_op *op, vb_any_function *function)
{
    vb_foreign_adapt_cxx_op(op, op->function, function);
}

VB_EXPORT void ompi_refuse_cxx_callback(void)
{
    vb_foreign_refuse_cxx_callback();
}

// A program's buffers and files are laid out by the extents that Open MPI gave it.
__attribute__((constructor)) static void measure_as_open_mpi(void)
{
    vb_type_nests_padding = true;
}

// That of its header. Programs take a later version to mean that they have its constants.
int vb_openmpi_get_version(int *version, int *subversion)
{
    int error = PMPI_Get_version(version, subversion);
    if (!error)
        *version = 3, *subversion = 1;
    return error;
}

// Its header has no handles for these.
int vb_openmpi_abi_get_fortran_info(MPI_Info *info)
{
    static const char *const keys[] = {"mpi_logical16_supported", "mpi_integer16_supported",
                                       "mpi_real2_supported", "mpi_complex4_supported"};
    int error = PMPI_Abi_get_fortran_info(info);
    for (size_t at = 0; !error && at < VB_LENGTH(keys); at++)
        PMPI_Info_set(*info, keys[at], "false");
    return error;
}

// The key MPIX_FT tells whether the job goes on after a rank fails.
int vb_openmpi_comm_get_attr(MPI_Comm comm, int key, void *value, int *flag)
{
    static const int answers[] = {false, true};
    bool is_ft = key == VB_FOREIGN_MPIX_FT;
    int error = PMPI_Comm_get_attr(comm, is_ft ? MPI_TAG_UB : key, value, flag);
    if (!error && is_ft)
        *(const int **)value = &answers[vb_boot.fault_tolerant];
    return error;
}

// OMPI_COMM_TYPE_HWTHREAD is 1, and the others follow up to OMPI_COMM_TYPE_CLUSTER. Open MPI too
// takes a board for a host, and a computing unit for the cluster.
int vb_openmpi_comm_split_type(MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm *made)
{
    static const char *const resources[] = {
        "PU",      "Core",     "L1Cache",           "L2Cache",          "L3Cache",
        "Package", "NUMANode", "mpi_shared_memory", "mpi_shared_memory"};
    enum { COMPUTING_UNIT = VB_LENGTH(resources) + 1, CLUSTER };
    if (type == COMPUTING_UNIT || type == CLUSTER)
        return PMPI_Comm_split(comm, 0, key, made);
    if (type < 1 || type > CLUSTER)
        return PMPI_Comm_split_type(comm, type, key, info, made);
    PMPI_Info_create(&info);
    PMPI_Info_set(info, "mpi_hw_resource_type", resources[type - 1]);
    int error = PMPI_Comm_split_type(comm, MPI_COMM_TYPE_HW_GUIDED, key, info, made);
    PMPI_Info_free(&info);
    return error;
}
