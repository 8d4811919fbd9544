// File views. A cursor runs over a view as it would over memory: its addresses are the file's
// offsets, and its position counts the bytes that the view shows.
#pragma once

#include "io/representation.h"

struct vb_view {
    int64_t displacement;
    struct vb_type *etype, *filetype; // As the user gave them.
    struct vb_representation *representation;
    struct vb_type *tile;             // The filetype as it lies in the file.
    int64_t etype_size, etype_extent; // In the file.
};

// After a failure there is nothing to clear.
int vb_view_init(struct vb_view *view, int64_t displacement, struct vb_type *etype,
                 struct vb_type *filetype, const char *representation, bool writable);
void vb_view_clear(struct vb_view *view);

// The part of a file that one rank accesses.
struct vb_portion {
    struct vb_cursor cursor; // From its position to its size.
    int64_t first, end;      // Offsets that enclose it; exact if it ascends.
    int64_t run_length;      // The mean.
    bool ascends;            // Each byte lies after the one before.
};

// `bytes` from the view's etype number `offset` on.
int vb_view_portion(const struct vb_view *view, int64_t offset, int64_t bytes,
                    struct vb_portion *portion);

// The number of the first etype that starts at or after the end of a file of that size.
int64_t vb_view_end(const struct vb_view *view, int64_t file_size);

static inline int64_t vb_offset_at(struct vb_cursor cursor, int64_t position)
{
    cursor.position = position;
    cursor.size = position + 1;
    return (intptr_t)vb_cursor_next(&cursor, 1).iov_base;
}

// The first of an ascending cursor's remaining positions that lies at or after `offset`, or its
// size.
int64_t vb_position_at(struct vb_cursor cursor, int64_t offset);

// The same cursor, over memory that holds the file's bytes from `offset` on.
static inline struct vb_cursor vb_cursor_over(struct vb_cursor cursor, char *memory, int64_t offset)
{
    cursor.base = vb_displace(memory, (intptr_t)cursor.base - offset);
    return cursor;
}
