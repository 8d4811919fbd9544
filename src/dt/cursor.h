// A position in the data of a buffer, counted in packed bytes. A cursor owns nothing and has no
// other state, so it can be copied, dropped, or moved anywhere at no cost. Its type or its program
// must outlive it, unless it is dense.
#pragma once

#include "dt/type.h"
#include "util/copy.h"
#include "util/memory_kind.h"
#include <sys/uio.h>

struct vb_cursor {
    char *base;                       // Of a dense cursor, the first byte of data.
    const struct vb_program *program; // NULL if the data is one run of bytes.
    int64_t position, size;
    const struct vb_memory_kind *memory; // NULL for the host's.
};

// Over the host's memory, or a peer's.
static inline void vb_cursor_init_bytes(struct vb_cursor *cursor, const void *bytes, int64_t size)
{
    *cursor = (struct vb_cursor){.base = (char *)bytes, .size = size};
}

// Runs a program, perhaps a peer's, over `size` bytes of data: count * program->size.
static inline void vb_cursor_init_program(struct vb_cursor *cursor, const void *buffer,
                                          int64_t size, const struct vb_program *program)
{
    *cursor = (struct vb_cursor){.base = (char *)buffer, .program = program, .size = size};
}

static inline const struct vb_memory_kind *vb_buffer_memory(const void *buffer,
                                                            const struct vb_type *type)
{
    return vb_memory_kind_of(vb_displace(buffer, type->true_lb));
}

static inline void vb_cursor_init(struct vb_cursor *cursor, const void *buffer, int64_t count,
                                  struct vb_type *type)
{
    int64_t size = count * type->size;
    if (vb_type_is_run(type, count))
        vb_cursor_init_bytes(cursor, vb_displace(buffer, type->true_lb), size);
    else
        vb_cursor_init_program(cursor, buffer, size, vb_type_program(type, VB_MERGED));
    cursor->memory = vb_buffer_memory(buffer, type);
}

static inline bool vb_cursor_is_dense(const struct vb_cursor *cursor)
{
    return !cursor->program;
}

// Whether its data is one run that the processor may touch.
static inline bool vb_cursor_is_plain(const struct vb_cursor *cursor)
{
    return !cursor->program && !cursor->memory;
}

// The next byte of a dense cursor.
static inline char *vb_cursor_address(const struct vb_cursor *cursor)
{
    return vb_displace(cursor->base, cursor->position);
}

static inline int64_t vb_cursor_remaining(const struct vb_cursor *cursor)
{
    return cursor->size - cursor->position;
}

static inline void vb_cursor_seek(struct vb_cursor *cursor, int64_t position)
{
    cursor->position = position;
}

// The mean length of its runs, for choosing between scatter-gather lists and packing.
static inline int64_t vb_cursor_block_size(const struct vb_cursor *cursor)
{
    const struct vb_program *program = cursor->program;
    return program ? program->size / program->blocks : cursor->size;
}

// A range that holds all of its data, relative to `base`.
static inline struct vb_span vb_cursor_span(const struct vb_cursor *cursor)
{
    const struct vb_program *program = cursor->program;
    if (!program || program->size == 0)
        return (struct vb_span){0, cursor->size};
    int64_t count = (cursor->size + program->size - 1) / program->size;
    return vb_span(program->true_lb, program->true_extent, program->extent, count);
}

// For a cursor that is not plain, which stays where it is.
void vb_cursor_gather(const struct vb_cursor *cursor, void *packed, int64_t bytes);
void vb_cursor_scatter(const struct vb_cursor *cursor, const void *packed, int64_t bytes);

// These two move exactly `bytes`, which is at most what remains, and touch no other byte. `packed`
// is in the host's memory.
static inline void vb_cursor_pack(struct vb_cursor *cursor, void *packed, int64_t bytes)
{
    if (vb_unlikely(!vb_cursor_is_plain(cursor)))
        vb_cursor_gather(cursor, packed, bytes);
    else if (bytes)
        vb_memcpy(packed, vb_cursor_address(cursor), bytes);
    cursor->position += bytes;
}

static inline void vb_cursor_unpack(struct vb_cursor *cursor, const void *packed, int64_t bytes)
{
    if (vb_unlikely(!vb_cursor_is_plain(cursor)))
        vb_cursor_scatter(cursor, packed, bytes);
    else if (bytes)
        vb_memcpy(vb_cursor_address(cursor), packed, bytes);
    cursor->position += bytes;
}

// As vb_cursor_pack(), into memory that another core is to read.
void vb_cursor_pack_shared(struct vb_cursor *cursor, void *packed, int64_t bytes,
                           enum vb_store store);

// Lists the next runs, with adjacent ones joined, and moves past them: at most `capacity` runs,
// holding at most `max_bytes`. Returns how many; `position` tells the bytes.
int vb_cursor_list(struct vb_cursor *cursor, struct iovec *list, int capacity, int64_t max_bytes);

// The next run alone, of at most `max_bytes`; empty at the end.
static inline struct iovec vb_cursor_next(struct vb_cursor *cursor, int64_t max_bytes)
{
    struct iovec run = {0};
    vb_cursor_list(cursor, &run, 1, max_bytes);
    return run;
}

// Calls `visit` on each run of the next `bytes`, unjoined, until it returns false; moves past the
// runs it accepted. Like listed runs, they are in the cursor's kind of memory. `element` is
// meaningful if the cursor runs a program of the typed form.
typedef bool vb_run_visitor(void *context, char *run, int64_t bytes, uint8_t element);
void vb_cursor_visit(struct vb_cursor *cursor, int64_t bytes, vb_run_visitor *visit, void *context);

// Moves `bytes`, which both have left, from one layout and kind of memory to the other.
void vb_cursor_copy(struct vb_cursor *to, struct vb_cursor *from, int64_t bytes);

// As a message to oneself would: copies what fits, and fails with MPI_ERR_TRUNCATE if not all did.
int vb_copy(void *to, int64_t to_count, struct vb_type *to_type, const void *from,
            int64_t from_count, struct vb_type *from_type);

// A buffer with the same data and layout, for a function of the user's. Free *allocated afterwards.
char *vb_copy_to_host(const void *buffer, int64_t count, struct vb_type *type, void **allocated);
