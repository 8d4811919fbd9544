// For each way in which the kernel can replace a buffer's pages, the next message is right, and
// takes a cached registration only where the pinned pages stay. Rank 0's pins are read-only.
//
// uses: attacher.c
// run: ranks=2 on=ib VERBATIM_IB_REGISTER_UNCACHED=0
#include "ib/large_messages.h"
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

// Newer than some headers.
enum { DONTNEED_LOCKED = 24, COLLAPSE = 25, GUARD_INSTALL = 102, GUARD_REMOVE = 103 };
enum { DROPPABLE = 0x08 };
#define HUGE_PAGE (2 * MIB)

// Each way returns false if this kernel lacks it.
typedef bool way(char *buffer);

static bool unmap(char *buffer)
{
    CHECK_EQ(munmap(buffer + SIZE / 2, SIZE / 2), 0);
    return map(buffer + SIZE / 2, SIZE / 2);
}

static bool map_over(char *buffer)
{
    return map(buffer, 1);
}

static bool move_onto(char *buffer)
{
    CHECK(mremap(map(NULL, SIZE), SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, buffer) == buffer);
    return true;
}

static bool shrink(char *buffer)
{
    CHECK(mremap(buffer, SIZE, SIZE / 2, 0) == buffer);
    return map(buffer + SIZE / 2, SIZE / 2);
}

static bool move_pages_only(char *buffer)
{
    char *moved = mremap(buffer, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL);
    return moved != MAP_FAILED && munmap(moved, SIZE) == 0;
}

static bool discard(char *buffer)
{
    return madvise(buffer, SIZE, MADV_DONTNEED) == 0;
}

static bool discard_locked(char *buffer)
{
    return madvise(buffer, SIZE, DONTNEED_LOCKED) == 0;
}

static bool free_lazily(char *buffer)
{
    return madvise(buffer, SIZE, MADV_FREE) == 0;
}

static bool advise_by_descriptor(char *buffer, int advice)
{
    int self = (int)syscall(SYS_pidfd_open, getpid(), 0);
    long done = syscall(SYS_process_madvise, self, &(struct iovec){buffer, SIZE}, 1, advice, 0);
    close(self);
    return done == SIZE;
}

static bool discard_by_descriptor(char *buffer)
{
    return advise_by_descriptor(buffer, MADV_DONTNEED);
}

static bool guard(char *buffer)
{
    return madvise(buffer, SIZE, GUARD_INSTALL) == 0 && madvise(buffer, SIZE, GUARD_REMOVE) == 0;
}

static bool guard_by_number(char *buffer)
{
    return syscall(SYS_madvise, buffer, SIZE, GUARD_INSTALL) == 0 &&
           syscall(SYS_madvise, buffer, SIZE, GUARD_REMOVE) == 0;
}

static bool guard_by_descriptor(char *buffer)
{
    return advise_by_descriptor(buffer, GUARD_INSTALL) &&
           advise_by_descriptor(buffer, GUARD_REMOVE);
}

static bool attach_by(void *(*attach)(int, void *), char *buffer)
{
    int segment = shmget(IPC_PRIVATE, SIZE, 0600);
    if (segment < 0)
        return false;
    void *attached = attach(segment, buffer);
    CHECK_EQ(shmctl(segment, IPC_RMID, NULL), 0);
    CHECK(attached == buffer);
    return true;
}

static void *call_shmat(int segment, void *address)
{
    return shmat(segment, address, SHM_REMAP);
}

static void *call_by_number(int segment, void *address)
{
    return (void *)syscall(SYS_shmat, segment, address, SHM_REMAP);
}

static bool attach(char *buffer)
{
    return attach_by(call_shmat, buffer);
}

static bool attach_by_number(char *buffer)
{
    return attach_by(call_by_number, buffer);
}

static bool attach_and_detach(char *buffer)
{
    return attach(buffer) && shmdt(buffer) == 0 && map(buffer, SIZE);
}

// The first time, the library is loaded after the buffer has been cached.
static bool attach_in_library(char *buffer)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/test/ib/attacher.so", getenv("TEST_BUILD"));
    void *library = dlopen(path, RTLD_NOW);
    CHECKF(library, "%s", dlerror());
    return attach_by(dlsym(library, "attach_over"), buffer);
}

static bool protect_for_a_while(char *buffer)
{
    return mprotect(buffer, SIZE, PROT_NONE) == 0 && mprotect(buffer, SIZE, WRITABLE) == 0;
}

