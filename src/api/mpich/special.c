// Constants that travel inside other values.
#include "api/mpich/special.h"
#include <pthread.h>

// These are addresses there, and constants here.
VB_EXPORT int *const vb_unweighted __asm__("MPI_UNWEIGHTED") = MPI_UNWEIGHTED;
VB_EXPORT int *const vb_weights_empty __asm__("MPI_WEIGHTS_EMPTY") = MPI_WEIGHTS_EMPTY;
VB_EXPORT void *const vb_all_handles __asm__("MPI_T_PVAR_ALL_HANDLES") = MPI_T_PVAR_ALL_HANDLES;

int vb_mpich_file_set_view(MPI_File file, MPI_Offset disp, MPI_Datatype etype,
                           MPI_Datatype filetype, const char *datarep, MPI_Info info)
{
    if (disp == VB_MPICH_MPI_DISPLACEMENT_CURRENT)
        disp = MPI_DISPLACEMENT_CURRENT;
    return PMPI_File_set_view(file, disp, etype, filetype, datarep, info);
}

// An array's last integer is its order. Before that a distributed array has, for each dimension, a
// distribution, an argument and a number of processes.
void vb_mpich_translate_contents(MPI_Datatype type, int *integers)
{
    MPI_Count length, unused;
    int combiner;
    PMPI_Type_get_envelope_c(type, &length, &unused, &unused, &unused, &combiner);
    if (combiner != MPI_COMBINER_SUBARRAY && combiner != MPI_COMBINER_DARRAY)
        return;
    int *order = &integers[length - 1];
    *order = vb_to_mpich_order(*order);
    if (combiner == MPI_COMBINER_DARRAY) {
        int64_t dimensions = integers[2];
        vb_to_mpich_values(order - 3 * dimensions, dimensions, vb_to_mpich_distribution);
        vb_to_mpich_values(order - 2 * dimensions, dimensions, vb_to_mpich_darg);
    }
}

// The mutex keeps an older value from overwriting a newer one.
static int *translated_last_used_code(const int *value)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static int translated = VB_MPICH_MPI_ERR_LASTCODE;
    pthread_mutex_lock(&mutex);
    int code = vb_to_mpich_errorcode(__atomic_load_n(value, __ATOMIC_RELAXED));
    if (translated != code) // Other threads may be reading it.
        translated = code;
    pthread_mutex_unlock(&mutex);
    return &translated;
}

// The caller gets the address of an int, so each translation needs a lasting place.
static int *translated_attribute(int key, int *value)
{
    static int host = VB_MPICH_MPI_PROC_NULL, io = VB_MPICH_MPI_ANY_SOURCE;
    static int flavors[] = {VB_MPICH_MPI_WIN_FLAVOR_CREATE, VB_MPICH_MPI_WIN_FLAVOR_ALLOCATE,
                            VB_MPICH_MPI_WIN_FLAVOR_DYNAMIC, VB_MPICH_MPI_WIN_FLAVOR_SHARED};
    static int models[] = {VB_MPICH_MPI_WIN_UNIFIED, VB_MPICH_MPI_WIN_SEPARATE};
    switch (key) {
    case MPI_HOST:
        return &host;
    case MPI_IO:
        return &io;
    case MPI_LASTUSEDCODE:
        return translated_last_used_code(value);
    case MPI_WIN_CREATE_FLAVOR:
        return &flavors[*value - MPI_WIN_FLAVOR_CREATE];
    case MPI_WIN_MODEL:
        return &models[*value - MPI_WIN_UNIFIED];
    default:
        return value;
    }
}

void vb_mpich_translate_attribute(int key, int **value, const int *flag)
{
    if (*flag)
        *value = translated_attribute(key, *value);
}

void vb_mpich_translate_detached(void **address)
{
    if (*address == MPI_BUFFER_AUTOMATIC)
        *address = (void *)VB_MPICH_MPI_BUFFER_AUTOMATIC; // NOLINT(performance-no-int-to-ptr)
}
