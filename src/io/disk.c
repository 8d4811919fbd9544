#include "io/disk.h"
#include "io/nfs.h"
#include "io/write_back.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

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
        int64_t piece = vb_min(bytes - done, file->write_back ? VB_WRITE_BACK_BATCH : INT64_MAX);
        ssize_t written = pwrite(file->fd, data + done, piece, offset + done);
        if (written == 0 || (written < 0 && errno != EINTR))
            return written ? errno : ENOSPC;
        done += vb_max(written, 0);
        vb_write_back_note(file->write_back, offset, offset + done);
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

int vb_disk_lock(const struct vb_file *file, int command, short type, int64_t first, int64_t end)
{
    struct flock lock = {
        .l_type = type, .l_whence = SEEK_SET, .l_start = first, .l_len = end - first};
    return TEMP_FAILURE_RETRY(fcntl(file->fd, command, &lock)) == 0 ? 0 : errno;
}