static bool page_out(char *buffer)
{
    return madvise(buffer, SIZE, MADV_PAGEOUT) == 0;
}

static bool collapse(char *buffer)
{
    madvise(buffer, HUGE_PAGE, COLLAPSE); // It fails where the pages are really pinned.
    return madvise(buffer, 0, COLLAPSE) == 0;
}

static long merging_state(const char *name)
{
    char path[64], text[32] = "";
    snprintf(path, sizeof path, "/sys/kernel/mm/ksm/%s", name);
    int file = open(path, O_RDONLY);
    bool is_read = read(file, text, sizeof text - 1) > 0;
    close(file);
    return is_read ? strtol(text, NULL, 10) : 0;
}

static bool merge_equal_pages(char *buffer)
{
    memset(buffer, 1, SIZE);
    if (merging_state("run") != 1 || madvise(buffer, SIZE, MADV_MERGEABLE) != 0)
        return false;
    long enough = merging_state("full_scans") + 3;
    for (int tries = 0; tries < 100 && merging_state("full_scans") < enough; tries++)
        usleep(20000);
    return true;
}

// A child that shares whatever pages it can, until it is killed.
static pid_t child;

static bool fork_child(char *buffer)
{
    (void)buffer;
    child = fork();
    if (child == 0)
        for (alarm(60);;)
            pause();
    return child > 0;
}

static void end_child(void)
{
    if (child > 0)
        CHECK(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
    child = 0;
}

static bool wipe_on_fork(char *buffer)
{
    return madvise(buffer, SIZE, MADV_WIPEONFORK) == 0 && fork_child(buffer);
}

static bool rearrange(char *buffer)
{
    CHECK_EQ(remap_file_pages(buffer, SIZE, 0, 1, 0), -1);
    return true;
}

// UFFDIO_MOVE. Only the destination has to belong to the program's own userfaultfd.
static bool move_by_userfaultfd(char *buffer)
{
    char *to = map(NULL, SIZE);
    struct uffdio_api api = {.api = UFFD_API, .features = 1 << 16};
    struct uffdio_register range = {{(uintptr_t)to, SIZE}, .mode = UFFDIO_REGISTER_MODE_MISSING};
    uint64_t move[5] = {(uintptr_t)to, (uintptr_t)buffer, SIZE};
    int file = (int)syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
    // The strict device pins nothing, so it cannot keep the pages from moving.
    bool is_possible = test_device_is("real") && ioctl(file, UFFDIO_API, &api) == 0 &&
                       ioctl(file, UFFDIO_REGISTER, &range) == 0;
    if (is_possible)
        CHECK_EQ(ioctl(file, _IOWR(UFFDIO, 5, move), move), -1);
    close(file);
    CHECK_EQ(munmap(to, SIZE), 0);
    return is_possible;
}

#define WAY(function, keeps_pages)                                                                 \
    {                                                                                              \
#function, function, keeps_pages                                                           \
    }

static const struct {
    const char *name;
    way *run;
    bool keeps_pages;
} ways[] = {
    WAY(unmap, false),
    WAY(map_over, false),
    WAY(move_onto, false),
    WAY(shrink, false),
    WAY(move_pages_only, false),
    WAY(discard, false),
    WAY(discard_locked, false),
    WAY(discard_by_descriptor, false),
    WAY(free_lazily, false),
    WAY(guard, false),
    WAY(guard_by_number, false),
    WAY(guard_by_descriptor, false),
    WAY(attach, false),
    WAY(attach_by_number, false),
    WAY(attach_and_detach, false),
    WAY(attach_in_library, false),
    WAY(attach_in_library, false),
    WAY(protect_for_a_while, true),
    WAY(page_out, true),
    WAY(collapse, true),
    WAY(merge_equal_pages, true),
    WAY(fork_child, true),
    WAY(wipe_on_fork, true),
    WAY(rearrange, true),
    WAY(move_by_userfaultfd, true),
};

static void note_missing(const char *name)
{
    if (rank == 0)
        printf("not available here: %s\n", name);
}

static void check_ways(void)
{
    for (size_t at = 0; at < LENGTH(ways); at++) {
        test_case("%s", ways[at].name);
        char *area = map(NULL, 2 * HUGE_PAGE), *buffer = area + (-(uintptr_t)area % HUGE_PAGE);
        pass_new(0, buffer, SIZE);
        CHECK(pass_hits(buffer, SIZE));
        bool has_run = ways[at].run(buffer), hits = pass_hits(buffer, SIZE);
        if (has_run)
            CHECK_EQ(hits, ways[at].keeps_pages);
        else
            note_missing(ways[at].name);
        end_child();
        CHECK_EQ(munmap(area, 2 * HUGE_PAGE), 0);
    }
}

// These leave pages that are the buffer's only until its first store, or until memory is short.
static bool read_zeros(char *buffer)
{
    return discard(buffer) && madvise(buffer, SIZE, MADV_POPULATE_READ) == 0;
}

static void check_pins_of_borrowed_pages(const char *name, way *borrow)
{
    test_case("pinned after %s", name);
    char *buffer = memset(map(NULL, SIZE), 1, SIZE);
    if (!borrow(buffer))
        note_missing(name);
    CHECK_EQ(mprotect(buffer, SIZE, rank == 0 ? PROT_READ : WRITABLE), 0);
    transfer(0, buffer, SIZE, MPI_BYTE);
    CHECK(mprotect(buffer, SIZE, WRITABLE) == 0 && page_out(buffer));
    CHECK(pass_hits(buffer, SIZE));
    end_child();
    CHECK_EQ(munmap(buffer, SIZE), 0);
}

// Only the buffer's second half maps the file.
static void check_file(const char *name, int file, int sharing, size_t size)
{
    test_case("a %s mapping of %s", sharing == MAP_SHARED ? "shared" : "private", name);
    char *area = map(NULL, 3 * size), *mapped = area + size + (-(uintptr_t)area % size);
    int works = file >= 0 && ftruncate(file, (off_t)size) == 0 &&
                mmap(mapped, size, WRITABLE, sharing | MAP_FIXED, file, 0) == mapped;
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, &works, 1, MPI_INT, MPI_LAND, comm));
    if (works) {
        char *buffer = mapped - SIZE / 2;
        pass_new(0, buffer, SIZE);
        CHECK(ftruncate(file, 0) == 0 && ftruncate(file, (off_t)size) == 0);
        CHECK(!pass_hits(buffer, SIZE));
        if (fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)size) == 0)
            CHECK(!pass_hits(buffer, SIZE));
    } else {
        note_missing(name);
    }
    close(file);
    CHECK_EQ(munmap(area, 3 * size), 0);
}

