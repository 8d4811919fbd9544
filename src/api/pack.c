#include "api/pack.h"
#include "dt/external.h"
#include "generated/datatypes.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <inttypes.h>

// Whether `bytes` lie within the packed buffer from `position` on.
static int check_room(const void *packed, int64_t size, int64_t position, int64_t bytes)
{
    if (position < 0 || position > size)
        return vb_fail(MPI_ERR_ARG,
                       "position %" PRId64 " is outside the packed buffer of %" PRId64 " bytes.",
                       position, size);
    if (bytes > size - position)
        return vb_fail(MPI_ERR_TRUNCATE,
                       "the data takes %" PRId64 " bytes, but the packed buffer has only %" PRId64
                       " after position %" PRId64 ". MPI_Pack_size tells how much is needed.",
                       bytes, size - position, position);
    if (bytes && !packed)
        return vb_fail(MPI_ERR_BUFFER, "the packed buffer is NULL.");
    return MPI_SUCCESS;
}

int vb_pack(const void *data, int64_t count, struct vb_type *type, const void *packed, int64_t size,
            int64_t *position, bool packing)
{
    struct vb_cursor cursor;
    vb_cursor_init(&cursor, data, count, type);
    int error = check_room(packed, size, *position, cursor.size);
    if (error)
        return error;
    char *place = vb_displace(packed, *position);
    struct vb_cursor bytes = {place, .size = cursor.size, .memory = vb_memory_kind_of(place)};
    if (vb_unlikely(bytes.memory))
        vb_cursor_copy(packing ? &bytes : &cursor, packing ? &cursor : &bytes, cursor.size);
    else if (packing)
        vb_cursor_pack(&cursor, place, cursor.size);
    else
        vb_cursor_unpack(&cursor, place, cursor.size);
    *position += cursor.size;
    return MPI_SUCCESS;
}

int vb_api_pack_external_size(const char *datarep, int64_t count, struct vb_type *type,
                              int64_t *size)
{
    if (strcmp(datarep, "external32") != 0)
        return vb_fail(MPI_ERR_UNSUPPORTED_DATAREP,
                       "the data representation is \"%s\". Packing has only \"external32\".",
                       datarep);
    int error = vb_type_check_count(type, count);
    if (!error)
        *size = vb_external_size(type, count * type->size);
    return error;
}

int vb_pack_external(const char *datarep, const void *data, int64_t count, struct vb_type *type,
                     const void *packed, int64_t size, int64_t *position, bool packing)
{
    int64_t bytes;
    int error = vb_api_pack_external_size(datarep, count, type, &bytes);
    if (error || (error = check_room(packed, size, *position, bytes)))
        return error;
    char *place = vb_displace(packed, *position);
    char *staged = vb_memory_kind_of(place) ? vb_alloc(bytes) : NULL;
    if (staged && !packing)
        vb_copy(staged, bytes, vb_type_byte, place, bytes, vb_type_byte);
    vb_external_convert(data, count, type, count * type->size, staged ? staged : place, packing);
    if (staged && packing)
        vb_copy(place, bytes, vb_type_byte, staged, bytes, vb_type_byte);
    free(staged);
    *position += bytes;
    return MPI_SUCCESS;
}
