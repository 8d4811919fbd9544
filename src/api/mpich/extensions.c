// What MPICH's C library has beyond the standard, where it is neither an alias nor unserved.
#include "api/foreign/special.h"

// Variables there, and constants in the standard ABI.
VB_EXPORT int *const vb_unweighted __asm__("MPI_UNWEIGHTED") = MPI_UNWEIGHTED;
VB_EXPORT int *const vb_weights_empty __asm__("MPI_WEIGHTS_EMPTY") = MPI_WEIGHTS_EMPTY;
VB_EXPORT void *const vb_all_handles __asm__("MPI_T_PVAR_ALL_HANDLES") = MPI_T_PVAR_ALL_HANDLES;

VB_FOREIGN_DUP_FN(MPIR_Dup_fn)

VB_FOREIGN_ENTRY(int, MPIX_Request_is_complete, (int request))
{
    int flag = false;
    PMPI_Request_get_status(vb_from_foreign_handle(request, VB_KIND_REQUEST), &flag,
                            MPI_STATUS_IGNORE);
    return flag;
}

VB_FOREIGN_ENTRY(int, MPIX_Comm_test_threadcomm, (VB_UNUSED int comm, int *flag))
{
    *flag = false;
    return MPI_SUCCESS;
}

// MPICH's C++ library, which programs that use the removed bindings still load, needs these.
VB_EXPORT void MPII_Op_set_cxx(int handle, vb_any_function *caller)
{
    struct vb_op *op = vb_from_foreign_handle(handle, VB_KIND_OP);
    vb_foreign_adapt_cxx_op(op, caller, op->function);
}

VB_EXPORT void MPII_Errhandler_set_cxx(void)
{
    vb_foreign_refuse_cxx_callback();
}

VB_EXPORT void MPII_Keyval_set_proxy(void)
{
    vb_foreign_refuse_cxx_callback();
}
