// A part of a file in memory, with which of its bytes count; and the pieces in which those travel
// between subgroups. None of this needs the library's lock.
#pragma once

#include "boot/wire.h"
#include "io/file.h"

struct vb_io_buffer {
    char *bytes;
    int64_t size;
};

// Does not keep the contents.
char *vb_io_buffer_reserve(struct vb_io_buffer *buffer, int64_t size);

struct vb_io_image {
    int64_t first, end; // Offsets, within one chunk.
    struct vb_io_buffer data, marks;
};

// What two-phase access keeps from one call to the next, since fresh memory costs a fault a page.
struct vb_io_room {
    struct vb_io_buffer own;    // This rank's packed data for a round, unless it is plain.
    struct vb_io_buffer others; // On a collector, the other ranks' data in its chunks.
    struct vb_io_image image;
};

// After a call: frees what has grown beyond two chunks, as with the size of the job.
void vb_io_room_trim(struct vb_io_room *room, int64_t chunk);
void vb_io_room_free(struct vb_io_room *room); // Takes NULL.

// What one subgroup has in one chunk. The runs' data may follow them.
struct vb_io_piece {
    int32_t to, from; // Subgroups.
    int32_t chunk;    // Its number in the round.
    int32_t run_count;
    int64_t first, end;
    int64_t bytes; // With this header; a multiple of 8.
    struct vb_io_run {
        uint32_t start, length; // From `first`.
    } runs[];
};

#define VB_EACH_PIECE(piece, pieces)                                                               \
    for (const struct vb_io_piece *(piece) = (const void *)vb_bytes_front(pieces);                 \
         (const char *)(piece) != vb_displace(vb_bytes_front(pieces), vb_bytes_size(pieces));      \
         (piece) = (const void *)((const char *)(piece) + (piece)->bytes))

// Makes it stand for that range, whose data it does not have yet.
void vb_io_image_move(struct vb_io_image *image, int64_t first, int64_t end);

// Marks say which bytes count. The second marks those that remain in a cursor over the file.
void vb_io_image_unmark(struct vb_io_image *image);
void vb_io_image_mark(struct vb_io_image *image, struct vb_cursor place);

// Both give an errno. The first writes only the marked bytes, which must include the last: the
// others may be anybody's to change at this moment. The second gives zeros for what it cannot read.
int vb_io_image_write(const struct vb_io_image *image, const struct vb_file *file);
int vb_io_image_read(struct vb_io_image *image, const struct vb_file *file);

// Appends a piece of the marked bytes, with the `to`, `from` and `chunk` of `label`.
void vb_io_image_cut(const struct vb_io_image *image, const struct vb_io_piece *label,
                     bool with_data, struct vb_bytes *pieces);

// Appends the piece that answers one without data, for the subgroup that it came from.
void vb_io_image_answer(const struct vb_io_image *image, const struct vb_io_piece *request,
                        struct vb_bytes *pieces);

// Copies a piece's data in, and marks it.
void vb_io_image_paste(struct vb_io_image *image, const struct vb_io_piece *piece);