static void check_files(int sharing)
{
    check_file("a memfd", memfd_create("buffer", 0), sharing, SIZE);
    check_file("a file on tmpfs", open("/dev/shm", O_TMPFILE | O_RDWR, 0600), sharing, SIZE);
    check_file("an ordinary file", open(".", O_TMPFILE | O_RDWR, 0600), sharing, SIZE);
    check_file("a file of huge pages", memfd_create("buffer", MFD_HUGETLB), sharing, HUGE_PAGE);
}

static void check_special_mapping(const char *name, int flags, way *change, bool must_cache)
{
    test_case("%s", name);
    char *buffer = mmap(NULL, HUGE_PAGE, WRITABLE, MAP_ANONYMOUS | flags, -1, 0);
    int works = buffer != MAP_FAILED;
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, &works, 1, MPI_INT, MPI_LAND, comm));
    if (works) {
        pass_new(0, buffer, SIZE);
        CHECK(pass_hits(buffer, SIZE) || !must_cache);
        CHECK(change(buffer));
        pass_new(0, buffer, SIZE);
    } else {
        note_missing(name);
    }
    if (buffer != MAP_FAILED)
        CHECK_EQ(munmap(buffer, HUGE_PAGE), 0);
}

static bool discard_huge_page(char *buffer)
{
    return madvise(buffer, HUGE_PAGE, MADV_DONTNEED) == 0;
}

static bool punch_hole(char *buffer)
{
    return madvise(buffer, SIZE, MADV_REMOVE) == 0;
}

static void check_break(void)
{
    test_case("the break");
    char *buffer = sbrk(3 * SIZE), *end = buffer + 3 * SIZE;
    pass_new(0, buffer + SIZE, SIZE);
    CHECK(pass_hits(buffer + SIZE, SIZE));
    // Unless malloc has moved it since.
    bool is_last = sbrk(0) == end;
    if (is_last)
        CHECK(brk(buffer) == 0 && brk(end) == 0);
    CHECK_EQ(pass_hits(buffer + SIZE, SIZE), !is_last);
}

