// Loaded by dlopen(), the library still learns of shmat(); after dlclose(), the program's calls
// that it intercepted still work, and so does unmapping what it watched. That holds too if MPI is
// still open, or was opened as a session.
//
// build: plain -ldl
// run: ranks=2 on=ib
// run: ranks=2 on=ib args=session
#include "support/check.h"
#include "support/random.h"
#include <dlfcn.h>
#include <mpi.h>
#include <sys/mman.h>
#include <sys/shm.h>

#define SIZE 65536
#define CALL(function, ...)                                                                        \
    CHECK_EQ(((__typeof__(&(function)))dlsym(library, #function))(__VA_ARGS__), MPI_SUCCESS)

static void *library;
static MPI_Comm comm = MPI_COMM_WORLD;
static MPI_Session session;

static void load(void)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/lib/libmpi_abi.so.1", getenv("TEST_BUILD"));
    library = dlopen(path, RTLD_LAZY);
    CHECKF(library, "%s", dlerror());
}

static void open_session(void)
{
    MPI_Group group;
    CALL(MPI_Session_init, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    CALL(MPI_Group_from_session_pset, session, "mpi://WORLD", &group);
    CALL(MPI_Comm_create_from_group, group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    CALL(MPI_Group_free, &group);
}

static void broadcast(char *buffer, uint64_t key)
{
    int rank;
    CALL(MPI_Comm_rank, comm, &rank);
    if (rank == 0)
        pattern_fill(buffer, SIZE, key);
    CALL(MPI_Bcast, buffer, SIZE, MPI_BYTE, 0, comm);
    CHECK_PATTERN(buffer, SIZE, key);
}

int main(int argc, __attribute__((unused)) char **argv)
{
    bool by_session = argc > 1;
    load();
    if (by_session)
        open_session();
    else
        CALL(MPI_Init, NULL, NULL);
    char *buffer = mmap(NULL, 2 * SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    broadcast(buffer, 1);

    test_case("unloaded while open, with an event for its threads to take");
    CHECK_EQ(dlclose(library), 0);
    CHECK_EQ(madvise(buffer, SIZE, MADV_DONTNEED), 0);
    load();
    broadcast(buffer, 2);

    test_case("an intercepted call");
    int segment = shmget(IPC_PRIVATE, SIZE, 0600);
    CHECK(shmat(segment, buffer, SHM_REMAP) == buffer && shmctl(segment, IPC_RMID, NULL) == 0);
    broadcast(buffer, 3);

    test_case("unloaded at the end");
    if (by_session) {
        CALL(MPI_Comm_free, &comm);
        CALL(MPI_Session_finalize, &session);
    } else {
        CALL(MPI_Finalize, );
    }
    CHECK_EQ(dlclose(library), 0);
    CHECK_EQ(madvise(buffer + SIZE, SIZE, MADV_DONTNEED), 0);
    CHECK_EQ(munmap(buffer, 2 * SIZE), 0);
    return 0;
}
