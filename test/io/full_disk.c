// A disk that fills up in the middle of a strided write gives an error, and the bytes that the
// status counts are in the file. The disk is a small tmpfs, which only this process sees.
//
// run: on=host sanitize=no
#include "files.h"
#include "support/random.h"
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define COUNT 100000

static bool put(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY);
    return fd >= 0 && write(fd, text, strlen(text)) > 0 && close(fd) == 0;
}

static bool mount_small_disk(void)
{
    char user[32], group[32];
    snprintf(user, sizeof user, "0 %u 1", geteuid());
    snprintf(group, sizeof group, "0 %u 1", getegid());
    return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && put("/proc/self/setgroups", "deny") &&
           put("/proc/self/uid_map", user) && put("/proc/self/gid_map", group) &&
           mkdir("small", 0700) == 0 && mount("none", "small", "tmpfs", 0, "size=256k") == 0;
}

int main(void)
{
    static int values[COUNT], found[COUNT];
    MPI_Status status;
    MPI_Request request;
    if (!mount_small_disk())
        test_skip("this kernel lets no user mount a tmpfs");
    CHECK_OK(MPI_Init(NULL, NULL));
    pattern_fill(values, sizeof values, 1);
    MPI_File file = scratch_file(MPI_COMM_SELF, "small/file");
    view_every(file, MPI_INT, 0, 2, "native");
    CHECK_CLASS(MPI_File_write_at(file, 0, values, COUNT, MPI_INT, &status), MPI_ERR_NO_SPACE);
    int written = count_in(&status, MPI_INT);
    CHECK(written > 0 && written < COUNT);
    CHECK_OK(MPI_File_read_at(file, 0, found, written, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_BYTES(found, values, written * sizeof(int));

    CHECK_OK(MPI_File_set_size(file, 0));
    CHECK_OK(MPI_File_iwrite_at(file, 0, values, COUNT, MPI_INT, &request));
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    CHECK_OK(MPI_File_close(&file));
    return MPI_Finalize();
}
