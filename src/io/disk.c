#include "io/disk.h"
#include "io/nfs.h"
#include "util/memory.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#define STAGE_BYTES VB_MIB

// Where runs start less than this far apart, reading the holes too costs less than a call for each.
#define SIEVE_PITCH (16 * VB_KIB)

int vb_disk_status(const struct vb_file *file, struct stat *status)
{
    int number = vb_nfs_refresh_size(file);
    return number || TEMP_FAILURE_RETRY(fstat(file->fd, status)) == 0 ? number : errno;
}

// The program may have raised the limit since.
bool vb_disk_is_past_limit(const struct vb_file *file, int64_t offset)
{
    struct rlimit limit;
    return offset >= file->size_limit && getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
           (rlim_t)offset >= limit.rlim_cur;
}

int vb_disk_write(const struct vb_file *file, const char *data, int64_t bytes, int64_t offset)
{
    for (int64_t done = 0; done < bytes;) {
        if (vb_disk_is_past_limit(file, offset + done))
            return EFBIG;
        ssize_t written = pwrite(file->fd, data + done, bytes - done, offset + done);
        if (written == 0 || (written < 0 && errno != EINTR))
            return written ? errno : ENOSPC;
        done += vb_max(written, 0);
    }
    return 0;
}

int vb_disk_read(const struct vb_file *file, char *data, int64_t bytes, int64_t offset,
                 int64_t *done)
{
    for (*done = 0; *done < bytes;) {
        ssize_t got = pread(file->fd, data + *done, bytes - *done, offset + *done);
        if (got == 0 || (got < 0 && errno != EINTR))
            return got ? errno : 0;
        *done += vb_max(got, 0);
    }
    return 0;
}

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

static int transfer(const struct vb_file *file, const struct vb_portion *portion,
                    struct vb_cursor *memory, bool writing)
{
    struct vb_cursor place = portion->cursor;
    int64_t bytes = vb_cursor_remaining(&place), runs = bytes / portion->run_length, done;
    if (!writing && portion->ascends && runs > 2 &&
        (portion->end - portion->first) / runs < SIEVE_PITCH)
        return read_sieved(file, portion, memory);
    if (!vb_cursor_is_plain(memory))
        return move_staged(file, place, memory, writing);
    int error = move_runs(file, &place, vb_cursor_address(memory), bytes, writing, &done);
    memory->position += done;
    return error;
}

int vb_disk_lock(const struct vb_file *file, int command, short type, int64_t first, int64_t end)
{
    struct flock lock = {
        .l_type = type, .l_whence = SEEK_SET, .l_start = first, .l_len = end - first};
    return TEMP_FAILURE_RETRY(fcntl(file->fd, command, &lock)) == 0 ? 0 : errno;
}

static int lock_portion(const struct vb_file *file, const struct vb_portion *portion, short type)
{
    return file->has_locks ? vb_disk_lock(file, F_OFD_SETLKW, type, portion->first, portion->end)
                           : 0;
}

int vb_disk_transfer(struct vb_file *file, const struct vb_portion *portion,
                     struct vb_cursor *memory, bool writing)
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
