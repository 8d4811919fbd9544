#include "io/nfs.h"
#include "util/memory.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

// If the server's attributes differ from the cached ones, the client drops the cached contents.
static int ask_server(int fd, const char *path)
{
    struct statx status;
    int flags = AT_STATX_FORCE_SYNC | AT_EMPTY_PATH;
    return TEMP_FAILURE_RETRY(statx(fd, path, flags, STATX_SIZE, &status)) == 0 ? 0 : errno;
}

// Any folder on the way may have gained or changed an entry.
void vb_nfs_refresh_name(const char *path)
{
    ask_server(AT_FDCWD, *path == '/' ? "/" : ".");
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        char *part = vb_format("%.*s", (int)(end - path), path);
        ask_server(AT_FDCWD, part);
        free(part);
    }
}

// A cached write sends its whole page (nfs_can_extend_write), and so undoes what other hosts wrote
// there, through this open or another. A direct one sends its own bytes, and needs neither
// alignment nor locks, which many mounts lack.
int vb_nfs_prepare(const struct vb_file *file)
{
    if (file->system != VB_FS_NFS)
        return 0;
    bool is_private = (file->amode & MPI_MODE_UNIQUE_OPEN) && file->comm->size == 1;
    if (is_private || (file->amode & MPI_MODE_RDONLY))
        return vb_nfs_refresh_data(file);
    return fcntl(file->fd, F_SETFL, O_DIRECT) == 0 ? 0 : errno;
}

int vb_nfs_refresh_size(const struct vb_file *file)
{
    return file->system == VB_FS_NFS ? ask_server(file->fd, "") : 0;
}

// The attributes may not show a change that came within one tick of the server's clock.
int vb_nfs_refresh_data(const struct vb_file *file)
{
    int number = file->system == VB_FS_NFS ? posix_fadvise(file->fd, 0, 0, POSIX_FADV_DONTNEED) : 0;
    return number ? number : vb_nfs_refresh_size(file);
}
