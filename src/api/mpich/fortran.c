// The variables and module procedures that programs take from MPICH's Fortran library, under the
// names that gfortran gives them.
#include "generated/mpich/mpi.h" // In place of <mpi.h>.

#include "api/foreign/fortran.h"

// Common blocks.
struct {
    MPI_Fint bottom, in_place;
    MPI_Status status;
} vb_private_1 VB_NAMED("mpipriv1_");
struct {
    MPI_Status statuses;
    MPI_Fint errcodes;
} vb_private_2 VB_NAMED("mpipriv2_");
struct {
    char argvs, argv;
} vb_private_c VB_NAMED("mpiprivc_");
MPI_Fint vb_unweighted VB_NAMED("mpifcmb5_");
MPI_Fint vb_weights_empty VB_NAMED("mpifcmb9_");
MPI_Fint vb_automatic VB_NAMED("mpifcmba_");

#define LINK_CONSTANT(name) VB_NAMED("__mpi_f08_link_constants_MOD_mpi_" name)
MPI_Fint vb_f08_bottom VB_NAMED("MPIR_F08_MPI_BOTTOM");
MPI_Fint vb_f08_in_place VB_NAMED("MPIR_F08_MPI_IN_PLACE");
MPI_Status vb_f08_status VB_NAMED("MPIR_F08_MPI_STATUS_IGNORE_OBJ");
MPI_Status vb_f08_statuses VB_NAMED("MPIR_F08_MPI_STATUSES_IGNORE_OBJ");
MPI_Fint vb_f08_automatic LINK_CONSTANT("buffer_automatic");
MPI_Fint vb_f08_errcodes LINK_CONSTANT("errcodes_ignore");
MPI_Fint vb_f08_unweighted LINK_CONSTANT("unweighted");
MPI_Fint vb_f08_weights_empty LINK_CONSTANT("weights_empty");
char vb_f08_argv LINK_CONSTANT("argv_null");
char vb_f08_argvs LINK_CONSTANT("argvs_null");

const struct vb_sentinels vb_sentinels[2] = {
    {&vb_private_1.bottom, &vb_private_1.in_place, &vb_automatic, &vb_private_1.status,
     &vb_private_2.statuses, &vb_private_2.errcodes, &vb_unweighted, &vb_weights_empty,
     &vb_private_c.argv, &vb_private_c.argvs},
    {&vb_f08_bottom, &vb_f08_in_place, &vb_f08_automatic, &vb_f08_status, &vb_f08_statuses,
     &vb_f08_errcodes, &vb_f08_unweighted, &vb_f08_weights_empty, &vb_f08_argv, &vb_f08_argvs},
};

#define F08_HANDLE(name, value)                                                                    \
    const MPI_Fint vb_##name VB_NAMED("__mpi_f08_compile_constants_MOD_" #name) = (value)
#include "generated/mpich/modules.h"

#define COMPARISONS(kind)                                                                          \
    VB_MODULE_PROCEDURE(mpi_constants, kind##eq, same);                                            \
    VB_MODULE_PROCEDURE(mpi_constants, kind##neq, differ);                                         \
    VB_MODULE_PROCEDURE(mpi_f08_types, mpi_##kind##_eq, same);                                     \
    VB_MODULE_PROCEDURE(mpi_f08_types, mpi_##kind##_neq, differ);                                  \
    VB_MODULE_PROCEDURE(mpi_f08_types, mpi_##kind##_f08_eq_f, same);                               \
    VB_MODULE_PROCEDURE(mpi_f08_types, mpi_##kind##_f08_neq_f, differ);                            \
    VB_MODULE_PROCEDURE(mpi_f08_types, mpi_##kind##_f_eq_f08, same);                               \
    VB_MODULE_PROCEDURE(mpi_f08_types, mpi_##kind##_f_neq_f08, differ)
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

// The module mpi has one for scalars and one for vectors, which MPICH has named in two ways.
#define OLD_SIZEOF(type, bytes)                                                                    \
    VB_MODULE_PROCEDURE(mpi_sizeofs, mpi_sizeof_##type, size_##bytes);                             \
    VB_MODULE_PROCEDURE(mpi_sizeofs, mpi_sizeof_##type##v, size_##bytes)
OLD_SIZEOF(ch, 1);
OLD_SIZEOF(ch1, 1);
OLD_SIZEOF(cx, 8);
OLD_SIZEOF(cx8, 8);
OLD_SIZEOF(cx16, 16);
OLD_SIZEOF(d, 8);
OLD_SIZEOF(i, 4);
OLD_SIZEOF(i1, 1);
OLD_SIZEOF(i2, 2);
OLD_SIZEOF(i4, 4);
OLD_SIZEOF(i8, 8);
OLD_SIZEOF(l, 4);
OLD_SIZEOF(l4, 4);
OLD_SIZEOF(r, 4);
OLD_SIZEOF(r4, 4);
OLD_SIZEOF(r8, 8);

#define F08_SIZEOF(type, bytes) VB_MODULE_PROCEDURE(mpi_f08_types, mpi_sizeof_##type, size_##bytes)
F08_SIZEOF(character, 1);
F08_SIZEOF(logical, 4);
F08_SIZEOF(xint8, 1);
F08_SIZEOF(xint16, 2);
F08_SIZEOF(xint32, 4);
F08_SIZEOF(xint64, 8);
F08_SIZEOF(xreal32, 4);
F08_SIZEOF(xreal64, 8);
F08_SIZEOF(xreal128, 16);
F08_SIZEOF(xcomplex32, 8);
F08_SIZEOF(xcomplex64, 16);
F08_SIZEOF(xcomplex128, 32);
