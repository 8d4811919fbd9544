// Every kind of request survives MPI_Cancel. A file that is left open has its writes finished by
// MPI_Finalize, and no thread left behind that would keep the process alive.
//
// run: ranks=2 on=shm,ib limit=30
// run: ranks=2 on=tcp limit=30 only=full
#include "files.h"
#include <sys/stat.h>

#define COUNT 1000
#define FREED 200

static int values[COUNT], found[3][COUNT];

static void check_cancelling(MPI_File file)
{
    MPI_Request requests[6];
    MPI_Status statuses[LENGTH(requests)];
    CHECK_OK(MPI_File_write_at_all(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_File_iread(file, found[0], COUNT, MPI_INT, &requests[0]));
    CHECK_OK(MPI_File_iread_at_all(file, 0, found[1], COUNT, MPI_INT, &requests[1]));
    CHECK_OK(MPI_File_iread_shared(file, found[2], COUNT / 2, MPI_INT, &requests[2]));
    CHECK_OK(MPI_File_iwrite(file, values, COUNT, MPI_INT, &requests[3]));
    CHECK_OK(MPI_File_iwrite_all(file, values, COUNT, MPI_INT, &requests[4]));
    CHECK_OK(MPI_File_iwrite_shared(file, values, 0, MPI_INT, &requests[5]));
    for (size_t at = 0; at < LENGTH(requests); at++)
        CHECK_OK(MPI_Cancel(&requests[at]));
    CHECK_OK(MPI_Waitall(LENGTH(requests), requests, statuses));
    for (int at = 0, cancelled; at < (int)LENGTH(requests); at++) {
        CHECK_OK(MPI_Test_cancelled(&statuses[at], &cancelled));
        CHECK(!cancelled);
        CHECK_EQ(count_in(&statuses[at], MPI_INT), at == 2 ? COUNT / 2 : at == 5 ? 0 : COUNT);
    }
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    MPI_File file = scratch_file(MPI_COMM_WORLD, "open");
    view_every(file, MPI_INT, rank_in(MPI_COMM_WORLD), 2, "native");
    check_cancelling(file);
    for (MPI_Offset at = 0; at < FREED; at++) {
        MPI_Request request;
        CHECK_OK(MPI_File_iwrite_at_all(file, at * COUNT, values, COUNT, MPI_INT, &request));
        CHECK_OK(MPI_Request_free(&request));
    }
    CHECK_OK(MPI_Finalize());
    struct stat status;
    CHECK_EQ(stat("open", &status), 0);
    CHECK_EQ(status.st_size, sizeof values * 2 * FREED);
    if (test_is_on("shm")) // The strict device has a thread of its own.
        test_exit_thread();
    return 0;
}
