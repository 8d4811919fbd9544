// Making and freeing datatypes.
#include "core/attribute.h"
#include "dt/construct.h"
#include "generated/datatypes.h"
#include "util/diagnostic.h"
#include "util/map.h"

int vb_api_type_dup(struct vb_type *old, struct vb_type **newtype)
{
    struct vb_arguments arguments = {.combiner = MPI_COMBINER_DUP, .type_count = 1, .types = &old};
    struct vb_type *type;
    int error = vb_type_create(&arguments, &type);
    if (error)
        return error;
    type->committed = old->committed;
    error = vb_attributes_copy(&old->object, &type->object);
    if (error)
        vb_type_release(type);
    else
        *newtype = type;
    return error;
}

// Fortran's kinds, as gfortran has them: the first that is precise and wide enough is chosen.
struct fortran_kind {
    int precision, range;
    MPI_Datatype type, complex;
};

// The same arguments always give the same handle, which lasts for ever.
static int fortran_type(int combiner, const struct fortran_kind *kind, int precision, int range,
                        struct vb_type **newtype)
{
    static struct vb_map made;
    if (precision == MPI_UNDEFINED && range == MPI_UNDEFINED)
        return vb_fail(MPI_ERR_ARG, "neither a precision nor a range is given.");
    while (kind->type && (precision > kind->precision || range > kind->range))
        kind++;
    if (!kind->type)
        return vb_fail(MPI_ERR_ARG, "no Fortran kind has that precision and range. Ask for less.");
    struct vb_key key = {combiner, (uint64_t)(unsigned)precision << 32 | (unsigned)range};
    if ((*newtype = vb_map_get(&made, key)))
        return MPI_SUCCESS;
    struct vb_type *old =
        vb_type_of(combiner == MPI_COMBINER_F90_COMPLEX ? kind->complex : kind->type);
    int error = combiner == MPI_COMBINER_F90_INTEGER
                    ? VB_TYPE_CREATE(newtype, combiner, false, old, range)
                    : VB_TYPE_CREATE(newtype, combiner, false, old, precision, range);
    if (error)
        return error;
    (*newtype)->derived->permanent = true;
    vb_type_commit(*newtype);
    vb_map_put(&made, key, *newtype);
    return MPI_SUCCESS;
}

static const struct fortran_kind real_kinds[] = {
    {6, 37, MPI_REAL4, MPI_COMPLEX8},
    {15, 307, MPI_REAL8, MPI_COMPLEX16},
    {__LDBL_DIG__, 4931, MPI_LONG_DOUBLE, MPI_C_LONG_DOUBLE_COMPLEX},
    {33, 4931, MPI_REAL16, MPI_COMPLEX32},
    {0},
};

int vb_api_type_create_f90_real(int precision, int range, struct vb_type **newtype)
{
    return fortran_type(MPI_COMBINER_F90_REAL, real_kinds, precision, range, newtype);
}

int vb_api_type_create_f90_complex(int precision, int range, struct vb_type **newtype)
{
    return fortran_type(MPI_COMBINER_F90_COMPLEX, real_kinds, precision, range, newtype);
}

int vb_api_type_create_f90_integer(int range, struct vb_type **newtype)
{
    static const struct fortran_kind kinds[] = {
        {.range = 2, .type = MPI_INTEGER1},   {.range = 4, .type = MPI_INTEGER2},
        {.range = 9, .type = MPI_INTEGER4},   {.range = 18, .type = MPI_INTEGER8},
        {.range = 38, .type = MPI_INTEGER16}, {0},
    };
    return fortran_type(MPI_COMBINER_F90_INTEGER, kinds, MPI_UNDEFINED, range, newtype);
}

int vb_api_type_commit(struct vb_type **type)
{
    vb_type_commit(*type);
    vb_type_allow_parallel_use(*type);
    return MPI_SUCCESS;
}

int vb_api_type_free(struct vb_type **type)
{
    if (vb_type_is_predefined(*type))
        return vb_fail(MPI_ERR_TYPE, "a predefined datatype cannot be freed.");
    struct vb_derived *derived = (*type)->derived;
    if (derived->handles == 0)
        return vb_fail(MPI_ERR_TYPE, "the datatype has been freed already.");
    int error = derived->handles == 1 ? vb_attributes_clear(&(*type)->object) : MPI_SUCCESS;
    if (error)
        return error;
    vb_type_end_parallel_use(*type);
    derived->handles--;
    vb_type_release(*type);
    *type = NULL;
    return MPI_SUCCESS;
}
