// On a host's own disk, short runs take few system calls. Where the mapping behind that fails, a
// write still ends with the right bytes or the right error, and never with a signal.
//
// build: static
// run: ranks=2 on=shm
#include "files.h"
#include "io/file.h"
#include "support/limits.h"
#include "support/random.h"
#include <fenv.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define COUNT 5000
#define FEW 4

enum way { BLOCKING, NONBLOCKING, COLLECTIVE, WAYS };

static int rank, size, values[COUNT];
static char name[32]; // Of a file that this rank has to itself.
static _Atomic int system_writes;
static _Atomic bool truncates;

// Takes the place of the C library's. When told to, it then empties the file, as another program
// might.
ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
    ssize_t written = syscall(SYS_pwrite64, fd, buf, n, offset);
    system_writes++;
    if (atomic_exchange(&truncates, false))
        CHECK_EQ(ftruncate(fd, 0), 0);
    return written;
}

// Returns how many system calls wrote.
static int write_values(MPI_File file, enum way way, const int *data)
{
    MPI_Request request;
    MPI_Status status;
    system_writes = 0;
    if (way == NONBLOCKING) {
        CHECK_OK(MPI_File_iwrite_at(file, 0, data, COUNT, MPI_INT, &request));
        CHECK_OK(MPI_Wait(&request, &status));
    } else {
        CHECK_OK((way == COLLECTIVE ? MPI_File_write_at_all
                                    : MPI_File_write_at)(file, 0, data, COUNT, MPI_INT, &status));
    }
    CHECK_EQ(count_in(&status, MPI_INT), COUNT);
    return system_writes;
}

static void check_values(MPI_File file, const int *expected)
{
    static int found[COUNT];
    CHECK_OK(MPI_File_read_at(file, 0, found, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_BYTES(found, expected, sizeof found);
}

static MPI_File open_strided(int amode, int period)
{
    MPI_File file = open_on(MPI_COMM_SELF, name, amode);
    view_every(file, MPI_INT, 1, period, "native");
    return file;
}

// Reads the file that open_strided() wrote, and removes it.
static void check_file(int period, const int *expected)
{
    MPI_File file = open_strided(MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE, period);
    CHECK_EQ(size_of_file(file), ((COUNT - 1L) * period + 2) * sizeof(int));
    check_values(file, expected);
    CHECK_OK(MPI_File_close(&file));
}

// The ranks leave holes, so an aggregator has short runs too.
static void check_way(enum way way, bool truncating)
{
    bool together = way == COLLECTIVE;
    MPI_File file =
        scratch_file(together ? MPI_COMM_WORLD : MPI_COMM_SELF, together ? "all" : name);
    view_every(file, MPI_INT, 2 * rank, 2 * size, "native");
    truncates = truncating && (rank == 0 || !together);
    CHECK_EQ(fesetround(FE_UPWARD), 0);
    int calls = write_values(file, way, values);
    CHECK_EQ(fegetround(), FE_UPWARD);
    CHECK(!truncates);
    CHECK_LE(truncating ? 0 : calls, FEW);
    check_values(file, values);
    CHECK_OK(MPI_File_close(&file));
}

static void check_write_only(void)
{
    MPI_File file = open_strided(MPI_MODE_CREATE | MPI_MODE_WRONLY, 3);
    CHECK_LE(write_values(file, BLOCKING, values), FEW);
    CHECK_CLASS(MPI_File_read(file, &(int){0}, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_ACCESS);
    CHECK_OK(MPI_File_close(&file));
    check_file(3, values);
}

// It spans more than is mapped at once.
static void check_long_range(void)
{
    MPI_File file = scratch_file(MPI_COMM_SELF, name);
    view_every(file, MPI_INT, 1, 3500, "native");
    CHECK_EQ(write_values(file, BLOCKING, values), 2);
    check_values(file, values);
    CHECK_OK(MPI_File_close(&file));
}

static void check_unreadable(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct had[2], none[2];
    CHECK_EQ(syscall(SYS_capget, &header, had), 0);
    memcpy(none, had, sizeof had);
    none[0].effective = 0; // Or root would read it all the same.
    CHECK_EQ(mknod(name, S_IFREG | 0200, 0), 0);
    CHECK_EQ(syscall(SYS_capset, &header, none), 0);
    MPI_File file = open_strided(MPI_MODE_WRONLY, 3);
    CHECK_EQ(syscall(SYS_capset, &header, had), 0);
    CHECK_GE(write_values(file, BLOCKING, values), COUNT);
    CHECK_OK(MPI_File_close(&file));
    CHECK_EQ(chmod(name, 0600), 0);
    check_file(3, values);
}

static void check_size_limit(void)
{
    rlim_t had = swap_limit(RLIMIT_FSIZE, 9000);
    MPI_File file = open_strided(MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, 3);
    CHECK_CLASS(MPI_File_write(file, values, COUNT, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    CHECK_LE(size_of_file(file), 9000);
    swap_limit(RLIMIT_FSIZE, had);
    CHECK_OK(MPI_File_close(&file));
}

static int backing;
static volatile sig_atomic_t own_faults;

static void fill_in_backing(VB_UNUSED int signal)
{
    own_faults += ftruncate(backing, 4096) == 0;
}

// The program's buffer starts with a page that its own handler supplies on demand.
static void check_programs_fault(void)
{
    int access = PROT_READ | PROT_WRITE;
    int *data = mmap(NULL, 1 << 20, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    backing = memfd_create("backing", 0);
    CHECK(mmap(data, 4096, access, MAP_SHARED | MAP_FIXED, backing, 0) == data);
    MPI_File file = open_strided(MPI_MODE_CREATE | MPI_MODE_RDWR, 3);
    CHECK_EQ(own_faults, 0);
    CHECK_LE(write_values(file, BLOCKING, data), FEW);
    CHECK_EQ(own_faults, 1);
    CHECK_OK(MPI_File_close(&file));
    check_file(3, data);
}

static void check_signal_is_as_left(bool blocked)
{
    struct sigaction action;
    sigset_t mask;
    CHECK(sigaction(SIGBUS, NULL, &action) == 0 && action.sa_handler == fill_in_backing);
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0 && sigismember(&mask, SIGBUS) == blocked);
}

int main(void)
{
    sigset_t bus;
    CHECK_OK(MPI_Init(NULL, NULL));
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    if (vb_file_system_at(".") != VB_FS_LOCAL)
        test_skip("the scratch folder is on no local disk of a known kind");
    snprintf(name, sizeof name, "own-%d", rank);
    pattern_fill(values, sizeof values, rank);
    CHECK_EQ(sigaction(SIGBUS, &(struct sigaction){.sa_handler = fill_in_backing}, NULL), 0);
    CHECK(sigemptyset(&bus) == 0 && sigaddset(&bus, SIGBUS) == 0);
    for (int number = 0; number < 3 * WAYS; number++) {
        test_case("case %d", number);
        bool blocked = number / WAYS == 1;
        CHECK_EQ(pthread_sigmask(blocked ? SIG_BLOCK : SIG_UNBLOCK, &bus, NULL), 0);
        check_way(number % WAYS, number >= WAYS);
        check_signal_is_as_left(blocked);
    }
    test_case("the rest");
    check_write_only();
    check_long_range();
    check_unreadable();
    check_size_limit();
    check_programs_fault();
    check_signal_is_as_left(false);
    return MPI_Finalize();
}
