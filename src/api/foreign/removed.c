// What MPI has removed and binaries still call. The others only changed their names.
#include "api/foreign/convert.h"

static int measure(vb_foreign_handle type, int lb_weight, int extent_weight, MPI_Aint *result)
{
    MPI_Aint lb, extent;
    int code = PMPI_Type_get_extent(vb_from_foreign_handle(type, VB_KIND_TYPE), &lb,
                                    result ? &extent : NULL);
    if (!code && result)
        *result = lb_weight * lb + extent_weight * extent;
    return vb_to_foreign_errorcode(code);
}

VB_FOREIGN_ENTRY(int, MPI_Type_extent, (vb_foreign_handle type, MPI_Aint *extent))
{
    return measure(type, 0, 1, extent);
}

VB_FOREIGN_ENTRY(int, MPI_Type_lb, (vb_foreign_handle type, MPI_Aint *lb))
{
    return measure(type, 1, 0, lb);
}

VB_FOREIGN_ENTRY(int, MPI_Type_ub, (vb_foreign_handle type, MPI_Aint *ub))
{
    return measure(type, 1, 1, ub);
}
