// A fast timer whose handler has no SA_RESTART disturbs neither waits for locks nor a long
// preallocation, which tmpfs in Linux 6.1 starts again after each signal.
//
// run: ranks=2 on=shm,ib split=no
#include "files.h"
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>

static volatile sig_atomic_t ticked;

static void tick(int signal)
{
    ticked = signal;
}

static void preallocate_memory(void)
{
    char name[64];
    MPI_File file;
    snprintf(name, sizeof name, "/proc/self/fd/%d", memfd_create("file", 0));
    CHECK_OK(MPI_File_open(MPI_COMM_SELF, name, MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    CHECK_OK(MPI_File_preallocate(file, 64 << 20));
    CHECK_EQ(size_of_file(file), 64 << 20);
    CHECK_OK(MPI_File_close(&file));
}

static void contend_for_locks(void)
{
    static char data[1 << 20];
    MPI_File file = scratch_file(MPI_COMM_WORLD, "locked");
    CHECK_OK(MPI_File_set_atomicity(file, true));
    for (int turn = 0; turn < 10; turn++) {
        memset(data, 2 * turn + rank_in(MPI_COMM_WORLD), sizeof data);
        CHECK_OK(MPI_File_write_at(file, 0, data, sizeof data, MPI_BYTE, MPI_STATUS_IGNORE));
        CHECK_OK(MPI_File_read_at(file, 0, data, sizeof data, MPI_BYTE, MPI_STATUS_IGNORE));
        CHECK_BYTES(data, data + 1, sizeof data - 1);
    }
    CHECK_OK(MPI_File_sync(file));
    CHECK_OK(MPI_File_close(&file));
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    struct timeval period = {.tv_usec = test_is_emulated() ? 5000 : 100};
    CHECK_EQ(sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL), 0);
    CHECK_EQ(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL), 0);
    preallocate_memory();
    contend_for_locks();
    CHECK_EQ(ticked, SIGALRM);
    return MPI_Finalize();
}
