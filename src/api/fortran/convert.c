#include "api/fortran/convert.h"
#include <string.h>

static size_t without_trailing_blanks(const char *text, size_t size)
{
    while (size > 0 && text[size - 1] == ' ')
        size--;
    return size;
}

char *vb_string_in(struct vb_arena *arena, const char *text, size_t size, bool keep_leading_blanks)
{
    size = without_trailing_blanks(text, size);
    for (; size > 0 && *text == ' ' && !keep_leading_blanks; size--)
        text++;
    char *string = vb_arena_take(arena, (int64_t)size + 1, 1);
    memcpy(string, text, size);
    string[size] = '\0';
    return string;
}

char *vb_string_buffer(struct vb_arena *arena, int length)
{
    char *string = vb_arena_take(arena, length > 0 ? (int64_t)length + 1 : 1, 1);
    string[0] = '\0';
    return string;
}

void vb_string_out(char *text, size_t size, const char *string)
{
    size_t length = strnlen(string, size);
    memcpy(text, string, length);
    memset(text + length, ' ', size - length);
}

static char **list_in(struct vb_arena *arena, const char *texts, size_t size, size_t stride,
                      int count)
{
    if (count < 0)
        for (count = 0; without_trailing_blanks(texts + count * stride, size) > 0;)
            count++;
    char **list = vb_arena_take(arena, count + 1, sizeof *list);
    for (int at = 0; at < count; at++)
        list[at] = vb_string_in(arena, texts + at * stride, size, false);
    list[count] = NULL;
    return list;
}

char **vb_strings_in(struct vb_arena *arena, const char *texts, size_t size, int count)
{
    return VB_IS(argv, texts) ? MPI_ARGV_NULL : list_in(arena, texts, size, size, count);
}

// Element (i, j) is the jth argument of the ith command.
char ***vb_argvs_in(struct vb_arena *arena, const char *texts, size_t size, int count)
{
    if (VB_IS(argvs, texts))
        return MPI_ARGVS_NULL;
    char ***lists = vb_arena_take(arena, count, sizeof *lists);
    for (int at = 0; at < count; at++)
        lists[at] = list_in(arena, texts + at * size, size, count * size, -1);
    return lists;
}

#define FROM_FORTRAN(kind, handle_type)                                                            \
    __typeof__(handle_type) *vb_from_fortran_##kind##s(struct vb_arena *arena,                     \
                                                       const MPI_Fint *values, int64_t length)     \
    {                                                                                              \
        __typeof__(handle_type) *handles = vb_arena_take(arena, length, sizeof(handle_type));      \
        for (int64_t at = 0; at < length; at++)                                                    \
            handles[at] = VB_F2C(kind, values[at]);                                                \
        return handles;                                                                            \
    }
FROM_FORTRAN(Type, MPI_Datatype)
FROM_FORTRAN(Info, MPI_Info)
FROM_FORTRAN(Request, MPI_Request)

void vb_requests_end(MPI_Fint *values, int64_t length, const MPI_Request *requests)
{
    MPI_Fint null = VB_C2F(Request, MPI_REQUEST_NULL);
    for (int64_t at = 0; at < length; at++)
        if (requests[at] == MPI_REQUEST_NULL)
            values[at] = null;
}

MPI_Datatype *vb_blank_Types(struct vb_arena *arena, int64_t length)
{
    MPI_Datatype *types = vb_arena_take(arena, length, sizeof(MPI_Datatype));
    for (int64_t at = 0; at < length; at++)
        types[at] = MPI_DATATYPE_NULL;
    return types;
}

void vb_to_fortran_Types(MPI_Fint *values, int64_t length, const MPI_Datatype *types)
{
    for (int64_t at = 0; at < length; at++)
        if (types[at] != MPI_DATATYPE_NULL)
            values[at] = VB_C2F(Type, types[at]);
}

__attribute__((constructor)) static void tell_c_about_statuses(void)
{
    MPI_F_STATUS_IGNORE = vb_sentinels[0].status;
    MPI_F_STATUSES_IGNORE = vb_sentinels[0].statuses;
    MPI_F08_STATUS_IGNORE = vb_sentinels[1].status;
    MPI_F08_STATUSES_IGNORE = vb_sentinels[1].statuses;
}
