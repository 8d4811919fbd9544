// Turning atomic mode on, which needs locks that hold between all the file's ranks.
#include "io/disk.h"
#include "util/diagnostic.h"
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

// On a byte beyond all data, and for each open another.
static int lock_spare_byte(const struct vb_file *file, int command, short type)
{
    int64_t offset = INT64_MAX / 2 + (int64_t)(file->comm->context % (INT64_MAX / 4));
    vb_unlock();
    int number = vb_disk_lock(file, command, type, offset, offset + 1);
    vb_lock();
    return number;
}

static int refuse(const struct vb_file *file, const char *cause)
{
    return vb_fail(MPI_ERR_UNSUPPORTED_OPERATION,
                   "atomic mode needs locks on %.300s that hold between hosts, and its file system "
                   "has none here: %s. Have it mounted with them (NFS: without nolock and "
                   "local_lock; Lustre: with flock), or order the accesses by MPI_File_sync.",
                   file->name, cause);
}

static int check_excluded(const struct vb_file *file)
{
    int number = lock_spare_byte(file, F_OFD_SETLK, F_WRLCK);
    if (number == EAGAIN || number == EACCES)
        return MPI_SUCCESS;
    if (number)
        return refuse(file, strerror(number));
    lock_spare_byte(file, F_OFD_SETLK, F_UNLCK);
    return refuse(file, "two ranks got the same lock");
}

// Many mounts grant locks that hold on one host only, and not all say so in their options. So rank
// 0 takes one, and the others must fail to.
static int try_locks(struct vb_file *file)
{
    bool first = file->comm->rank == 0;
    int number = first ? lock_spare_byte(file, F_OFD_SETLKW, F_WRLCK) : 0;
    int error = vb_file_agree_on_error(file, number ? refuse(file, strerror(number)) : MPI_SUCCESS);
    if (!error)
        error = vb_file_agree_on_error(file, first ? MPI_SUCCESS : check_excluded(file));
    if (first && !number)
        lock_spare_byte(file, F_OFD_SETLK, F_UNLCK);
    return error;
}

// Atomicity is among the handles of one open. One rank alone, or ranks that only read, have it
// without locks; they use any that there are, which order them with other opens too.
static int find_locks(struct vb_file *file)
{
    bool needed = file->comm->size > 1 && !(file->amode & MPI_MODE_RDONLY);
    int error = needed ? try_locks(file) : MPI_SUCCESS;
    file->has_locks = needed ? !error : lock_spare_byte(file, F_OFD_GETLK, F_RDLCK) == 0;
    return error;
}

int vb_file_set_atomicity(struct vb_file *file, int atomic)
{
    vb_file_drain(file);
    int error = vb_file_agree(file, MPI_SUCCESS, !!atomic, "flag");
    if (!error && atomic && !file->has_locks)
        error = find_locks(file);
    if (!error)
        file->atomic = atomic;
    return error;
}
