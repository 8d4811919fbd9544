#include "api/mpich/convert.h"
#include "api/bindings.h"
#include "api/error.h"

#define USER_BIT INT_MIN
#define INDEX_BITS 0xffffff

#define EACH_TYPE(X) VB_EACH_PREDEFINED_TYPE(X) X(MPI_LB) X(MPI_UB)

#define TYPE_ROW(name) [VB_MPICH_TYPE_KEY(VB_MPICH_##name)] = {VB_MPICH_##name, (intptr_t)(name)},
const struct vb_mpich_type vb_mpich_types[256] = {EACH_TYPE(TYPE_ROW)};

// The null handle comes first.
struct predefined {
    int mpich;
    void *standard;
};

#define ROW(name) {VB_MPICH_##name, name},
#define LIST(kind, each)                                                                           \
    [VB_KIND_##kind - VB_KIND_COMM] = (const struct predefined[])                                  \
    {                                                                                              \
        each(ROW)                                                                                  \
        {                                                                                          \
            0                                                                                      \
        }                                                                                          \
    }
static const struct predefined *const predefined_by_kind[] = {
    LIST(COMM, VB_EACH_PREDEFINED_COMM),
    LIST(GROUP, VB_EACH_PREDEFINED_GROUP),
    LIST(TYPE, EACH_TYPE),
    LIST(OP, VB_EACH_PREDEFINED_OP),
    LIST(REQUEST, VB_EACH_PREDEFINED_REQUEST),
    LIST(MESSAGE, VB_EACH_PREDEFINED_MESSAGE),
    LIST(INFO, VB_EACH_PREDEFINED_INFO),
    LIST(ERRHANDLER, VB_EACH_PREDEFINED_ERRHANDLER),
    LIST(WIN, VB_EACH_PREDEFINED_WIN),
    LIST(FILE, VB_EACH_PREDEFINED_FILE),
    LIST(SESSION, VB_EACH_PREDEFINED_SESSION),
};

static const struct predefined *predefined_of(enum vb_kind kind)
{
    return predefined_by_kind[kind - VB_KIND_COMM];
}

static int user_bits(enum vb_kind kind)
{
    return kind == VB_KIND_FILE ? 0 : USER_BIT | predefined_of(kind)->mpich;
}

// MPICH has two handles for our MPI_REAL2. A program that has used this one gets it back.
static _Atomic bool uses_float16;

void *vb_from_mpich_any(int handle, enum vb_kind kind)
{
    if (kind == VB_KIND_TYPE && handle == VB_MPICH_MPIX_C_FLOAT16) {
        if (!uses_float16) // Threads then only read its line.
            uses_float16 = true;
        return MPI_REAL2;
    }
    int index = handle & INDEX_BITS;
    if (handle - index == user_bits(kind) && index >= VB_PREDEFINED_LIMIT)
        return vb_object_at(index, kind);
    const struct predefined *row = predefined_of(kind);
    while (row->standard && row->mpich != handle)
        row++;
    return row->standard;
}

int vb_to_mpich_handle(void *handle, enum vb_kind kind)
{
    if (handle == MPI_REAL2 && uses_float16)
        return VB_MPICH_MPIX_C_FLOAT16;
    if (vb_handle_is_predefined(handle)) {
        const struct predefined *row = predefined_of(kind);
        while (row->standard && row->standard != handle)
            row++;
        return row->mpich;
    }
    // An error handler may be told of an object that its call has freed.
    struct vb_object *object = vb_object_of(handle, kind);
    return object ? user_bits(kind) | vb_object_index(object) : predefined_of(kind)->mpich;
}

void *vb_from_mpich_handles(struct vb_arena *arena, const int *handles, int64_t length,
                            enum vb_kind kind)
{
    if (!handles)
        return NULL;
    void **standard = vb_arena_take(arena, length, sizeof *standard);
    for (int64_t at = 0; at < length; at++)
        standard[at] = vb_from_mpich_any(handles[at], kind);
    return standard;
}

void *vb_mpich_blank_handles(struct vb_arena *arena, const int *handles, int64_t length)
{
    if (!handles)
        return NULL;
    void **standard = vb_arena_take(arena, length, sizeof *standard);
    for (int64_t at = 0; at < length; at++)
        standard[at] = NULL;
    return standard;
}

void vb_to_mpich_handles(int *handles, int64_t length, void *const *standard, enum vb_kind kind)
{
    for (int64_t at = 0; handles && at < length; at++)
        if (standard[at])
            handles[at] = vb_to_mpich_handle(standard[at], kind);
}

void vb_mpich_requests_end(int *handles, int64_t length, const MPI_Request *standard)
{
    for (int64_t at = 0; handles && at < length; at++)
        if (standard[at] == MPI_REQUEST_NULL)
            handles[at] = VB_MPICH_MPI_REQUEST_NULL;
}

int *vb_from_mpich_values(struct vb_arena *arena, const int *values, int64_t length,
                          int (*translate)(int))
{
    if (!values)
        return NULL;
    int *standard = vb_arena_take(arena, length, sizeof *standard);
    for (int64_t at = 0; at < length; at++)
        standard[at] = translate(values[at]);
    return standard;
}

void vb_to_mpich_values(int *values, int64_t length, int (*translate)(int))
{
    for (int64_t at = 0; at < length; at++)
        values[at] = translate(values[at]);
}

void *vb_from_mpich_any_handle(const void *address, void **storage)
{
    if (!address)
        return NULL;
    *storage = vb_from_mpich_handle(*(const int *)address, VB_KIND_COMM);
    return storage;
}

// Both ABIs keep a code's class in its low bits, and put users' codes after the last.
int vb_from_mpich_errorcode(int code)
{
    if (code >= VB_MPICH_MPI_ERR_LASTCODE)
        return code - VB_MPICH_MPI_ERR_LASTCODE + MPI_ERR_LASTCODE;
    int error_class = code % VB_ERROR_CLASS_LIMIT;
    return code - error_class + vb_from_mpich_errorcode_constant(error_class);
}

int vb_to_mpich_failure(int code)
{
    if (code >= MPI_ERR_LASTCODE)
        return (int)((unsigned)code - MPI_ERR_LASTCODE + VB_MPICH_MPI_ERR_LASTCODE);
    if (code >= MPI_T_ERR_CANNOT_INIT && code <= MPI_T_ERR_PVAR_NO_ATOMIC)
        return vb_to_mpich_errorcode_constant(code);
    int error_class = code % VB_ERROR_CLASS_LIMIT;
    return code - error_class + vb_to_mpich_errorcode_constant(error_class);
}

MPI_Status *vb_from_mpich_status(const struct vb_mpich_status *theirs, MPI_Status *storage)
{
    if (vb_mpich_is_ignored(theirs))
        return MPI_STATUS_IGNORE;
    *storage = (MPI_Status){.MPI_SOURCE = vb_from_mpich_rank(theirs->source),
                            .MPI_TAG = vb_from_mpich_status_tag(theirs->tag),
                            .MPI_ERROR = vb_from_mpich_errorcode(theirs->error)};
    vb_status_set_bytes(storage,
                        (int64_t)(theirs->bytes_high_and_cancelled >> 1) << 32 | theirs->bytes_low);
    vb_status_set_cancelled(storage, theirs->bytes_high_and_cancelled & 1);
    return storage;
}

MPI_Status *vb_mpich_blank_statuses(struct vb_arena *arena, const struct vb_mpich_status *theirs,
                                    int length)
{
    if (vb_mpich_is_ignored(theirs))
        return MPI_STATUSES_IGNORE;
    MPI_Status *statuses = vb_arena_take(arena, length, sizeof *statuses);
    for (int at = 0; at < length; at++)
        vb_mpich_blank_status(theirs, &statuses[at]);
    return statuses;
}

void vb_to_mpich_statuses(struct vb_mpich_status *theirs, const MPI_Status *statuses, int length)
{
    for (int at = 0; statuses && at < length; at++)
        if (statuses[at].MPI_SOURCE != VB_UNWRITTEN || statuses[at].MPI_ERROR != VB_UNWRITTEN)
            vb_to_mpich_status(&theirs[at], &statuses[at]);
}

int vb_mpich_status_copy(const void *from, void *to)
{
    if (vb_mpich_is_ignored(from) || vb_mpich_is_ignored(to))
        return vb_to_mpich_errorcode(PMPI_Status_c2f(NULL, NULL));
    memcpy(to, from, sizeof(struct vb_mpich_status));
    return MPI_SUCCESS;
}

int vb_abi_handle(void *handle, enum vb_kind kind)
{
    return vb_to_mpich_handle(handle, kind);
}

int vb_abi_code(int standard_code)
{
    return vb_to_mpich_errorcode(standard_code);
}

int vb_standard_code(int abi_code)
{
    return vb_from_mpich_errorcode(abi_code);
}
