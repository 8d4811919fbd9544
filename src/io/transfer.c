#include "io/transfer.h"
#include "io/disk.h"
#include "io/mapping.h"
#include "util/memory.h"
#include <fcntl.h>

#define STAGE_BYTES VB_MIB
#define MAPPED_BYTES (64 * VB_MIB)

// Where runs start less than this far apart, reading the holes too costs less than a call for each.
#define SIEVE_PITCH (16 * VB_KIB)

// The next `bytes` of `place`, with one call for each run. Stops short at the end of the file.
static int move_runs(const struct vb_file *file, struct vb_cursor *place, char *data, int64_t bytes,
                     bool writing, int64_t *done)
{
    for (*done = 0; *done < bytes;) {
        struct iovec run = vb_cursor_next(place, bytes - *done);
        int64_t length = (int64_t)run.iov_len, moved = length, offset = (intptr_t)run.iov_base;
        int error = writing ? vb_disk_write(file, data + *done, length, offset)
                            : vb_disk_read(file, data + *done, length, offset, &moved);
        if (error)
            return error;
        *done += moved;
        if (moved < length)
            break;
    }
    return 0;
}

static int move_staged(const struct vb_file *file, struct vb_cursor place, struct vb_cursor *memory,
                       bool writing)
{
    char *stage = vb_alloc(vb_min(vb_cursor_remaining(&place), STAGE_BYTES));
    int error = 0;
    for (int64_t piece = 0, done = 0; !error && done == piece && vb_cursor_remaining(&place);) {
        piece = vb_min(vb_cursor_remaining(&place), STAGE_BYTES);
        if (writing)
            vb_cursor_gather(memory, stage, piece);
        error = move_runs(file, &place, stage, piece, writing, &done);
        if (!writing)
            vb_cursor_scatter(memory, stage, done);
        memory->position += done;
    }
    free(stage);
    return error;
}

static int read_sieved(const struct vb_file *file, const struct vb_portion *portion,
                       struct vb_cursor *memory)
{
    char *stage = vb_alloc(vb_min(portion->end - portion->first, STAGE_BYTES));
    struct vb_cursor place = portion->cursor;
    int error = 0;
    for (int64_t piece = 0, done = 0; !error && done == piece && vb_cursor_remaining(&place);) {
        int64_t offset = vb_offset_at(place, place.position);
        piece = vb_min(portion->end - offset, STAGE_BYTES);
        error = vb_disk_read(file, stage, piece, offset, &done);
        struct vb_cursor staged = vb_cursor_over(place, stage, offset);
        vb_cursor_copy(memory, &staged, vb_position_at(place, offset + done) - place.position);
        vb_cursor_seek(&place, staged.position);
    }
    free(stage);
    return error;
}

struct runs {
    struct vb_cursor place, data;
};

static void store_runs(const void *source, char *memory, int64_t first)
{
    struct runs runs = *(const struct runs *)source;
    struct vb_cursor mapped = vb_cursor_over(runs.place, memory, first);
    vb_cursor_copy(&mapped, &runs.data, vb_cursor_remaining(&mapped));
}

static char byte_at(struct vb_cursor memory, int64_t position)
{
    char byte;
    vb_cursor_seek(&memory, position);
    vb_cursor_pack(&memory, &byte, 1);
    return byte;
}

// Both cursors move past as much as it could write.
static void write_mapped(const struct vb_file *file, struct vb_cursor *place,
                         struct vb_cursor *memory)
{
    while (vb_cursor_remaining(place)) {
        struct runs runs = {*place, *memory};
        int64_t first = vb_offset_at(*place, place->position);
        runs.place.size = vb_position_at(*place, first + vb_min(MAPPED_BYTES, INT64_MAX - first));
        int64_t bytes = vb_cursor_remaining(&runs.place);
        struct vb_mapped_write write = {first, vb_offset_at(*place, runs.place.size - 1) + 1,
                                        byte_at(*memory, memory->position + bytes - 1), store_runs,
                                        &runs};
        if (!vb_mapping_write(file, &write))
            return;
        place->position += bytes;
        memory->position += bytes;
    }
}

static int transfer(const struct vb_file *file, const struct vb_portion *portion,
                    struct vb_cursor *memory, bool writing)
{
    struct vb_cursor place = portion->cursor;
    int64_t runs = vb_cursor_remaining(&place) / portion->run_length;
    int64_t span = portion->end - portion->first, done;
    if (!writing && portion->ascends && runs > 2 && span / runs < SIEVE_PITCH)
        return read_sieved(file, portion, memory);
    if (writing && portion->ascends && vb_mapping_pays(file, span, runs))
        write_mapped(file, &place, memory);
    if (!vb_cursor_is_plain(memory))
        return move_staged(file, place, memory, writing);
    int error = move_runs(file, &place, vb_cursor_address(memory), vb_cursor_remaining(&place),
                          writing, &done);
    memory->position += done;
    return error;
}

static int lock_portion(const struct vb_file *file, const struct vb_portion *portion, short type)
{
    return file->has_locks ? vb_disk_lock(file, F_OFD_SETLKW, type, portion->first, portion->end)
                           : 0;
}

int vb_io_transfer(struct vb_file *file, const struct vb_portion *portion, struct vb_cursor *memory,
                   bool writing)
{
    if (!file->atomic)
        return transfer(file, portion, memory, writing);
    pthread_mutex_lock(&file->atomic_mutex);
    int error = lock_portion(file, portion, writing ? F_WRLCK : F_RDLCK);
    if (!error) {
        error = transfer(file, portion, memory, writing);
        int unlock_error = lock_portion(file, portion, F_UNLCK);
        error = error ? error : unlock_error;
    }
    pthread_mutex_unlock(&file->atomic_mutex);
    return error;
}
