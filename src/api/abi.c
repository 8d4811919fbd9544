// Verbatim's Fortran datatypes are those of gfortran's default kinds. A Fortran layer from
// elsewhere may confirm them, but not change them.
#include "api/abi.h"
#include "core/info.h"
#include "generated/abi.h"
#include "util/diagnostic.h"

int vb_handle_to_int(void *handle, enum vb_kind kind)
{
    if (vb_handle_is_predefined(handle))
        return (int)(uintptr_t)handle;
    struct vb_object *object = vb_object_of(handle, kind);
    return object ? vb_object_index(object) : 0;
}

void *vb_handle_from_int(int value, enum vb_kind kind)
{
    if (value >= 0 && value < VB_PREDEFINED_LIMIT)
        return (void *)(uintptr_t)value; // NOLINT(performance-no-int-to-ptr): as the ABI has it.
    return vb_object_at(value, kind);
}

int vb_api_abi_get_info(struct vb_info **info)
{
    _Static_assert(sizeof(MPI_Aint) == 8, "addresses, counts and offsets share one type inside");
    *info = vb_info_new();
    vb_info_set(*info, "mpi_aint_size", "8");
    vb_info_set(*info, "mpi_count_size", "8");
    vb_info_set(*info, "mpi_offset_size", "8");
    return MPI_SUCCESS;
}

static const struct {
    const char *key, *value;
} fortran_sizes[] = {
    {"mpi_logical_size", "4"},
    {"mpi_integer_size", "4"},
    {"mpi_real_size", "4"},
    {"mpi_double_precision_size", "8"},
};

static const char *const fortran_types[] = {
    "mpi_logical1_supported",       "mpi_logical2_supported",  "mpi_logical4_supported",
    "mpi_logical8_supported",       "mpi_logical16_supported", "mpi_integer1_supported",
    "mpi_integer2_supported",       "mpi_integer4_supported",  "mpi_integer8_supported",
    "mpi_integer16_supported",      "mpi_real2_supported",     "mpi_real4_supported",
    "mpi_real8_supported",          "mpi_real16_supported",    "mpi_complex4_supported",
    "mpi_complex8_supported",       "mpi_complex16_supported", "mpi_complex32_supported",
    "mpi_double_complex_supported",
};

int vb_api_abi_get_fortran_info(struct vb_info **info)
{
    *info = vb_info_new();
    for (size_t at = 0; at < VB_LENGTH(fortran_sizes); at++)
        vb_info_set(*info, fortran_sizes[at].key, fortran_sizes[at].value);
    for (size_t at = 0; at < VB_LENGTH(fortran_types); at++)
        vb_info_set(*info, fortran_types[at], "true");
    return MPI_SUCCESS;
}

int vb_api_abi_set_fortran_info(struct vb_info *info)
{
    for (size_t at = 0; at < VB_LENGTH(fortran_sizes); at++) {
        const char *given = vb_info_get(info, fortran_sizes[at].key);
        if (given && strcmp(given, fortran_sizes[at].value) != 0)
            return vb_fail(MPI_ERR_ABI, "%s is %s, but Verbatim has %s. Use the default kinds.",
                           fortran_sizes[at].key, given, fortran_sizes[at].value);
    }
    return MPI_SUCCESS;
}

// The first bytes of these are the logicals of every size, on a little-endian machine.
static const char true_bytes[16] = {1}, false_bytes[16] = {0};

static int check_logical_size(int size)
{
    if (size > 0 && size <= (int)sizeof true_bytes && (size & (size - 1)) == 0)
        return MPI_SUCCESS;
    return vb_fail(MPI_ERR_ARG, "logical_size is %d, but must be 1, 2, 4, 8 or 16.", size);
}

int vb_api_abi_get_fortran_booleans(int logical_size, void *logical_true, void *logical_false,
                                    int *is_set)
{
    int error = check_logical_size(logical_size);
    if (error)
        return error;
    memcpy(logical_true, true_bytes, logical_size);
    memcpy(logical_false, false_bytes, logical_size);
    *is_set = true;
    return MPI_SUCCESS;
}

int vb_api_abi_set_fortran_booleans(int logical_size, void *logical_true, void *logical_false)
{
    int error = check_logical_size(logical_size);
    if (error)
        return error;
    if (!logical_true || !logical_false)
        return vb_fail(MPI_ERR_ARG, "logical_true or logical_false is NULL.");
    if (memcmp(logical_true, true_bytes, logical_size) != 0 ||
        memcmp(logical_false, false_bytes, logical_size) != 0)
        return vb_fail(MPI_ERR_ABI, "Verbatim has 1 for .TRUE. and 0 for .FALSE. With Intel's "
                                    "compilers, use -fpscomp logicals.");
    return MPI_SUCCESS;
}
