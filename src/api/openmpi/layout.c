// The variables whose addresses are Open MPI's predefined handles. Nothing reads their contents.
#include "api/openmpi/layout.h"
#include "util/diagnostic.h"

// A program's copy has the size that it was linked with, and the loader warns if ours is larger.
enum {
    BYTES_OF_GROUP = 256,
    BYTES_OF_INFO = 256,
    BYTES_OF_MESSAGE = 256,
    BYTES_OF_REQUEST = 256,
    BYTES_OF_COMM = 512,
    BYTES_OF_SESSION = 512,
    BYTES_OF_TYPE = 512,
    BYTES_OF_WIN = 512,
    BYTES_OF_ERRHANDLER = 1024,
    BYTES_OF_FILE = 1536,
    BYTES_OF_OP = 2048,
};

#define NONE (-1)

// Second names, which no call gives back, and objects that Verbatim lacks.
#define EACH_EXTRA(X)                                                                              \
    X(TYPE, MPI_REAL2, ompi_mpi_real2, 28)                                                         \
    X(TYPE, MPI_COMPLEX4, ompi_mpi_c_short_float_complex, 75)                                      \
    X(TYPE, MPI_COMPLEX4, ompi_mpi_cxx_sfltcplex, 76)                                              \
    X(TYPE, MPI_C_FLOAT_COMPLEX, ompi_mpi_c_complex, NONE)                                         \
    X(TYPE, MPI_C_LONG_DOUBLE_COMPLEX, ompi_mpi_ldblcplex, NONE)                                   \
    X(TYPE, NULL, ompi_mpi_2cplex, 26)                                                             \
    X(TYPE, NULL, ompi_mpi_2dblcplex, 27)                                                          \
    X(TYPE, NULL, ompi_mpi_unavailable, NONE)                                                      \
    X(ERRHANDLER, MPI_ERRORS_ARE_FATAL, ompi_mpi_errors_throw_exceptions, NONE)
#define EACH(X) VB_EACH_FOREIGN_VARIABLE(X) EACH_EXTRA(X)

#define DEFINE(kind, handle, name, fortran) VB_EXPORT char name[BYTES_OF_##kind];
EACH(DEFINE)

#define ROW(kind, handle, name, fortran) {(intptr_t)(name), handle, #name, fortran, VB_KIND_##kind},
static const struct vb_openmpi_variable variables[] = {EACH(ROW)};
_Static_assert(4 * VB_LENGTH(variables) <= VB_LENGTH(vb_openmpi_slots), "searches stay short");

struct vb_openmpi_variable vb_openmpi_slots[1 << VB_OPENMPI_SLOT_BITS];
intptr_t vb_openmpi_predefined[VB_ELEMENT_HANDLES + VB_ELEMENT_IDS];

// In Fortran each kind counts its predefined handles from 0.
static intptr_t by_fortran[VB_KIND_SESSION - VB_KIND_COMM + 1][80];

__attribute__((constructor)) static void index_variables(void)
{
    for (size_t at = VB_LENGTH(variables); at-- > 0;) {
        const struct vb_openmpi_variable *variable = &variables[at];
        *vb_openmpi_slot(variable->address) = *variable;
        if (variable->standard)
            vb_openmpi_predefined[(uintptr_t)variable->standard] = variable->address;
        if (variable->fortran != NONE)
            by_fortran[variable->kind - VB_KIND_COMM][variable->fortran] = variable->address;
    }
}

void *vb_openmpi_refuse(const struct vb_openmpi_variable *variable)
{
    vb_warn("the program uses Open MPI's datatype %s, which is no part of MPI, and which Verbatim "
            "lacks. For a pair of complex numbers, use MPI_Type_contiguous.",
            variable->name);
    return NULL;
}

// NOLINTBEGIN(performance-no-int-to-ptr): handles are pointers.
int vb_foreign_handle_to_int(intptr_t handle, enum vb_kind kind)
{
    const struct vb_openmpi_variable *variable = vb_openmpi_slot(handle);
    if (variable->address)
        return variable->fortran;
    struct vb_object *object = vb_object_of((void *)handle, kind);
    return object ? vb_object_index(object) : NONE;
}
// NOLINTEND(performance-no-int-to-ptr)

intptr_t vb_foreign_handle_from_int(int value, enum vb_kind kind)
{
    if ((size_t)value < VB_LENGTH(by_fortran[0]))
        return by_fortran[kind - VB_KIND_COMM][value];
    return (intptr_t)vb_object_at(value, kind);
}
