// The variables and module procedures that programs take from Open MPI's Fortran libraries.
#include "generated/openmpi/mpi.h" // In place of <mpi.h>.

#include "api/foreign/fortran.h"

// Common blocks, which mpi_f08 shares.
#define COMMON(name) VB_FORTRAN_EXPORT _Alignas(16) mpi_fortran_##name##_
MPI_Fint COMMON(bottom);
MPI_Fint COMMON(in_place);
MPI_Fint COMMON(buffer_automatic);
MPI_Status COMMON(status_ignore);
MPI_Status COMMON(statuses_ignore);
MPI_Fint COMMON(errcodes_ignore);
MPI_Fint COMMON(unweighted);
MPI_Fint COMMON(weights_empty);
char COMMON(argv_null);
char COMMON(argvs_null);

#define SENTINELS                                                                                  \
    &mpi_fortran_bottom_, &mpi_fortran_in_place_, &mpi_fortran_buffer_automatic_,                  \
        &mpi_fortran_status_ignore_, &mpi_fortran_statuses_ignore_, &mpi_fortran_errcodes_ignore_, \
        &mpi_fortran_unweighted_, &mpi_fortran_weights_empty_, &mpi_fortran_argv_null_,            \
        &mpi_fortran_argvs_null_

const struct vb_sentinels vb_sentinels[2] = {{SENTINELS}, {SENTINELS}};

// Programs built with version 4.0 refer to the second names.
#define F08_HANDLE(name, value)                                                                    \
    const MPI_Fint vb_##name VB_NAMED("__mpi_f08_types_MOD_" #name) = (value);                     \
    VB_FORTRAN_EXPORT const MPI_Fint ompi_f08_##name = (value)
#include "generated/openmpi/modules.h"
F08_HANDLE(mpi_2complex, 26);
F08_HANDLE(mpi_2double_complex, 27);
F08_HANDLE(mpi_cxx_complex, 55);

// Version 5 moved the types to a module that the module mpi uses too.
#define COMPARISONS(kind)                                                                          \
    VB_MODULE_PROCEDURE(mpi_f08_types, ompi_##kind##_op_eq, same);                                 \
    VB_MODULE_PROCEDURE(mpi_f08_types, ompi_##kind##_op_ne, differ);                               \
    VB_MODULE_PROCEDURE(mpi_types, ompi_##kind##_op_eq, same);                                     \
    VB_MODULE_PROCEDURE(mpi_types, ompi_##kind##_op_ne, differ)
COMPARISONS(comm);
COMPARISONS(datatype);
COMPARISONS(errhandler);
COMPARISONS(file);
COMPARISONS(group);
COMPARISONS(info);
COMPARISONS(message);
COMPARISONS(op);
COMPARISONS(request);
COMPARISONS(session);
COMPARISONS(win);

// MPI_Sizeof has a procedure for each type and number of dimensions.
#define SIZEOF(type, shape, bytes)                                                                 \
    VB_FORTRAN_NAME(mpi_sizeof_##type##_##shape##_, size_##bytes);                                 \
    VB_FORTRAN_NAME(pmpi_sizeof_##type##_##shape##_, size_##bytes)
#define SIZEOFS(type, bytes)                                                                       \
    SIZEOF(type, scalar, bytes);                                                                   \
    SIZEOF(type, r1, bytes);                                                                       \
    SIZEOF(type, r2, bytes);                                                                       \
    SIZEOF(type, r3, bytes);                                                                       \
    SIZEOF(type, r4, bytes);                                                                       \
    SIZEOF(type, r5, bytes);                                                                       \
    SIZEOF(type, r6, bytes);                                                                       \
    SIZEOF(type, r7, bytes);                                                                       \
    SIZEOF(type, r8, bytes);                                                                       \
    SIZEOF(type, r9, bytes);                                                                       \
    SIZEOF(type, r10, bytes);                                                                      \
    SIZEOF(type, r11, bytes);                                                                      \
    SIZEOF(type, r12, bytes);                                                                      \
    SIZEOF(type, r13, bytes);                                                                      \
    SIZEOF(type, r14, bytes);                                                                      \
    SIZEOF(type, r15, bytes)
SIZEOFS(character, 1);
SIZEOFS(logical, 4);
SIZEOFS(int8, 1);
SIZEOFS(int16, 2);
SIZEOFS(int32, 4);
SIZEOFS(int64, 8);
SIZEOFS(real32, 4);
SIZEOFS(real64, 8);
SIZEOFS(real128, 16);
SIZEOFS(complex32, 8);
SIZEOFS(complex64, 16);
SIZEOFS(complex128, 32);
