#include "api/mpich/layout.h"
#include <limits.h>

#define USER_BIT INT_MIN
#define INDEX_BITS 0xffffff

#define TYPE_ROW(name)                                                                             \
    [VB_MPICH_TYPE_KEY(VB_FOREIGN_##name)] = {VB_FOREIGN_##name, (intptr_t)(name)},
const struct vb_mpich_type vb_mpich_types[256] = {VB_EACH_PREDEFINED_TYPE(TYPE_ROW)};

// The null handle comes first.
struct predefined {
    int mpich;
    void *standard;
};

#define ROW(name) {VB_FOREIGN_##name, name},
#define LIST(kind, each)                                                                           \
    [VB_KIND_##kind - VB_KIND_COMM] = (const struct predefined[])                                  \
    {                                                                                              \
        each(ROW)                                                                                  \
        {                                                                                          \
            0                                                                                      \
        }                                                                                          \
    }
static const struct predefined *const predefined_by_kind[] = {
    LIST(COMM, VB_EACH_PREDEFINED_COMM),       LIST(GROUP, VB_EACH_PREDEFINED_GROUP),
    LIST(TYPE, VB_EACH_PREDEFINED_TYPE),       LIST(OP, VB_EACH_PREDEFINED_OP),
    LIST(REQUEST, VB_EACH_PREDEFINED_REQUEST), LIST(MESSAGE, VB_EACH_PREDEFINED_MESSAGE),
    LIST(INFO, VB_EACH_PREDEFINED_INFO),       LIST(ERRHANDLER, VB_EACH_PREDEFINED_ERRHANDLER),
    LIST(WIN, VB_EACH_PREDEFINED_WIN),         LIST(FILE, VB_EACH_PREDEFINED_FILE),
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

// MPICH's C++ library throws after a call has returned an error, if the object has this handler.
#define THROW_EXCEPTIONS 0x54000002

static void do_nothing(VB_UNUSED vb_callback *function, VB_UNUSED enum vb_kind kind,
                       VB_UNUSED void *handle, VB_UNUSED int *code)
{
}

static struct vb_errhandler throw_exceptions = {
    .object = {.kind = VB_KIND_ERRHANDLER, .references = 1},
    .function = (vb_callback *)do_nothing,
    .adapter = do_nothing,
};

void *vb_mpich_find_handle(int handle, enum vb_kind kind)
{
    if (kind == VB_KIND_ERRHANDLER && handle == THROW_EXCEPTIONS)
        return &throw_exceptions;
    if (kind == VB_KIND_TYPE && handle == VB_FOREIGN_MPIX_C_FLOAT16) {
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

int vb_to_foreign_handle(void *handle, enum vb_kind kind)
{
    if (handle == &throw_exceptions)
        return THROW_EXCEPTIONS;
    if (handle == MPI_REAL2 && uses_float16)
        return VB_FOREIGN_MPIX_C_FLOAT16;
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
