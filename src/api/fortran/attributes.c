// Attributes are integers in Fortran. C reads one as the integer's address.
#include "api/fortran/convert.h"
#include "api/fortran/special.h"

// In MPICH's Fortran interface, a predefined key is one more than in C.
#ifdef VERBATIM_MPICH_ABI
#define KEY_SHIFT 1
#else
#define KEY_SHIFT 0
#endif

// Turns a predefined key into C's.
static bool is_predefined(int *key)
{
    static const int keys[] = {MPI_TAG_UB,        MPI_HOST,         MPI_IO,
                               MPI_APPNUM,        MPI_LASTUSEDCODE, MPI_WTIME_IS_GLOBAL,
                               MPI_UNIVERSE_SIZE, MPI_WIN_BASE,     MPI_WIN_SIZE,
                               MPI_WIN_DISP_UNIT, MPI_WIN_MODEL,    MPI_WIN_CREATE_FLAVOR};
    for (size_t at = 0; at < sizeof keys / sizeof keys[0]; at++) {
        if (*key >= keys[at] && *key <= keys[at] + KEY_SHIFT) {
            *key = keys[at];
            return true;
        }
    }
    return false;
}

static MPI_Aint predefined_value(int key, void *pointer)
{
    if (key == MPI_WIN_BASE)
        return (MPI_Aint)pointer;
    return key == MPI_WIN_SIZE ? *(MPI_Aint *)pointer : *(int *)pointer;
}

#define ACCESSORS(name, Name, handle_type)                                                         \
    int vb_fortran_##name##_get_attr(handle_type handle, int key, MPI_Aint *value, int *flag)      \
    {                                                                                              \
        bool predefined = is_predefined(&key);                                                     \
        void *pointer;                                                                             \
        int is_fortran = false,                                                                    \
            error = VB_IN_C(MPI_##Name##_get_attr)(handle, key, &pointer, flag);                   \
        if (error || !*flag)                                                                       \
            return error;                                                                          \
        if (predefined) {                                                                          \
            *value = predefined_value(key, pointer);                                               \
            return MPI_SUCCESS;                                                                    \
        }                                                                                          \
        error = PMPIX_##Name##_attr_is_fortran(handle, key, &is_fortran);                          \
        *value = is_fortran ? *(MPI_Aint *)pointer : (MPI_Aint)pointer;                            \
        return error;                                                                              \
    }                                                                                              \
                                                                                                   \
    int vb_fortran_##name##_set_attr(handle_type handle, int key, const MPI_Aint *value)           \
    {                                                                                              \
        return PMPIX_##Name##_set_attr_fortran(handle, key, *value);                               \
    }                                                                                              \
                                                                                                   \
    int vb_fortran_##name##_create_keyval(MPI_##Name##_copy_attr_function *copy,                   \
                                          MPI_##Name##_delete_attr_function *delete, int *key,     \
                                          void *const *state)                                      \
    {                                                                                              \
        int error = VB_IN_C(MPI_##Name##_create_keyval)(copy, delete, key, *state);                \
        return error ? error : PMPIX_Keyval_use_fortran(*key, false);                              \
    }

ACCESSORS(comm, Comm, MPI_Comm)
ACCESSORS(type, Type, MPI_Datatype)
ACCESSORS(win, Win, MPI_Win)

int vb_fortran_attr_get(MPI_Comm comm, int key, MPI_Fint *value, int *flag)
{
    MPI_Aint wide = 0;
    int error = vb_fortran_comm_get_attr(comm, key, &wide, flag);
    if (!error && *flag)
        *value = (MPI_Fint)wide;
    return error;
}

int vb_fortran_attr_put(MPI_Comm comm, int key, const MPI_Fint *value)
{
    return PMPIX_Comm_set_attr_fortran(comm, key, *value);
}

int vb_fortran_keyval_create(MPI_Copy_function *copy, MPI_Delete_function *delete, int *key,
                             const MPI_Fint *state)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the state is an integer.
    int error = VB_IN_C(MPI_Keyval_create)(copy, delete, key, (void *)(intptr_t)*state);
    return error ? error : PMPIX_Keyval_use_fortran(*key, true);
}

#define UNUSED __attribute__((unused))

VB_FORTRAN_ENTRY(void, mpi_null_copy_fn_,
                 (UNUSED void *handle, UNUSED void *key, UNUSED void *state, UNUSED void *value,
                  UNUSED void *copy, int *keep, int *ierror))
{
    *keep = false;
    *ierror = MPI_SUCCESS;
}

VB_FORTRAN_ENTRY(void, mpi_null_delete_fn_,
                 (UNUSED void *handle, UNUSED void *key, UNUSED void *value, UNUSED void *state,
                  int *ierror))
{
    *ierror = MPI_SUCCESS;
}

#define DUP_FN(name, integer)                                                                      \
    VB_FORTRAN_ENTRY(void, name,                                                                   \
                     (UNUSED void *handle, UNUSED void *key, UNUSED void *state,                   \
                      const __typeof__(integer) *value, __typeof__(integer) *copy, int *keep,      \
                      int *ierror))                                                                \
    {                                                                                              \
        *copy = *value;                                                                            \
        *keep = true;                                                                              \
        *ierror = MPI_SUCCESS;                                                                     \
    }
DUP_FN(mpi_dup_fn_, MPI_Fint)
DUP_FN(mpi_comm_dup_fn_, MPI_Aint)
VB_FORTRAN_ALIAS(mpi_type_dup_fn_, mpi_comm_dup_fn_);
VB_FORTRAN_ALIAS(mpi_win_dup_fn_, mpi_comm_dup_fn_);

#define CALLBACKS(kind)                                                                            \
    VB_FORTRAN_ALIAS(mpi_##kind##_null_copy_fn_, mpi_null_copy_fn_);                               \
    VB_FORTRAN_ALIAS(mpi_##kind##_null_delete_fn_, mpi_null_delete_fn_);                           \
    VB_FOREIGN_NAME(__mpi_f08_callbacks_MOD_mpi_##kind##_null_copy_fn, mpi_null_copy_fn_);         \
    VB_FOREIGN_NAME(__mpi_f08_callbacks_MOD_mpi_##kind##_null_delete_fn, mpi_null_delete_fn_);     \
    VB_FOREIGN_NAME(__mpi_f08_callbacks_MOD_mpi_##kind##_dup_fn, mpi_comm_dup_fn_)
CALLBACKS(comm);
CALLBACKS(type);
CALLBACKS(win);
