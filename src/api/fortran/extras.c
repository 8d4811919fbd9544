// Procedures that only Fortran has, and those that MPI has removed but old programs still call.
#include "api/fortran/arrays.h"
#include <string.h>

VB_FORTRAN_ENTRY(void, mpi_sizeof_f08ts_,
                 (const struct vb_descriptor *descriptor, MPI_Fint *size, MPI_Fint *ierror))
{
    struct vb_array array;
    vb_array_read(descriptor, &array);
    *size = (MPI_Fint)array.element_size;
    vb_report(ierror, MPI_SUCCESS);
}

// The call itself makes the compiler store and reload the variable.
VB_FORTRAN_ENTRY(void, mpi_f_sync_reg_, (__attribute__((unused)) void *buffer))
{
}
VB_FORTRAN_ALIAS(mpi_f_sync_reg_f08ts_, mpi_f_sync_reg_);
VB_FORTRAN_ALIAS(mpi_f_sync_reg_f08_, mpi_f_sync_reg_);
VB_FOREIGN_NAME(pmpir_f_sync_reg_f08ts_, mpi_f_sync_reg_);

VB_FORTRAN_ENTRY(void, mpi_status_f2f08_, (const void *from, void *to, MPI_Fint *ierror))
{
    memcpy(to, from, sizeof(MPI_Status));
    vb_report(ierror, MPI_SUCCESS);
}
VB_FORTRAN_ALIAS(mpi_status_f082f_, mpi_status_f2f08_);
VB_FORTRAN_ALIAS(mpi_status_f2f08_f08_, mpi_status_f2f08_);
VB_FORTRAN_ALIAS(mpi_status_f082f_f08_, mpi_status_f2f08_);
VB_FOREIGN_NAME(__mpi_f08_types_MOD_mpi_status_f2f08, mpi_status_f2f08_);
VB_FOREIGN_NAME(__mpi_f08_types_MOD_mpi_status_f082f, mpi_status_f2f08_);

// These took addresses as plain integers. Differences between them are right modulo 2^32.
VB_FORTRAN_ENTRY(void, mpi_address_, (void *location, MPI_Fint *address, MPI_Fint *ierror))
{
    *address = (MPI_Fint)(MPI_Aint)vb_buffer_in(location);
    *ierror = MPI_SUCCESS;
}

static int measure(MPI_Fint type, int lb_weight, int extent_weight, MPI_Fint *result)
{
    MPI_Aint lb = 0, extent = 0;
    int error = VB_IN_C(MPI_Type_get_extent)(VB_F2C(Type, type), &lb, &extent);
    *result = (MPI_Fint)(lb_weight * lb + extent_weight * extent);
    return error;
}

VB_FORTRAN_ENTRY(void, mpi_type_extent_, (const MPI_Fint *type, MPI_Fint *extent, MPI_Fint *ierror))
{
    *ierror = measure(*type, 0, 1, extent);
}

VB_FORTRAN_ENTRY(void, mpi_type_lb_, (const MPI_Fint *type, MPI_Fint *lb, MPI_Fint *ierror))
{
    *ierror = measure(*type, 1, 0, lb);
}

VB_FORTRAN_ENTRY(void, mpi_type_ub_, (const MPI_Fint *type, MPI_Fint *ub, MPI_Fint *ierror))
{
    *ierror = measure(*type, 1, 1, ub);
}

static MPI_Aint *widen(struct vb_arena *arena, const MPI_Fint *values, int count)
{
    MPI_Aint *wide = vb_arena_take(arena, count, sizeof *wide);
    for (int at = 0; at < count; at++)
        wide[at] = values[at];
    return wide;
}

VB_FORTRAN_ENTRY(void, mpi_type_hvector_,
                 (const int *count, const int *length, const int *stride, const MPI_Fint *old,
                  MPI_Fint *made, MPI_Fint *ierror))
{
    MPI_Datatype type = MPI_DATATYPE_NULL;
    *ierror = VB_IN_C(MPI_Type_create_hvector)(*count, *length, *stride, VB_F2C(Type, *old), &type);
    *made = VB_C2F(Type, type);
}

VB_FORTRAN_ENTRY(void, mpi_type_hindexed_,
                 (const int *count, const int *lengths, const int *displacements,
                  const MPI_Fint *old, MPI_Fint *made, MPI_Fint *ierror))
{
    VB_ARENA(arena);
    MPI_Datatype type = MPI_DATATYPE_NULL;
    *ierror = VB_IN_C(MPI_Type_create_hindexed)(
        *count, lengths, widen(&arena, displacements, *count), VB_F2C(Type, *old), &type);
    *made = VB_C2F(Type, type);
}

VB_FORTRAN_ENTRY(void, mpi_type_struct_,
                 (const int *count, const int *lengths, const int *displacements,
                  const MPI_Fint *types, MPI_Fint *made, MPI_Fint *ierror))
{
    VB_ARENA(arena);
    MPI_Datatype type = MPI_DATATYPE_NULL;
    const MPI_Aint *wide = widen(&arena, displacements, *count);
    *ierror = VB_IN_C(MPI_Type_create_struct)(*count, lengths, wide,
                                              vb_from_fortran_Types(&arena, types, *count), &type);
    *made = VB_C2F(Type, type);
}
