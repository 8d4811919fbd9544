#include "io/image.h"
#include "io/disk.h"
#include "io/mapping.h"
#include "util/memory.h"

char *vb_io_buffer_reserve(struct vb_io_buffer *buffer, int64_t size)
{
    if (size > buffer->size) {
        free(buffer->bytes);
        *buffer = (struct vb_io_buffer){vb_alloc(size), size};
    }
    return buffer->bytes;
}

static void trim(struct vb_io_buffer *buffer, int64_t most)
{
    if (buffer->size <= most)
        return;
    free(buffer->bytes);
    *buffer = (struct vb_io_buffer){0};
}

void vb_io_room_trim(struct vb_io_room *room, int64_t chunk)
{
    if (!room)
        return;
    trim(&room->own, 2 * chunk);
    trim(&room->others, 2 * chunk);
}

void vb_io_room_free(struct vb_io_room *room)
{
    if (!room)
        return;
    free(room->own.bytes);
    free(room->others.bytes);
    free(room->image.data.bytes);
    free(room->image.marks.bytes);
    free(room);
}

static int64_t size_of(const struct vb_io_image *image)
{
    return image->end - image->first;
}

void vb_io_image_move(struct vb_io_image *image, int64_t first, int64_t end)
{
    image->first = first;
    image->end = end;
    vb_io_buffer_reserve(&image->data, size_of(image));
    vb_io_buffer_reserve(&image->marks, size_of(image));
}

void vb_io_image_unmark(struct vb_io_image *image)
{
    memset(image->marks.bytes, 0, size_of(image));
}

void vb_io_image_mark(struct vb_io_image *image, struct vb_cursor place)
{
    char ones[8192];
    memset(ones, 1, vb_min(vb_cursor_remaining(&place), sizeof ones));
    place = vb_cursor_over(place, image->marks.bytes, image->first);
    while (vb_cursor_remaining(&place))
        vb_cursor_unpack(&place, ones, vb_min(vb_cursor_remaining(&place), sizeof ones));
}

// Moves on to the next run of marked bytes. Start from zeros.
static bool next_run(const struct vb_io_image *image, struct vb_io_run *run)
{
    const char *marks = image->marks.bytes, *end = marks + size_of(image);
    const char *after = marks + run->start + run->length, *start = memchr(after, 1, end - after);
    if (!start)
        return false;
    const char *hole = memchr(start, 0, end - start);
    *run = (struct vb_io_run){start - marks, (hole ? hole : end) - start};
    return true;
}

static void store_runs(const void *source, char *memory, VB_UNUSED int64_t first)
{
    const struct vb_io_image *image = source;
    for (struct vb_io_run run = {0}; next_run(image, &run);)
        memcpy(memory + run.start, image->data.bytes + run.start, run.length);
}

static bool write_mapped(const struct vb_io_image *image, const struct vb_file *file)
{
    struct vb_mapped_write write = {image->first, image->end, image->data.bytes[size_of(image) - 1],
                                    store_runs, image};
    struct vb_io_run run = {0};
    for (int64_t runs = 1; next_run(image, &run); runs++)
        if (vb_mapping_pays(file, size_of(image), runs))
            return vb_mapping_write(file, &write);
    return false;
}

int vb_io_image_write(const struct vb_io_image *image, const struct vb_file *file)
{
    if (!memchr(image->marks.bytes, 0, size_of(image)))
        return vb_disk_write(file, image->data.bytes, size_of(image), image->first);
    if (write_mapped(image, file))
        return 0;
    int number = 0;
    for (struct vb_io_run run = {0}; !number && next_run(image, &run);)
        number = vb_disk_write(file, image->data.bytes + run.start, run.length,
                               image->first + run.start);
    return number;
}

int vb_io_image_read(struct vb_io_image *image, const struct vb_file *file)
{
    int64_t done = 0;
    int number = vb_disk_read(file, image->data.bytes, size_of(image), image->first, &done);
    memset(image->data.bytes + done, 0, size_of(image) - done);
    return number;
}

// Appending moves it.
static struct vb_io_piece *piece_at(const struct vb_bytes *pieces, size_t start)
{
    return (struct vb_io_piece *)(vb_bytes_front(pieces) + start);
}

// For the last piece, which has its runs.
static void add_data(const struct vb_io_image *image, struct vb_bytes *pieces, size_t start)
{
    const char *data = image->data.bytes + (piece_at(pieces, start)->first - image->first);
    for (int at = 0; at < piece_at(pieces, start)->run_count; at++) {
        struct vb_io_run run = piece_at(pieces, start)->runs[at];
        vb_bytes_append(pieces, data + run.start, run.length);
    }
    size_t size = vb_bytes_size(pieces);
    vb_bytes_append(pieces, &(int64_t){0}, vb_round_up(size, sizeof(int64_t)) - size);
    piece_at(pieces, start)->bytes = (int64_t)(vb_bytes_size(pieces) - start);
}

void vb_io_image_cut(const struct vb_io_image *image, const struct vb_io_piece *label,
                     bool with_data, struct vb_bytes *pieces)
{
    size_t start = vb_bytes_size(pieces);
    vb_bytes_append(pieces, label, sizeof *label);
    for (struct vb_io_run run = {0}; next_run(image, &run);)
        vb_bytes_append(pieces, &run, sizeof run);
    struct vb_io_piece *piece = piece_at(pieces, start);
    piece->first = image->first;
    piece->end = image->end;
    piece->bytes = (int64_t)(vb_bytes_size(pieces) - start);
    piece->run_count = (int32_t)((piece->bytes - sizeof *piece) / sizeof *piece->runs);
    if (with_data)
        add_data(image, pieces, start);
}

void vb_io_image_answer(const struct vb_io_image *image, const struct vb_io_piece *request,
                        struct vb_bytes *pieces)
{
    size_t start = vb_bytes_size(pieces);
    vb_bytes_append(pieces, request, request->bytes);
    piece_at(pieces, start)->to = request->from;
    add_data(image, pieces, start);
}

void vb_io_image_paste(struct vb_io_image *image, const struct vb_io_piece *piece)
{
    const char *data = (const char *)(piece->runs + piece->run_count);
    for (const struct vb_io_run *run = piece->runs; run < piece->runs + piece->run_count; run++) {
        int64_t at = piece->first - image->first + run->start;
        memcpy(image->data.bytes + at, data, run->length);
        memset(image->marks.bytes + at, 1, run->length);
        data += run->length;
    }
}
