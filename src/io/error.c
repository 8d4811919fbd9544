#include "coll/coll.h"
#include "comm/repair.h"
#include "io/file.h"
#include "p2p/p2p.h"
#include "util/diagnostic.h"
#include <errno.h>
#include <stdio.h>

static const struct cause {
    int number, class;
    const char *remedy;
} causes[] = {
    {ENOENT, MPI_ERR_NO_SUCH_FILE,
     "Check the path on this host; MPI_MODE_CREATE makes a new file."},
    {EEXIST, MPI_ERR_FILE_EXISTS, "Remove it, or leave out MPI_MODE_EXCL."},
    {EACCES, MPI_ERR_ACCESS, "Check the permissions of the file and its folders."},
    {EPERM, MPI_ERR_ACCESS, "Check the file's owner and attributes."},
    {EROFS, MPI_ERR_READ_ONLY, "Use a file system that can be written."},
    {ENOSPC, MPI_ERR_NO_SPACE, "Free some space, or use another file system."},
    {EDQUOT, MPI_ERR_QUOTA, "Free some space, or ask for a larger quota."},
    {EFBIG, MPI_ERR_NO_SPACE, "Check \"ulimit -f\" and the file system's limit."},
    {EISDIR, MPI_ERR_BAD_FILE, "Name a file."},
    {ENOTDIR, MPI_ERR_BAD_FILE, "Check the path."},
    {ELOOP, MPI_ERR_BAD_FILE, "Check the path."},
    {ENAMETOOLONG, MPI_ERR_BAD_FILE, "Use a shorter path."},
    {EBUSY, MPI_ERR_FILE_IN_USE, "Wait until nothing uses it."},
    {ETXTBSY, MPI_ERR_FILE_IN_USE, "Wait until nothing runs it."},
    {ENOMEM, MPI_ERR_NO_MEM, "Free some memory."},
    {EMFILE, MPI_ERR_IO, "Close some files, or raise \"ulimit -n\"."},
    {ESPIPE, MPI_ERR_UNSUPPORTED_OPERATION, "Use a file that has offsets, not a pipe or terminal."},
    {0, MPI_ERR_IO, "Check the file system's state."},
};

int vb_file_error(int number, const char *action, const char *name)
{
    if (number == 0)
        return MPI_SUCCESS;
    const struct cause *cause = causes;
    while (cause->number && cause->number != number)
        cause++;
    return vb_fail(cause->class, "cannot %s %.300s: %s. %s", action, name, strerror(number),
                   cause->remedy);
}

int vb_file_check_seekable(const struct vb_file *file)
{
    if (file->amode & MPI_MODE_SEQUENTIAL)
        return vb_fail(MPI_ERR_UNSUPPORTED_OPERATION,
                       "%s was opened with MPI_MODE_SEQUENTIAL, which allows only accesses through "
                       "the shared pointer.",
                       file->name);
    return MPI_SUCCESS;
}

int vb_file_check_writable(const struct vb_file *file)
{
    if (file->amode & MPI_MODE_RDONLY)
        return vb_fail(MPI_ERR_READ_ONLY,
                       "%s was opened with MPI_MODE_RDONLY, so cannot be changed.", file->name);
    return MPI_SUCCESS;
}

// The program cannot revoke a file, so it is told of the cause instead.
static int explain_revocation(const struct vb_file *file)
{
    const struct vb_group *failed = vb_comm_failed(file->comm);
    if (failed->size)
        return vb_peer_error(vb_peer_get(vb_group_peer_id(failed, 0)));
    return vb_fail(MPIX_ERR_PROC_FAILED, "%.200s must be closed and opened again, since %s",
                   file->name, vb_revocation_cause(file->comm));
}

int vb_file_communicated(struct vb_file *file, int error)
{
    if (error)
        vb_comm_revoke_for(file->comm, error);
    return error == MPIX_ERR_REVOKED ? explain_revocation(file) : error;
}

struct file_error {
    int error;
    char text[VB_DIAGNOSTIC_MAX];
};

int vb_file_agree(struct vb_file *file, int error, int64_t value, const char *what)
{
    struct vb_comm *comm = file->comm;
    struct file_error mine = {.error = error};
    if (error)
        snprintf(mine.text, sizeof mine.text, "%s", vb_failure());
    struct file_error told = mine;
    int64_t given[] = {error ? comm->size - comm->rank : 0, value, ~value}, most[3] = {0};
    int comm_error = vb_allreduce(given, most, 3, vb_type_of(MPI_INT64_T), vb_op_of(MPI_MAX), comm);
    int first_failed = comm->size - (int)most[0];
    if (!comm_error && most[0])
        comm_error = vb_bcast(&told, sizeof told, vb_type_byte, first_failed, comm);
    comm_error = vb_file_communicated(file, comm_error);
    if (error || comm_error)
        return error ? vb_fail(error, "%s", mine.text) : comm_error;
    if (most[0])
        return vb_fail(told.error, "on rank %d of the file, %s", first_failed, told.text);
    if (most[1] != ~most[2])
        return vb_fail(MPI_ERR_NOT_SAME, "all ranks must give the same %s.", what);
    return MPI_SUCCESS;
}