// The C library discards a thread's stack when it ends, and gives it to the next.
static void *pass_from_stack(void *unused)
{
    char buffer[2 * SIZE];
    pass_new(0, buffer, SIZE);
    CHECK(pass_hits(buffer, SIZE));
    return unused;
}

static void check_stacks(void)
{
    test_case("threads' stacks");
    for (int round = 0; round < 3; round++) {
        pthread_t thread;
        CHECK_EQ(pthread_create(&thread, NULL, pass_from_stack, NULL), 0);
        CHECK_EQ(pthread_join(thread, NULL), 0);
    }
}

static void *unmap_buffer(void *buffer)
{
    CHECK_EQ(munmap(buffer, SIZE), 0);
    return NULL;
}

static void check_address_taken_before_event(void)
{
    test_case("an address is mapped again while its munmap() has not returned");
    // The ends keep larger mappings out of the hole.
    char *area = map(NULL, 3 * SIZE), *buffer = area + SIZE;
    for (int64_t round = 0; round < quick_or_full(10, 500); round++) {
        pass_new(0, buffer, SIZE);
        pthread_t thread;
        CHECK_EQ(pthread_create(&thread, NULL, unmap_buffer, buffer), 0);
        while (mmap(buffer, SIZE, WRITABLE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1,
                    0) != buffer)
            sched_yield();
        CHECK(!pass_hits(buffer, SIZE));
        CHECK_EQ(pthread_join(thread, NULL), 0);
    }
    CHECK_EQ(munmap(area, 3 * SIZE), 0);
}

// Another thread's madvise() may have sent its event before they were pinned, and act afterwards.
static void check_gaps(void)
{
    test_case("pages that were pinned as a gap");
    char *area = map(NULL, 3 * SIZE);
    MPI_Datatype ends;
    CHECK_OK(MPI_Type_vector(2, SIZE, 2 * SIZE, MPI_BYTE, &ends));
    CHECK_OK(MPI_Type_commit(&ends));
    struct counter hits = counter_start("ib_registration_hits");
    transfer(0, area, 1, ends);
    transfer(0, area, 1, ends);
    CHECK_EQ(counter_finish(hits), 1);
    CHECK(!pass_hits(area + SIZE, SIZE));
    CHECK_OK(MPI_Type_free(&ends));
    CHECK_EQ(munmap(area, 3 * SIZE), 0);
}

// Programs do free a window's memory before the window.
static void check_windows(void)
{
    for (int is_dynamic = 0; is_dynamic < 2; is_dynamic++) {
        test_case("the memory of a %s window", is_dynamic ? "dynamic" : "fixed");
        char *buffer = map(NULL, SIZE);
        MPI_Win win;
        CHECK_OK(is_dynamic ? MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &win)
                            : MPI_Win_create(buffer, SIZE, 1, MPI_INFO_NULL, comm, &win));
        if (is_dynamic)
            CHECK_OK(MPI_Win_attach(win, buffer, SIZE));
        CHECK(pass_hits(buffer, SIZE));
        CHECK(!pass_hits(map(buffer, SIZE), SIZE));
        CHECK_OK(MPI_Win_free(&win));
        CHECK_EQ(munmap(buffer, SIZE), 0);
    }
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &(int){0}));
    rank = rank_in(comm);
    CHECK_OK(MPI_Barrier(comm));
    hide_threads_of_device(true);
    check_ways();
    check_pins_of_borrowed_pages("read_zeros", read_zeros);
    check_pins_of_borrowed_pages("fork_child", fork_child);
    check_pins_of_borrowed_pages("merge_equal_pages", merge_equal_pages);
    check_pins_of_borrowed_pages("free_lazily", free_lazily);
    check_files(MAP_PRIVATE);
    check_files(MAP_SHARED);
    check_special_mapping("anonymous huge pages", MAP_PRIVATE | MAP_HUGETLB, discard_huge_page,
                          true);
    check_special_mapping("shared anonymous memory", MAP_SHARED, punch_hole, false);
    check_special_mapping("droppable memory", DROPPABLE, page_out, false);
    check_break();
    check_gaps();
    check_windows();
    // Up to here there has been one thread, and no lookup has asked the kernel.
    check_address_taken_before_event();
    check_stacks();
    hide_threads_of_device(false);
    CHECK_OK(MPI_Finalize());
    return 0;
}
