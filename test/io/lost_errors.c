// A failed write is reported by the next sync or close at the latest, on all ranks, and once.
//
// run: ranks=2 on=shm,ib
#include "files.h"
#include "support/limits.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>

#define COUNT 1000

static int rank, size, values[COUNT];

// These take the place of the C library's, and fail once when told to.
static _Thread_local int fsync_error, close_error, fallocate_error;

static int outcome(long result, int *error)
{
    if (*error == 0)
        return (int)result;
    errno = *error;
    *error = 0;
    return -1;
}

int fsync(int fd)
{
    return outcome(syscall(SYS_fsync, fd), &fsync_error);
}

int close(int fd)
{
    return outcome(syscall(SYS_close, fd), &close_error);
}

int fallocate(int fd, int mode, off_t offset, off_t len)
{
    return outcome(fallocate_error ? 0 : syscall(SYS_fallocate, fd, mode, offset, len),
                   &fallocate_error);
}

static MPI_File open_full_disk(void)
{
    MPI_File file;
    CHECK_OK(MPI_File_open(MPI_COMM_WORLD, "/dev/full", MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    view_every(file, MPI_INT, rank, size, "native");
    return file;
}

enum start { AT, SHARED, ALL, STARTS };
enum handling { FREED_AT_ONCE, FREED_WHEN_DONE, HELD, NEGLECTS };

// But for the collective, only the last rank's write has data.
static MPI_Request start_write(MPI_File file, enum start start)
{
    MPI_Request request;
    int count = start == ALL || rank == size - 1 ? COUNT : 0;
    CHECK_OK(start == AT       ? MPI_File_iwrite_at(file, 0, values, count, MPI_INT, &request)
             : start == SHARED ? MPI_File_iwrite_shared(file, values, count, MPI_INT, &request)
                               : MPI_File_iwrite_all(file, values, count, MPI_INT, &request));
    return request;
}

static void check_unreported(enum start start, enum handling handling, bool syncing)
{
    MPI_File file = open_full_disk();
    MPI_Request request = start_write(file, start);
    if (handling == FREED_WHEN_DONE)
        set_hint(file, "cb_nodes", "1"); // Waits for the write.
    if (handling != HELD)
        CHECK_OK(MPI_Request_free(&request));
    if (syncing) {
        int code = MPI_File_sync(file);
        CHECK_CLASS(code, MPI_ERR_NO_SPACE);
        check_error_says(code, "cannot write /dev/full");
    }
    CHECK_CLASS(MPI_File_close(&file), syncing ? MPI_SUCCESS : MPI_ERR_NO_SPACE);
    if (handling == HELD)
        CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE),
                    start == ALL || rank == size - 1 ? MPI_ERR_NO_SPACE : MPI_SUCCESS);
}

static void check_reported_at_once(void)
{
    MPI_File file = open_full_disk();
    MPI_Request request = start_write(file, ALL);
    CHECK_OK(MPI_Cancel(&request));
    CHECK_CLASS(MPI_Waitall(1, &request, MPI_STATUSES_IGNORE), MPI_ERR_IN_STATUS);
    CHECK_OK(MPI_File_write_all_begin(file, values, COUNT, MPI_INT));
    CHECK_CLASS(MPI_File_write_all_end(file, values, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    CHECK_CLASS(MPI_File_iwrite_at_all(file, -1, values, COUNT, MPI_INT, &request), MPI_ERR_ARG);
    CHECK_OK(MPI_File_close(&file));
}

// Only the aggregator on the last rank has the limit, and SIGXFSZ would kill it.
static void check_size_limit(void)
{
    MPI_Request request;
    rlim_t had = swap_limit(RLIMIT_FSIZE, rank ? 1000 : 1 << 30);
    MPI_File file = scratch_file(MPI_COMM_WORLD, "limited");
    view_every(file, MPI_INT, rank, size, "native");
    set_hint(file, "cb_buffer_size", "512");
    CHECK_CLASS(MPI_File_write_all(file, values, COUNT, MPI_INT, MPI_STATUS_IGNORE),
                MPI_ERR_NO_SPACE);
    CHECK_OK(MPI_File_iwrite_at_all(file, 0, values, COUNT, MPI_INT, &request));
    CHECK_OK(MPI_Request_free(&request));
    CHECK_CLASS(MPI_File_sync(file), MPI_ERR_NO_SPACE);
    CHECK_CLASS(MPI_File_set_size(file, 2L << 30), MPI_ERR_NO_SPACE);
    CHECK_CLASS(MPI_File_preallocate(file, 2L << 30), MPI_ERR_NO_SPACE);
    swap_limit(RLIMIT_FSIZE, had);
    CHECK_OK(MPI_File_write_all(file, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_File_close(&file));
}

static void check_system_calls(void)
{
    MPI_File file;
    int amode = MPI_MODE_CREATE | MPI_MODE_WRONLY;
    CHECK_OK(MPI_File_open(MPI_COMM_WORLD, "kept", amode, MPI_INFO_NULL, &file));
    CHECK_OK(MPI_File_write_ordered(file, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    fallocate_error = rank ? 0 : EOPNOTSUPP;
    CHECK_OK(MPI_File_preallocate(file, 100000));
    CHECK(fallocate_error == 0 && size_of_file(file) == 100000);
    fsync_error = EINTR;
    CHECK_OK(MPI_File_sync(file));
    fsync_error = rank ? EDQUOT : 0;
    CHECK_CLASS(MPI_File_sync(file), MPI_ERR_QUOTA);
    fsync_error = rank ? EIO : 0;
    CHECK_CLASS(MPI_File_close(&file), MPI_ERR_IO);

    CHECK_OK(MPI_File_open(MPI_COMM_WORLD, "kept", amode | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                           &file));
    close_error = rank ? ENOSPC : 0;
    CHECK_CLASS(MPI_File_close(&file), MPI_ERR_NO_SPACE);
    CHECK_NE(access("kept", F_OK), 0);
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    for (int number = 0; number < STARTS * NEGLECTS * 2; number++) {
        test_case("case %d", number);
        check_unreported(number % STARTS, number / STARTS % NEGLECTS, number / STARTS / NEGLECTS);
    }
    test_case("the rest");
    check_reported_at_once();
    check_size_limit();
    check_system_calls();
    return MPI_Finalize();
}
