// SIGKILL cuts a write only between pages. So events go into blanks that lie before the closing
// brackets, and none that fits a page crosses into the next. Only moving the brackets takes two
// writes, of a few bytes each.
#include "mpit/trace_file.h"
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define HEADER "{\"displayTimeUnit\":\"ns\",\"traceEvents\":["
#define TRAILER "\n]}\n"
#define TRAILER_SIZE ((int64_t)sizeof TRAILER - 1)
#define PAGE 4096
#define MOST_UNWRITTEN (256 * VB_KIB)

static char blanks[16 * PAGE];

static void put(struct vb_trace_file *file, const char *bytes, int64_t size, int64_t at)
{
    while (size > 0 && !file->error) {
        ssize_t taken =
            file->is_regular ? pwrite(file->fd, bytes, size, at) : write(file->fd, bytes, size);
        if (taken < 0) {
            file->error = errno == EINTR ? 0 : errno;
            continue;
        }
        bytes += taken;
        size -= taken;
        at += taken;
    }
}

struct vb_trace_file vb_trace_file_open(const char *path)
{
    struct vb_trace_file file = {.fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)};
    struct stat status;
    file.error = file.fd < 0 ? errno : 0;
    file.is_regular = file.fd >= 0 && fstat(file.fd, &status) == 0 && S_ISREG(status.st_mode);
    file.written = file.trailer_at = sizeof HEADER - 1;
    put(&file, HEADER TRAILER, file.written + (file.is_regular ? TRAILER_SIZE : 0), 0);
    memset(blanks, ' ', sizeof blanks);
    return file;
}

static void make_room(struct vb_trace_file *file, int64_t until)
{
    int64_t to = (int64_t)vb_round_up(until + TRAILER_SIZE, PAGE), end = to + TRAILER_SIZE;
    for (int64_t at = file->trailer_at + TRAILER_SIZE; at < end; at += sizeof blanks)
        put(file, blanks, vb_min(end - at, sizeof blanks), at);
    put(file, TRAILER, TRAILER_SIZE, to);
    put(file, blanks, TRAILER_SIZE, file->trailer_at);
    file->trailer_at = to;
}

static void flush(struct vb_trace_file *file)
{
    int64_t size = (int64_t)vb_bytes_size(&file->unwritten);
    if (file->is_regular && file->written + size + TRAILER_SIZE > file->trailer_at)
        make_room(file, file->written + size);
    put(file, vb_bytes_front(&file->unwritten), size, file->written);
    vb_bytes_consume(&file->unwritten, size);
    file->written += size;
}

void vb_trace_file_add(struct vb_trace_file *file, const char *event, size_t size)
{
    const char *comma = file->has_events ? ",\n" : "\n";
    size_t room = PAGE - (file->written + vb_bytes_size(&file->unwritten)) % PAGE;
    size_t needed = strlen(comma) + size;
    if (needed > room && needed <= PAGE)
        vb_bytes_append(&file->unwritten, blanks, room);
    vb_bytes_append(&file->unwritten, comma, strlen(comma));
    vb_bytes_append(&file->unwritten, event, size);
    file->has_events = true;
    if (vb_bytes_size(&file->unwritten) >= MOST_UNWRITTEN)
        flush(file);
}

void vb_trace_file_close(struct vb_trace_file *file)
{
    flush(file);
    put(file, TRAILER, TRAILER_SIZE, file->written);
    if (file->is_regular && !file->error && ftruncate(file->fd, file->written + TRAILER_SIZE) != 0)
        file->error = errno;
    if (file->fd >= 0 && close(file->fd) != 0 && !file->error)
        file->error = errno;
    vb_bytes_free(&file->unwritten);
}
