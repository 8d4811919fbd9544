// A file's size.
#include "io/disk.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#define ZEROS_AT_ONCE (4 * VB_MIB)

int vb_file_size(struct vb_file *file, MPI_Offset *size)
{
    struct stat status;
    vb_unlock();
    int number = vb_disk_status(file, &status);
    vb_lock();
    *size = number ? 0 : status.st_size;
    return vb_file_error(number, "get the size of", file->name);
}

static int append_zeros(const struct vb_file *file, int64_t from, int64_t end)
{
    char *zeros = vb_alloc_zeroed(1, ZEROS_AT_ONCE);
    int number = 0;
    for (; !number && from < end; from += vb_min(end - from, ZEROS_AT_ONCE))
        number = vb_disk_write(file, zeros, vb_min(end - from, ZEROS_AT_ONCE), from);
    free(zeros);
    return number;
}

// Where fallocate is missing, posix_fallocate would read the file and write bytes back.
static int allocate(const struct vb_file *file, int64_t old_size, int64_t size)
{
    // tmpfs undoes its work at any signal, and so would never finish under a profiler's timer.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int number = size == 0 || TEMP_FAILURE_RETRY(fallocate(file->fd, 0, 0, size)) == 0 ? 0 : errno;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return number == EOPNOTSUPP ? append_zeros(file, old_size, size) : number;
}

// The old size must be fresh: NFS skips a truncation to the size that it has cached.
static int change_here(const struct vb_file *file, int64_t size, bool preallocating)
{
    struct stat status;
    vb_unlock();
    int number = vb_disk_status(file, &status);
    if (!number && size > status.st_size && vb_disk_is_past_limit(file, size - 1))
        number = EFBIG;
    if (!number && preallocating)
        number = allocate(file, status.st_size, size);
    else if (!number && TEMP_FAILURE_RETRY(ftruncate(file->fd, size)) != 0)
        number = errno;
    vb_lock();
    return number;
}

// Rank 0 acts, between two points that all ranks pass.
int vb_file_resize(struct vb_file *file, MPI_Offset size, bool preallocating)
{
    const char *action = preallocating ? "allocate space for" : "set the size of";
    vb_file_drain(file);
    int error = vb_file_check_seekable(file);
    if (!error && !(error = vb_file_check_writable(file)) && size < 0)
        error = vb_fail(MPI_ERR_ARG, "the size is %" PRId64 ". It cannot be negative.", size);
    if ((error = vb_file_agree(file, error, size, "size")))
        return error;
    int number = file->comm->rank == 0 ? change_here(file, size, preallocating) : 0;
    return vb_file_agree_on_error(file, vb_file_error(number, action, file->name));
}
