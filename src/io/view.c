#include "io/view.h"
#include "util/diagnostic.h"
#include <inttypes.h>

static bool starts_later(void *latest, char *run, VB_UNUSED int64_t bytes,
                         VB_UNUSED uint8_t element)
{
    bool later = (intptr_t)run >= *(intptr_t *)latest;
    *(intptr_t *)latest = (intptr_t)run;
    return later;
}

static bool never_turns_back(struct vb_type *type)
{
    struct vb_cursor cursor;
    vb_cursor_init(&cursor, NULL, 1, type);
    vb_cursor_visit(&cursor, cursor.size, starts_later, &(intptr_t){0});
    return vb_cursor_remaining(&cursor) == 0;
}

// Only one copy is checked: programs that use one tile often leave its extent too small.
static int check_order(struct vb_type *type, const char *role, bool writable)
{
    if (type->size && (type->true_lb < 0 || type->extent < 0))
        return vb_fail(MPI_ERR_IO,
                       "the %s has a negative displacement or extent, which a view "
                       "does not allow.",
                       role);
    if (!type->ascending && (writable || !never_turns_back(type)))
        return vb_fail(MPI_ERR_IO,
                       "the %s's blocks must be in increasing order, and may overlap "
                       "only if the file is read-only. Sort them, and give the order by the "
                       "buffer's datatype.",
                       role);
    return MPI_SUCCESS;
}

static int check_tile(const struct vb_view *view, bool writable)
{
    const struct vb_type *tile = view->tile;
    if (view->etype_size == 0 || tile->size % view->etype_size)
        return vb_fail(MPI_ERR_TYPE,
                       "the filetype has %" PRId64 " bytes of data and the etype %" PRId64
                       ". A filetype is made of whole etypes, which cannot be empty.",
                       tile->size, view->etype_size);
    return check_order(view->tile, "filetype", writable);
}

int vb_view_init(struct vb_view *view, int64_t displacement, struct vb_type *etype,
                 struct vb_type *filetype, const char *representation, bool writable)
{
    *view = (struct vb_view){displacement, etype, filetype, vb_representation_find(representation),
                             NULL,         0,     0};
    if (!view->representation)
        return MPI_ERR_UNSUPPORTED_DATAREP;
    if (displacement < 0)
        return vb_fail(MPI_ERR_ARG, "the displacement is %" PRId64 ". It cannot be negative.",
                       displacement);
    struct vb_type *stored;
    int error = vb_represent(view->representation, etype, &stored);
    if (error)
        return error;
    view->etype_size = stored->size;
    view->etype_extent = stored->extent;
    error = check_order(stored, "etype", writable);
    vb_type_release(stored);
    if (error || (error = vb_represent(view->representation, filetype, &view->tile)))
        return error;
    vb_type_retain(etype);
    vb_type_retain(filetype);
    if ((error = check_tile(view, writable)))
        vb_view_clear(view);
    return error;
}

void vb_view_clear(struct vb_view *view)
{
    vb_type_release(view->etype);
    vb_type_release(view->filetype);
    vb_type_release(view->tile);
}

static struct vb_cursor cursor_of(const struct vb_view *view, int64_t position, int64_t end)
{
    struct vb_cursor cursor;
    vb_cursor_init_program(&cursor, vb_displace(NULL, view->displacement), end,
                           vb_type_program(view->tile, VB_MERGED));
    vb_cursor_seek(&cursor, position);
    return cursor;
}

static __int128 tile_start(const struct vb_view *view, __int128 number)
{
    return number * view->tile->extent + view->displacement + view->tile->true_lb;
}

int vb_view_portion(const struct vb_view *view, int64_t offset, int64_t bytes,
                    struct vb_portion *portion)
{
    const struct vb_type *tile = view->tile;
    *portion =
        (struct vb_portion){.cursor = cursor_of(view, 0, 0), .run_length = 1, .ascends = true};
    if (offset < 0)
        return vb_fail(MPI_ERR_ARG, "the offset is %" PRId64 ". It cannot be negative.", offset);
    if (bytes == 0 || tile->size == 0)
        return MPI_SUCCESS;
    __int128 position = (__int128)offset * view->etype_size, end = position + bytes;
    __int128 first_tile = position / tile->size, last_tile = (end - 1) / tile->size;
    if (end + tile->size > INT64_MAX || tile_start(view, last_tile) + tile->true_extent > INT64_MAX)
        return vb_fail(MPI_ERR_ARG,
                       "at offset %" PRId64 " of the view, the file's size would overflow 63 bits.",
                       offset);
    struct vb_cursor cursor = portion->cursor = cursor_of(view, (int64_t)position, (int64_t)end);
    portion->run_length = tile->dense ? bytes : vb_min(vb_cursor_block_size(&cursor), bytes);
    portion->ascends = vb_type_ascends(tile, (int64_t)(last_tile - first_tile + 1));
    if (portion->ascends) {
        portion->first = vb_offset_at(cursor, cursor.position);
        portion->end = vb_offset_at(cursor, cursor.size - 1) + 1;
    } else {
        portion->first = (int64_t)tile_start(view, first_tile);
        portion->end = (int64_t)tile_start(view, last_tile) + tile->true_extent;
    }
    return MPI_SUCCESS;
}

int64_t vb_position_at(struct vb_cursor cursor, int64_t offset)
{
    int64_t low = cursor.position, high = cursor.size;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (vb_offset_at(cursor, middle) < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int64_t vb_view_end(const struct vb_view *view, int64_t file_size)
{
    const struct vb_type *tile = view->tile;
    if (tile->size == 0 || file_size <= tile_start(view, 0))
        return 0;
    __int128 tiles = tile->extent ? (file_size - tile_start(view, 0)) / tile->extent + 1 : 1;
    int64_t most = tiles * tile->size < INT64_MAX / 2 ? (int64_t)tiles * tile->size : INT64_MAX / 2;
    int64_t position = vb_position_at(cursor_of(view, 0, most), file_size);
    return (position + view->etype_size - 1) / view->etype_size;
}
