// Opening, syncing and closing.
#include "coll/coll.h"
#include "comm/make.h"
#include "comm/repair.h"
#include "comm/session.h"
#include "io/disk.h"
#include "io/nfs.h"
#include "io/write_back.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#define ACCESS_MODES (MPI_MODE_RDONLY | MPI_MODE_RDWR | MPI_MODE_WRONLY)
#define ALL_MODES                                                                                  \
    (ACCESS_MODES | MPI_MODE_APPEND | MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE | MPI_MODE_EXCL | \
     MPI_MODE_SEQUENTIAL | MPI_MODE_UNIQUE_OPEN)

// Programs written for other libraries name the file system's driver before the path.
static const char *path_of(const char *name)
{
    static const char *const prefixes[] = {"ufs:", "nfs:", "lustre:", "gpfs:"};
    for (size_t i = 0; i < VB_LENGTH(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return name + strlen(prefixes[i]);
    return name;
}

static int check_amode(int amode)
{
    const char *fault = NULL;
    if (amode & ~ALL_MODES)
        fault = "has bits that are no mode of a file";
    else if (__builtin_popcount(amode & ACCESS_MODES) != 1)
        fault = "needs exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR";
    else if ((amode & MPI_MODE_RDONLY) && (amode & (MPI_MODE_CREATE | MPI_MODE_EXCL)))
        fault = "cannot have MPI_MODE_CREATE or MPI_MODE_EXCL with MPI_MODE_RDONLY";
    else if ((amode & MPI_MODE_RDWR) && (amode & MPI_MODE_SEQUENTIAL))
        fault = "cannot have MPI_MODE_SEQUENTIAL with MPI_MODE_RDWR";
    return fault ? vb_fail(MPI_ERR_AMODE, "amode, %d, %s.", amode, fault) : MPI_SUCCESS;
}

static mode_t permissions(const struct vb_info *info)
{
    const char *text = vb_info_get(info, "file_perm");
    char *end;
    long bits = text ? strtol(text, &end, 8) : -1;
    return bits >= 0 && bits <= 0777 && end != text && !*end ? (mode_t)bits : 0666;
}

// Returns an errno.
static int examine(struct vb_file *file)
{
    struct stat status;
    struct rlimit limit;
    int number = vb_disk_status(file, &status);
    if (number || !S_ISREG(status.st_mode))
        return number ? number : S_ISDIR(status.st_mode) ? EISDIR : 0;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < INT64_MAX)
        file->size_limit = (int64_t)limit.rlim_cur;
    file->system = vb_file_system_of(file->fd);
    if (file->system == VB_FS_LOCAL &&
        !(file->amode & (MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE)))
        file->write_back = vb_write_back_new(file->fd);
    if ((number = vb_nfs_prepare(file)) || !(file->amode & MPI_MODE_APPEND))
        return number;
    number = vb_disk_status(file, &status);
    file->pointer = file->shared.value = status.st_size;
    return number;
}

// Before a name is used.
static enum vb_file_system look_up(const char *path)
{
    enum vb_file_system system = vb_file_system_at(path);
    if (system == VB_FS_NFS)
        vb_nfs_refresh_name(path);
    return system;
}

static int open_plainly(const char *path, int flags, mode_t mode)
{
    return (int)TEMP_FAILURE_RETRY(open(path, flags, mode));
}

// Only a file that is open for reading too can be mapped, so that is tried first.
static int open_mappable(const char *path, int flags, mode_t mode)
{
    struct stat status;
    bool tries = (flags & O_WRONLY) && (stat(path, &status) != 0 || S_ISREG(status.st_mode));
    int fd = tries ? open_plainly(path, (flags & ~O_WRONLY) | O_RDWR, mode) : -1;
    return fd >= 0 ? fd : open_plainly(path, flags, mode);
}

static int open_here(struct vb_file *file, const struct vb_info *info)
{
    const char *path = path_of(file->name);
    int amode = file->amode;
    int flags = amode & MPI_MODE_RDONLY ? O_RDONLY : amode & MPI_MODE_WRONLY ? O_WRONLY : O_RDWR;
    flags |= O_CLOEXEC | O_NOCTTY;
    bool first = file->comm->rank == 0;
    mode_t mode = permissions(info);
    struct vb_stripes stripes = vb_file_hinted_stripes(info);
    vb_unlock();
    enum vb_file_system system = look_up(path);
    // A folder's attributes may not show that rank 0 has just added the name, but an NFS client
    // that is to create it asks the server in any case.
    bool may_create = system == VB_FS_NFS || first;
    if (may_create && (amode & MPI_MODE_CREATE))
        flags |= O_CREAT | (first && (amode & MPI_MODE_EXCL) ? O_EXCL : 0);
    if (system == VB_FS_LUSTRE && (flags & O_CREAT) && (stripes.unit || stripes.factor))
        file->fd = vb_stripes_create_on_lustre(path, flags, mode, stripes);
    else
        file->fd = (system == VB_FS_LOCAL ? open_mappable : open_plainly)(path, flags, mode);
    int number = file->fd < 0 ? errno : examine(file);
    if (!number && first)
        file->hints.stripes = vb_stripes_of(file->fd, file->system, stripes);
    vb_lock();
    return vb_file_error(number, "open", file->name);
}

// The working directory may have changed by the time the file is closed.
static char *absolute(const char *path)
{
    char *directory = *path == '/' ? NULL : getcwd(NULL, 0);
    char *result = directory ? vb_format("%s/%s", directory, path) : vb_format("%s", path);
    free(directory);
    return result;
}

// Rank 0 goes first, so that MPI_MODE_EXCL tells whether the file was there before the call.
static int open_everywhere(struct vb_file *file, const struct vb_info *info)
{
    bool first = file->comm->rank == 0;
    int error = vb_file_agree(file, check_amode(file->amode), file->amode, "amode");
    if (!error)
        error = vb_file_agree_on_error(file, first ? open_here(file, info) : 0);
    if (!error)
        error = vb_file_agree_on_error(file, first ? 0 : open_here(file, info));
    if (error)
        return error;
    if (file->amode & MPI_MODE_DELETE_ON_CLOSE)
        file->path_to_erase = absolute(path_of(file->name));
    file->subgroups = vb_subgroups_find(file->comm);
    return vb_file_set_hints(file, info);
}

// Returns an errno. Some file systems report a full disk only here.
static int close_here(struct vb_file *file)
{
    int fd = file->fd;
    file->fd = -1;
    vb_unlock();
    vb_write_back_free(file->write_back);
    file->write_back = NULL;
    int number = fd < 0 || close(fd) == 0 || errno == EINTR ? 0 : errno;
    vb_lock();
    return number;
}

static void forget(struct vb_file *file)
{
    vb_map_remove(&vb_open_files, vb_key(file->comm->context));
    if (vb_open_files.count == 0) {
        vb_map_clear(&vb_open_files);
        vb_disk_stop();
        vb_write_back_stop();
    }
    vb_file_release(file);
}

// For a program that finalises with files open, where no sync or close will follow.
static void finish_files(void)
{
    size_t position = 0;
    for (struct vb_file *file; (file = vb_map_next(&vb_open_files, &position));) {
        vb_file_drain(file);
        if (vb_file_take_unreported(file))
            vb_warn("%s Close files before finalising, to be told so.", vb_failure());
    }
    vb_disk_stop();
    vb_write_back_stop();
}

// No rank may wait in the new communicator for one that has failed to make it.
static int clone_everywhere(struct vb_comm *comm, struct vb_comm **own)
{
    int error = vb_comm_clone(comm, true, own), any;
    int comm_error = vb_allreduce(&error, &any, 1, vb_type_of(MPI_INT), vb_op_of(MPI_MAX), comm);
    if (error || !(comm_error || any))
        return error;
    vb_comm_revoke(*own);
    vb_comm_release(*own);
    return comm_error ? comm_error
                      : vb_fail(any, "another rank could not take part in opening the file.");
}

int vb_file_open(struct vb_comm *comm, const char *name, int amode, const struct vb_info *info,
                 struct vb_errhandler *errhandler, struct vb_file **opened)
{
    struct vb_comm *own;
    vb_file_listen();
    int error = clone_everywhere(comm, &own);
    if (error)
        return error;
    struct vb_file *file = vb_file_new(own, name, amode, errhandler);
    own->name = vb_format("%s", name);
    vb_finish_files = finish_files;
    vb_map_put(&vb_open_files, vb_key(own->context), file);
    if ((error = open_everywhere(file, info))) {
        close_here(file);
        forget(file);
        return error;
    }
    *opened = file;
    return MPI_SUCCESS;
}

static int erase(const char *path, const char *name)
{
    vb_unlock();
    look_up(path);
    int number = TEMP_FAILURE_RETRY(unlink(path)) == 0 ? 0 : errno;
    vb_lock();
    return vb_file_error(number, "delete", name);
}

int vb_file_delete(const char *name)
{
    return erase(path_of(name), name);
}

// Returns an errno. EINVAL is from a device that keeps nothing.
static int store(const struct vb_file *file)
{
    vb_write_back_reset(file->write_back);
    bool stored = (file->amode & MPI_MODE_RDONLY) || TEMP_FAILURE_RETRY(fsync(file->fd)) == 0;
    return stored || errno == EINVAL ? 0 : errno;
}

static int agree_on_stored(struct vb_file *file, int number, const char *action)
{
    int error = vb_file_take_unreported(file);
    return vb_file_agree_on_error(file, error ? error : vb_file_error(number, action, file->name));
}

int vb_file_sync(struct vb_file *file)
{
    vb_file_drain(file);
    vb_unlock();
    int unstored = store(file), stale = vb_nfs_refresh_data(file);
    vb_lock();
    return agree_on_stored(file, unstored ? unstored : stale, "sync");
}

static bool is_first_alive(struct vb_comm *comm)
{
    struct vb_group *failed = vb_comm_failed(comm);
    for (int rank = 0; rank < comm->rank; rank++)
        if (vb_group_rank_of(failed, vb_comm_peer_id(comm, rank)) == MPI_UNDEFINED)
            return false;
    return true;
}

// The file goes whatever `error` the close has met.
static int erase_on_close(struct vb_file *file, int error)
{
    char *failure = vb_format("%s", vb_failure());
    int unerased = is_first_alive(file->comm) ? erase(file->path_to_erase, file->name) : 0;
    unerased = vb_file_agree_on_error(file, unerased);
    error = error ? vb_fail(error, "%s", failure) : unerased;
    free(failure);
    return error;
}

int vb_file_close(struct vb_file **handle)
{
    struct vb_file *file = *handle;
    if (file->fd < 0)
        return vb_fail(MPI_ERR_FILE, "%s is closed already.", file->name);
    if (file->split)
        return vb_fail(MPI_ERR_IO, "a split collective on %s has not ended.", file->name);
    vb_file_drain(file);
    vb_unlock();
    int unstored = file->path_to_erase ? 0 : store(file);
    vb_lock();
    int unclosed = close_here(file);
    int error = agree_on_stored(file, unstored ? unstored : unclosed, "close");
    if (file->path_to_erase)
        error = erase_on_close(file, error);
    forget(file);
    *handle = NULL;
    return error;
}
