// Constants that travel inside other values, and limits that differ.
#include "api/foreign/special.h"
#include "generated/calls.h"
#include "util/diagnostic.h"
#include <pthread.h>

int vb_foreign_unserved(const char *name)
{
    struct vb_call call;
    vb_call_enter(&call, VB_NO_CALL, VB_CALL_ANYTIME, VB_ALL_ENDPOINTS);
    call.error = vb_fail(MPI_ERR_UNSUPPORTED_OPERATION,
                         "%s is an extension of %s that Verbatim lacks. Turn off the part of the "
                         "program that uses it.",
                         name, VB_FOREIGN_TITLE);
    return vb_to_foreign_errorcode(vb_call_leave(&call));
}

void vb_foreign_refuse_cxx_callback(void)
{
    vb_die("the program sets a callback through MPI's removed C++ interface, where Verbatim serves "
           "only those of operations. Use the C function instead.");
}

int vb_foreign_error_string(int code, char *text, int *length)
{
    return PMPI_Error_string(vb_foreign_detailed_code(code), text, length);
}

// A key that does not fit the ABI's buffers is not listed: no program could ask for its value.
// Counts those that fit, up to the nth, whose place it gives.
static int count_listed_keys(MPI_Info info, int count, int n, int *place)
{
    char key[MPI_MAX_INFO_KEY];
    int listed = 0;
    for (*place = 0; *place < count && !PMPI_Info_get_nthkey(info, *place, key); ++*place)
        if (strlen(key) < VB_FOREIGN_MPI_MAX_INFO_KEY && listed++ == n)
            break;
    return listed;
}

int vb_foreign_info_get_nkeys(MPI_Info info, int *count)
{
    int place, error = PMPI_Info_get_nkeys(info, count);
    if (!error)
        *count = count_listed_keys(info, *count, -1, &place);
    return error;
}

int vb_foreign_info_get_nthkey(MPI_Info info, int n, char *key)
{
    int count, place, error = PMPI_Info_get_nkeys(info, &count);
    if (error)
        return error;
    count_listed_keys(info, count, n, &place);
    return PMPI_Info_get_nthkey(info, n < 0 ? n : (int)vb_max(place, n), key);
}

int vb_foreign_file_set_view(MPI_File file, MPI_Offset disp, MPI_Datatype etype,
                             MPI_Datatype filetype, const char *datarep, MPI_Info info)
{
    if (disp == VB_FOREIGN_MPI_DISPLACEMENT_CURRENT)
        disp = MPI_DISPLACEMENT_CURRENT;
    return PMPI_File_set_view(file, disp, etype, filetype, datarep, info);
}

// An array's last integer is its order. Before that a distributed array has, for each dimension, a
// distribution, an argument and a number of processes.
void vb_foreign_translate_contents(MPI_Datatype type, int *integers)
{
    MPI_Count length, unused;
    int combiner;
    PMPI_Type_get_envelope_c(type, &length, &unused, &unused, &unused, &combiner);
    if (combiner != MPI_COMBINER_SUBARRAY && combiner != MPI_COMBINER_DARRAY)
        return;
    int *order = &integers[length - 1];
    *order = vb_to_foreign_order(*order);
    if (combiner == MPI_COMBINER_DARRAY) {
        int64_t dimensions = integers[2];
        vb_to_foreign_values(order - 3 * dimensions, dimensions, vb_to_foreign_distribution);
        vb_to_foreign_values(order - 2 * dimensions, dimensions, vb_to_foreign_darg);
    }
}

// The mutex keeps an older value from overwriting a newer one.
static int *translated_last_used_code(const int *value)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static int translated = VB_FOREIGN_MPI_ERR_LASTCODE;
    pthread_mutex_lock(&mutex);
    int code = vb_to_foreign_errorcode(__atomic_load_n(value, __ATOMIC_RELAXED));
    if (translated != code) // Other threads may be reading it.
        translated = code;
    pthread_mutex_unlock(&mutex);
    return &translated;
}

// The caller gets the address of an int, so each translation needs a lasting place.
static int *translated_attribute(int key, int *value)
{
    static int host = VB_FOREIGN_MPI_PROC_NULL, io = VB_FOREIGN_MPI_ANY_SOURCE;
    static int flavors[] = {VB_FOREIGN_MPI_WIN_FLAVOR_CREATE, VB_FOREIGN_MPI_WIN_FLAVOR_ALLOCATE,
                            VB_FOREIGN_MPI_WIN_FLAVOR_DYNAMIC, VB_FOREIGN_MPI_WIN_FLAVOR_SHARED};
    static int models[] = {VB_FOREIGN_MPI_WIN_UNIFIED, VB_FOREIGN_MPI_WIN_SEPARATE};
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

void vb_foreign_translate_attribute(int key, int **value, const int *flag)
{
    if (*flag)
        *value = translated_attribute(key, *value);
}

void vb_foreign_translate_detached(void **address)
{
    if (*address == MPI_BUFFER_AUTOMATIC)
        *address = (void *)VB_FOREIGN_MPI_BUFFER_AUTOMATIC; // NOLINT(performance-no-int-to-ptr)
}
