// Long stretches of new data start for the disk before the sync, and no others do. A write never
// waits for that.
//
// build: static
// run: on=host
#include "files.h"
#include "io/file.h"
#include <fcntl.h>
#include <semaphore.h>

#define MIB (1L << 20)

static char data[4 * MIB];
static struct {
    int fd;
    off_t first, end;
} latest;
static sem_t requested, may_return;
static _Atomic int returned;

// Takes the place of the C library's, and waits as that does for a busy disk.
int sync_file_range(int fd, off_t offset, off_t count, unsigned flags)
{
    CHECK_EQ(flags, SYNC_FILE_RANGE_WRITE); // The others would take errors away from fsync.
    latest.fd = fd;
    latest.first = offset;
    latest.end = offset + count;
    CHECK(sem_post(&requested) == 0 && sem_wait(&may_return) == 0);
    usleep(10000);
    CHECKF(fcntl(fd, F_GETFD) >= 0, "the file was closed under the request");
    returned++;
    return 0;
}

static void put(MPI_File file, MPI_Offset first, MPI_Offset end, long piece, long pitch)
{
    for (MPI_Offset at = first; at < end; at += pitch)
        CHECK_OK(MPI_File_write_at(file, at, data, (int)piece, MPI_BYTE, MPI_STATUS_IGNORE));
}

static void expect(MPI_File file, off_t first, off_t end)
{
    CHECK_EQ(sem_wait(&requested), 0);
    CHECK_EQ(latest.fd, ((struct vb_file *)file)->fd);
    CHECK_EQ(latest.first, first);
    CHECK_EQ(latest.end, end);
    CHECK_EQ(sem_post(&may_return), 0);
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    if (vb_file_system_at(".") != VB_FS_LOCAL)
        test_skip("the scratch folder is on no local disk of a known kind");
    CHECK(sem_init(&requested, 0, 0) == 0 && sem_init(&may_return, 0, 0) == 0);
    MPI_File file = open_on(MPI_COMM_SELF, "kept", MPI_MODE_CREATE | MPI_MODE_WRONLY);
    put(file, 0, 4 * MIB + 1, 100000, 100000);
    expect(file, 0, 4 * MIB);

    // Requests come in order, so one for any of these would come before the next that is expected.
    test_case("a file that is never synced, data written again, and short stretches");
    MPI_File scratch = scratch_file(MPI_COMM_SELF, "scratch");
    put(scratch, 0, 4 * MIB, 4 * MIB, 4 * MIB);
    put(file, 0, 4 * MIB, 4 * MIB, 4 * MIB);
    put(file, 5 * MIB, 15 * MIB, MIB / 2, MIB);
    put(file, 16 * MIB, 24 * MIB, MIB, 2 * MIB);
    expect(file, 16 * MIB, 23 * MIB);
    CHECK_OK(MPI_File_close(&scratch));

    test_case("after a sync");
    CHECK_OK(MPI_File_sync(file));
    put(file, 0, 4 * MIB, 4 * MIB, 4 * MIB);
    expect(file, 0, 4 * MIB);
    CHECK_OK(MPI_File_close(&file));
    CHECK_EQ(returned, 3);

    test_case("a file that is never closed");
    file = open_on(MPI_COMM_SELF, "kept", MPI_MODE_WRONLY);
    put(file, 0, 4 * MIB, 4 * MIB, 4 * MIB);
    expect(file, 0, 4 * MIB);
    CHECK_OK(MPI_Finalize());
    CHECK_EQ(returned, 4);
    return 0;
}
