// Opening, sizes and hints; and the class of each failure, which a collective call gives every
// rank.
//
// run: ranks=2 on=shm,ib
// run: ranks=2 on=shm VERBATIM_IO_SUBGROUP_RANKS=1
#include "files.h"
#include "support/limits.h"
#include <linux/capability.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static int rank, size;

static int try_open(const char *name, int amode)
{
    MPI_File file;
    int code = MPI_File_open(MPI_COMM_WORLD, name, amode, MPI_INFO_NULL, &file);
    if (code == MPI_SUCCESS)
        return MPI_File_close(&file);
    CHECK_EQ(file, MPI_FILE_NULL);
    return code;
}

static void check_sizes_and_hints(void)
{
    MPI_File file;
    MPI_Info info;
    MPI_Group group;
    struct stat status;
    int amode = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY, told;
    CHECK_OK(MPI_Info_create(&info));
    CHECK_OK(MPI_Info_set(info, "file_perm", "0600"));
    CHECK_OK(MPI_Info_set(info, "cb_nodes", "99"));
    CHECK_OK(MPI_Info_set(info, "cb_buffer_size", rank == 0 ? "4096" : "8192"));
    CHECK_OK(MPI_File_open(MPI_COMM_WORLD, "ufs:kept", amode, info, &file));
    CHECK(stat("kept", &status) == 0 && (status.st_mode & 0777) == 0600);
    check_hint(file, "cb_nodes", "2");
    check_hint(file, "cb_buffer_size", "4096");
    CHECK_OK(MPI_Info_set(info, "collective_buffering", "false"));
    CHECK_OK(MPI_Info_set(info, "cb_buffer_size", "nonsense"));
    CHECK_OK(MPI_File_set_info(file, info));
    check_hint(file, "collective_buffering", "false");
    check_hint(file, "cb_buffer_size", "4096");
    CHECK_OK(MPI_Info_free(&info));
    CHECK_OK(MPI_File_get_amode(file, &told));
    CHECK_EQ(told, amode);
    CHECK_OK(MPI_File_get_group(file, &group));
    CHECK_OK(MPI_Group_size(group, &told));
    CHECK_EQ(told, size);
    CHECK_OK(MPI_Group_free(&group));

    CHECK_OK(MPI_File_preallocate(file, 5000));
    CHECK_OK(MPI_File_preallocate(file, 10));
    CHECK_EQ(size_of_file(file), 5000);
    CHECK_OK(MPI_File_set_size(file, 100));
    CHECK_EQ(size_of_file(file), 100);
    CHECK_CLASS(MPI_File_set_size(file, rank), MPI_ERR_NOT_SAME);
    CHECK_CLASS(MPI_File_set_size(file, -rank), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_read(file, &told, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_ACCESS);
    CHECK_OK(MPI_File_close(&file));
    CHECK_EQ(file, MPI_FILE_NULL);

    MPI_Offset own, shared;
    CHECK_OK(MPI_File_open(MPI_COMM_WORLD, "kept", MPI_MODE_RDONLY | MPI_MODE_APPEND, MPI_INFO_NULL,
                           &file));
    CHECK_OK(MPI_File_get_position(file, &own));
    CHECK_OK(MPI_File_get_position_shared(file, &shared));
    CHECK(own == 100 && shared == 100);
    CHECK_CLASS(MPI_File_write_all(file, &told, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_READ_ONLY);
    CHECK_CLASS(MPI_File_set_size(file, 0), MPI_ERR_READ_ONLY);
    CHECK_OK(MPI_File_close(&file));
}

// Root is denied nothing until its thread gives up its capabilities.
static void check_denied(void)
{
    if (test_device_is(
            "real")) // The kernel's verbs refuse a thread whose credentials have changed.
        return;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct had[2];
    CHECK_EQ(syscall(SYS_capget, &header, had), 0);
    struct __user_cap_data_struct none[2] = {had[0], had[1]};
    none[0].effective = none[1].effective = 0;
    CHECK_EQ(syscall(SYS_capset, &header, none), 0);
    CHECK_EQ(chmod("kept", 0400), 0);
    CHECK_CLASS(try_open("kept", MPI_MODE_RDWR), MPI_ERR_ACCESS);
    CHECK_EQ(syscall(SYS_capset, &header, had), 0);
}

static void check_bad_opens(void)
{
    int code = try_open(rank == 1 ? "absent" : "kept", MPI_MODE_RDONLY);
    CHECK_CLASS(code, MPI_ERR_NO_SUCH_FILE);
    check_error_says(code, "cannot open absent");
    CHECK_CLASS(try_open("absent/file", MPI_MODE_CREATE | MPI_MODE_RDWR), MPI_ERR_NO_SUCH_FILE);
    CHECK_CLASS(try_open("kept", MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR),
                MPI_ERR_FILE_EXISTS);
    CHECK_CLASS(try_open(".", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE);
    CHECK_CLASS(try_open("kept", MPI_MODE_RDONLY | MPI_MODE_RDWR), MPI_ERR_AMODE);
    CHECK_CLASS(try_open("kept", MPI_MODE_RDONLY | MPI_MODE_CREATE), MPI_ERR_AMODE);
    CHECK_CLASS(try_open("kept", rank ? MPI_MODE_RDONLY : MPI_MODE_RDWR), MPI_ERR_NOT_SAME);
    check_denied();
    CHECK_OK(try_open("brief", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE));
    CHECK_CLASS(MPI_File_delete("brief", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
    if (rank == 0)
        CHECK(MPI_File_delete("kept", MPI_INFO_NULL) == MPI_SUCCESS && access("kept", F_OK) != 0);
}

static void check_full_disk(void)
{
    MPI_File file;
    MPI_Request request;
    int values[100] = {0};
    CHECK_OK(MPI_File_open(MPI_COMM_WORLD, "/dev/full", MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    view_every(file, MPI_INT, rank, size, "native");
    CHECK_CLASS(MPI_File_write(file, values, 100, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    CHECK_CLASS(MPI_File_write_all(file, values, 100, MPI_INT, MPI_STATUS_IGNORE),
                MPI_ERR_NO_SPACE);
    CHECK_OK(MPI_File_iwrite_all(file, values, 100, MPI_INT, &request));
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    CHECK_OK(MPI_File_close(&file));
}

// The limit cuts a write short, and the status tells how much of it was done.
static void check_size_limit(void)
{
    MPI_File file = scratch_file(MPI_COMM_WORLD, "limited");
    MPI_Status status;
    int values[100] = {0};
    view_every(file, MPI_INT, rank, size, "native");
    CHECK(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    rlim_t had = swap_limit(RLIMIT_FSIZE, 80);
    int code = MPI_File_write(file, values, 100, MPI_INT, &status);
    swap_limit(RLIMIT_FSIZE, had);
    CHECK_CLASS(code, MPI_ERR_NO_SPACE);
    CHECK_EQ(count_in(&status, MPI_INT), 10);
    CHECK_OK(MPI_File_close(&file));
}

// A view of two blocks of two characters.
static int try_view(MPI_File file, int first, int second)
{
    MPI_Datatype tile;
    CHECK_OK(MPI_Type_create_indexed_block(2, 2, (int[]){first, second}, MPI_CHAR, &tile));
    CHECK_OK(MPI_Type_commit(&tile));
    int code = MPI_File_set_view(file, rank, MPI_CHAR, tile, "native", MPI_INFO_NULL);
    CHECK_OK(MPI_Type_free(&tile));
    return code;
}

static void check_bad_views(MPI_File file)
{
    CHECK_CLASS(try_view(file, -1, 1), MPI_ERR_IO);
    CHECK_CLASS(try_view(file, 3, 0), MPI_ERR_IO);
    CHECK_CLASS(try_view(file, 0, 1), MPI_ERR_IO);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_SHORT, "native", MPI_INFO_NULL),
                MPI_ERR_TYPE);
    CHECK_CLASS(MPI_File_set_view(file, -8L * rank, MPI_INT, MPI_INT, "native", MPI_INFO_NULL),
                MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "xdr", MPI_INFO_NULL),
                MPI_ERR_UNSUPPORTED_DATAREP);
    CHECK_CLASS(
        MPI_File_set_view(file, 0, MPI_INT, MPI_INT, rank ? "native" : "external32", MPI_INFO_NULL),
        MPI_ERR_NOT_SAME);
}

static void check_bad_accesses(void)
{
    MPI_File file = scratch_file(MPI_COMM_WORLD, "misused");
    MPI_Request request = MPI_REQUEST_NULL;
    int values[8] = {0};
    view_every(file, MPI_INT, rank, size, "native");
    check_bad_views(file);
    CHECK_CLASS(MPI_File_write(file, values, 1, MPI_SHORT, MPI_STATUS_IGNORE), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_File_write_at(file, INT64_MAX / 5, values, 1, MPI_INT, MPI_STATUS_IGNORE),
                MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_seek(file, -1, MPI_SEEK_CUR), MPI_ERR_ARG);
    CHECK_EQ(size_of_file(file), 0);
    CHECK_CLASS(MPI_File_seek_shared(file, rank, MPI_SEEK_SET), MPI_ERR_NOT_SAME);

    // One rank's bad offset does not leave the other waiting.
    CHECK_CLASS(MPI_File_write_at_all(file, -rank, values, 8, MPI_INT, MPI_STATUS_IGNORE),
                rank ? MPI_ERR_ARG : 0);
    CHECK_CLASS(MPI_File_iwrite_at_all(file, -rank, values, 8, MPI_INT, &request),
                rank ? MPI_ERR_ARG : 0);
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));

    CHECK_CLASS(MPI_File_read_all_end(file, values, MPI_STATUS_IGNORE), MPI_ERR_IO);
    CHECK_OK(MPI_File_read_all_begin(file, values, 8, MPI_INT));
    CHECK_CLASS(MPI_File_read_all_begin(file, values, 8, MPI_INT), MPI_ERR_IO);
    CHECK_CLASS(MPI_File_write_all_end(file, values, MPI_STATUS_IGNORE), MPI_ERR_IO);
    CHECK_CLASS(MPI_File_close(&file), MPI_ERR_IO);
    CHECK_OK(MPI_File_read_all_end(file, values, MPI_STATUS_IGNORE));
    MPI_File stale = file;
    CHECK_OK(MPI_File_close(&file));
    CHECK_CLASS(MPI_File_sync(stale), MPI_ERR_FILE);
}

// A file that is only read may have a view that shows some bytes twice.
static void check_overlapping_view(void)
{
    MPI_File file = scratch_file(MPI_COMM_WORLD, "twice"), reader;
    char found[8];
    CHECK_OK(MPI_File_write_all(file, "abcdefgh", rank ? 0 : 8, MPI_CHAR, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_File_sync(file));
    CHECK_OK(MPI_File_open(MPI_COMM_WORLD, "twice", MPI_MODE_RDONLY, MPI_INFO_NULL, &reader));
    CHECK_CLASS(try_view(reader, 3, 0), MPI_ERR_IO);
    CHECK_OK(try_view(reader, 0, 1));
    CHECK_OK(MPI_File_read_all(reader, found, 8, MPI_CHAR, MPI_STATUS_IGNORE));
    CHECK_BYTES(found, rank ? "bccdeffg" : "abbcdeef", 8);
    CHECK_OK(MPI_File_close(&reader));
    CHECK_OK(MPI_File_close(&file));
}

// The file is sparse, so this takes no space.
static void check_large_offsets(void)
{
    MPI_File file = scratch_file(MPI_COMM_WORLD, "large");
    MPI_Offset offset = (MPI_Offset)1 << 30;
    int values[] = {rank, rank + 2, rank + 4}, found[6];
    view_every(file, MPI_INT, rank, size, "native");
    CHECK_OK(MPI_File_write_at_all(file, offset, values, 3, MPI_INT, MPI_STATUS_IGNORE));
    view_every(file, MPI_INT, 0, 1, "native");
    CHECK_EQ(size_of_file(file), 8 * (offset + 3));
    CHECK_OK(MPI_File_read_at_all(file, 2 * offset, found, 6, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_BYTES(found, ((int[]){0, 1, 2, 3, 4, 5}), sizeof found);
    CHECK_OK(MPI_File_close(&file));
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    check_sizes_and_hints();
    check_bad_opens();
    check_full_disk();
    check_size_limit();
    check_bad_accesses();
    check_overlapping_view();
    check_large_offsets();
    return MPI_Finalize();
}
