// How often memory is registered, counted in front of libibverbs; and right bytes from a buffer
// that is registered piece by piece, whichever piece is refused.
//
// build: -ldl
// run: ranks=2 on=ib
// run: ranks=2 on=ib device=mlx5 deny=userfaultfd args=unwatched
// run: ranks=2 on=ib device=real deny=userfaultfd args=unwatched only=full
// run: ranks=2 on=rails device=mlx5 datagrams=no
// run: ranks=2 on=rails device=real only=full datagrams=no
// run: ranks=5 on=ib device=mlx5 args=collectives
// run: ranks=5 on=ib device=real args=collectives only=full
// run: ranks=6 on=mixed device=mlx5 args=collectives deny=userfaultfd
// run: ranks=3 on=ib device=mlx5 args=deaths mpirun="--with-ft"
#include "ib/large_messages.h"
#include "support/settings.h"
#include <infiniband/verbs.h>
#include <signal.h>
#include <stdatomic.h>

#undef ibv_reg_mr

#define MESSAGE (32 * KIB)
#define PAYS (512 * KIB)

// Those of the range under test.
static _Atomic uintptr_t first_byte, after_last_byte;
static atomic_int registrations, refused_number;
static bool is_refusal_fatal;

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned access)
{
    static __typeof__(ibv_reg_mr_iova2) *next;
    if (!next)
        next = dlsym(RTLD_NEXT, "ibv_reg_mr_iova2");
    if ((uintptr_t)addr < after_last_byte && (uintptr_t)addr + length > first_byte &&
        ++registrations == refused_number) {
        if (is_refusal_fatal)
            raise(SIGKILL);
        errno = EFAULT;
        return NULL;
    }
    return next(pd, addr, length, iova, access);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

static void count_within(const char *buffer, size_t size)
{
    first_byte = (uintptr_t)buffer;
    after_last_byte = first_byte + size;
    registrations = refused_number = 0;
}

// These are never unmapped, since the library would for a while take what follows for them.
static char *map_shared(size_t size)
{
    char *memory = mmap(NULL, size, WRITABLE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static int64_t packed_by_all(struct counter packed)
{
    int64_t bytes = counter_finish(packed);
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_INT64_T, MPI_SUM, comm));
    return bytes;
}

static void check_many_messages(const char *name, char *buffer, int expected, bool is_copied)
{
    test_case("many messages from %s", name);
    int messages = test_is_emulated() ? 20 : 200;
    count_within(buffer, MESSAGE);
    struct counter packed = counter_start("p2p_ib_packed_bytes");
    struct counter copies = counter_start("ib_uncached_copies");
    for (int round = 0; round < messages; round++)
        pass_new(0, buffer, MESSAGE);
    CHECK_EQ(counter_finish(copies), is_copied && rank == 0 ? messages : 0);
    CHECK_EQ(registrations, expected);
    CHECK_EQ(packed_by_all(packed), is_copied ? messages * MESSAGE : 0);
}

static void check_window(MPI_Win win, char *memory, const char *name)
{
    check_many_messages(name, memory + 1, 0, false);
    struct counter copied = counter_start("ib_rdma_copied_bytes");
    pattern_fill(memory, MESSAGE, rank);
    count_within(memory, 3 * MESSAGE);
    CHECK_OK(MPI_Win_fence(0, win));
    CHECK_OK(MPI_Put(memory, MESSAGE, MPI_BYTE, !rank, MESSAGE, MESSAGE, MPI_BYTE, win));
    CHECK_OK(MPI_Get(memory + 2 * MESSAGE, MESSAGE, MPI_BYTE, !rank, 0, MESSAGE, MPI_BYTE, win));
    CHECK_OK(MPI_Win_fence(0, win));
    CHECK_PATTERN(memory + MESSAGE, MESSAGE, !rank);
    CHECK_PATTERN(memory + 2 * MESSAGE, MESSAGE, !rank);
    CHECK_EQ(registrations, 0);
    CHECK(counter_finish(copied) < (int64_t)KIB || test_limits_connections());

    test_case("%s is freed during a message", name);
    int flavor_is_set, *flavor;
    CHECK_OK(MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &flavor, &flavor_is_set));
    bool stays = *flavor == MPI_WIN_FLAVOR_CREATE;
    MPI_Request request = MPI_REQUEST_NULL;
    if (stays && rank == 0)
        CHECK_OK(MPI_Isend(memory, MESSAGE, MPI_BYTE, 1, 0, comm, &request));
    CHECK_OK(MPI_Win_free(&win));
    if (stays && rank == 1)
        pass(0, memory, MESSAGE, 0);
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

static void check_kinds_of_memory(bool can_watch)
{
    static char zeroed[MESSAGE], initialised[MESSAGE] = {1};
    extern char edata;
    test_case("the layout of this program");
    CHECK_EQ((uintptr_t)zeroed / getpagesize(), (uintptr_t)&edata / getpagesize());
    check_many_messages("static data that shares a page with the file", zeroed, can_watch,
                        !can_watch);
    check_many_messages("initialised static data", initialised, 0, true);

    char *memory = map(NULL, 3 * MESSAGE);
    check_many_messages("an anonymous mapping", memory, can_watch, !can_watch);
    CHECK_EQ(munmap(memory, 3 * MESSAGE), 0);

    memory = map_shared(3 * MESSAGE);
    struct counter reads = counter_start("ib_registration_map_reads");
    check_many_messages("a shared mapping", memory, 0, true);
    CHECK_EQ(counter_finish(reads), can_watch && rank == 0);

    MPI_Win win;
    CHECK_OK(MPI_Win_create(memory, 3 * MESSAGE, 1, MPI_INFO_NULL, comm, &win));
    CHECK(mmap(memory, 3 * MESSAGE, WRITABLE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
          memory);
    check_many_messages("memory that took a window's place unseen", memory, 0, true);
    CHECK_OK(MPI_Win_free(&win));

    if (can_watch) {
        memory = map(NULL, 3 * MESSAGE);
        CHECK_OK(MPI_Win_create(memory, 3 * MESSAGE, 1, MPI_INFO_NULL, comm, &win));
        check_window(win, memory, "a window on an anonymous mapping");
    }

    CHECK_OK(MPI_Win_allocate(3 * MESSAGE, 1, MPI_INFO_NULL, comm, &memory, &win));
    check_window(win, memory, "an allocated window");
}

static void check_size_that_pays(void)
{
    test_case("the size from which a shared mapping is registered");
    char *buffer = map_shared(2 * PAYS);
    const size_t sizes[] = {PAYS - 1, PAYS, 2 * PAYS};
    for (int pieces = 0; pieces < 3; pieces++) {
        count_within(buffer, 2 * PAYS);
        int64_t pinned = counter_level("ib_pinned_bytes");
        pass_new(0, buffer, sizes[pieces]);
        CHECK_EQ(registrations, pieces);
        CHECK_LE(counter_level("ib_pinned_bytes"), pinned);
    }

    test_case("an offer leaves with only its first piece registered");
    MPI_Request request = MPI_REQUEST_NULL;
    count_within(buffer + PAYS + KIB, PAYS - KIB);
    if (rank == 0) {
        pattern_fill(buffer, 2 * PAYS, 1);
        CHECK_OK(MPI_Isend(buffer, 2 * PAYS, MPI_BYTE, 1, 0, comm, &request));
    } else {
        CHECK_OK(MPI_Probe(0, 0, comm, MPI_STATUS_IGNORE));
    }
    CHECK_EQ(registrations, 0);
    CHECK_OK(MPI_Barrier(comm));
    if (rank == 1)
        pass(0, buffer, 2 * PAYS, 1);
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_GT(registrations, 0);
}

enum call { SEND, SEND_SHORT, SEND_BLOCKS, RECEIVE_BLOCKS, PUT, GET, CALLS };

// From rank 0 to rank 1. A target's buffer is its window.
static void move(enum call call, char *buffer, int size, MPI_Win win)
{
    if (call == PUT || call == GET) {
        CHECK_OK(MPI_Win_fence(0, win));
        if (call == PUT && rank == 0)
            CHECK_OK(MPI_Put(buffer, size, MPI_BYTE, 1, 0, size, MPI_BYTE, win));
        if (call == GET && rank == 1)
            CHECK_OK(MPI_Get(buffer, size, MPI_BYTE, 0, 0, size, MPI_BYTE, win));
        CHECK_OK(MPI_Win_fence(0, win));
    } else if (call == SEND_SHORT && rank == 1) {
        CHECK_CLASS(MPI_Recv(buffer, size, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE),
                    MPI_ERR_TRUNCATE);
    } else if (call == (rank == 0 ? SEND_BLOCKS : RECEIVE_BLOCKS)) {
        // Two blocks that touch, in reverse order.
        MPI_Datatype halves;
        int lengths[] = {size / 2, size - size / 2}, offsets[] = {lengths[1], 0};
        char *copy = test_alloc(size);
        CHECK_OK(MPI_Type_indexed(2, lengths, offsets, MPI_BYTE, &halves));
        CHECK_OK(MPI_Type_commit(&halves));
        CHECK_OK(MPI_Unpack(memcpy(copy, buffer, size), size, &(int){0}, buffer, 1, halves, comm));
        transfer(0, buffer, 1, halves);
        CHECK_OK(MPI_Pack(buffer, 1, halves, copy, size, &(int){0}, comm));
        memcpy(buffer, copy, size);
        free(copy);
        CHECK_OK(MPI_Type_free(&halves));
    } else {
        transfer(0, buffer, size, MPI_BYTE);
    }
}

// Each rank chooses its own memory, alignment, size of pieces and refusal.
static void check_pieces(void)
{
    enum { LARGEST = 700 * KIB, AREA = LARGEST + 8 * KIB, HOLE = 0xee };
    char *areas[] = {map_shared(AREA), map(NULL, AREA)}, *exposed = map(NULL, AREA);
    MPI_Win win;
    CHECK_OK(MPI_Win_create(exposed + 1, AREA - 1, 1, MPI_INFO_NULL, comm, &win));
    CHECK_OK(MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN));
    struct rng shared = rng_stream(2), own = rng_stream(rank);
    int64_t rounds = test_is_emulated() ? quick_or_full(12, 30) : quick_or_full(36, 300);
    for (int round = 0; round < rounds; round++) {
        enum call call = round % CALLS;
        int size = (int)(rng_one_in(&shared, 3)
                             ? 65536 * rng_between(&shared, 2, 10) + rng_between(&shared, -1, 1)
                             : rng_between(&shared, 100 * KIB, LARGEST));
        int kept = (int)rng_between(&shared, 9 * KIB, size - 1);
        if (call == SEND_SHORT && rank == 1)
            size = kept;
        char *area = areas[rng_one_in(&own, 4)], *buffer = area + 1 + rng_below(&own, 5000);
        if (call == (rank == 0 ? GET : PUT))
            buffer = exposed + 1;
        setting_write("IB_REGISTER_UNCACHED", rng_one_in(&own, 2) ? 0 : rng_below(&own, 200 * KIB));
        count_within(area, AREA);
        refused_number = rng_one_in(&own, 2) ? 0 : (int)rng_between(&own, 1, 6);
        test_case("round %d: call %d of %d bytes, with registration %d refused", round, call, size,
                  refused_number);
        memset(buffer - 1, HOLE, size + 2);
        if (rank == 0)
            pattern_fill(buffer, size, round);
        move(call, buffer, size, win);
        CHECK_PATTERN(buffer, size, round);
        CHECK((uint8_t)buffer[-1] == HOLE && (uint8_t)buffer[size] == HOLE);
    }

    test_case("only what follows a refused piece is copied");
    setting_write("IB_REGISTER_UNCACHED", SIZE);
    for (int refuser = 0; refuser < 2 && !test_is_on("rails"); refuser++) {
        count_within(areas[0], AREA);
        refused_number = rank == refuser ? 7 : 0;
        struct counter packed = counter_start("p2p_ib_packed_bytes");
        pass_new(0, areas[0], 8 * SIZE);
        CHECK_NEAR((double)packed_by_all(packed), 2 * SIZE, KIB);
    }
    setting_write("IB_REGISTER_UNCACHED", PAYS);
    count_within(NULL, 0);
    CHECK_OK(MPI_Win_free(&win));
    CHECK_EQ(munmap(areas[1], AREA) | munmap(exposed, AREA), 0);
}

static void check_further_rail(void)
{
    test_case("a further rail");
    char *buffer = map(NULL, 4 * SIZE);
    struct counter striped = counter_start("ib_striped_bytes");
    count_within(buffer, 4 * SIZE);
    pass_new(0, buffer, MESSAGE);
    CHECK_EQ(registrations, 1);
    pass_new(0, buffer, 4 * SIZE);
    CHECK_EQ(registrations, 3);
    CHECK_EQ(counter_finish(striped) > 0, rank == 1);
    CHECK_EQ(munmap(buffer, 4 * SIZE), 0);
}

static void check_alltoall(char *area, size_t block, int first_time, int later)
{
    int size = size_of(comm);
    size_t whole = size * block;
    char *from = area + 5, *to = from + whole;
    for (int round = 0; round < 3; round++) {
        test_case("an alltoall with blocks of %zu, round %d", block, round);
        for (int other = 0; other < size; other++)
            pattern_fill(from + other * block, block, (round * size + rank) * size + other);
        count_within(from, 2 * whole);
        MPI_Request request = MPI_REQUEST_NULL;
        CHECK_OK(round == 2
                     ? MPI_Ialltoall(from, block, MPI_BYTE, to, block, MPI_BYTE, comm, &request)
                     : MPI_Alltoall(from, block, MPI_BYTE, to, block, MPI_BYTE, comm));
        CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK_EQ(registrations, round == 0 ? first_time : later);
        for (int other = 0; other < size; other++)
            CHECK_PATTERN(to + other * block, block, (round * size + other) * size + rank);
    }
}

static void check_collectives(void)
{
    enum { SMALL = 20 * KIB + 1, LARGE = 200 * KIB + 1 };
    bool can_watch = test_is_on("ib");
    int size = size_of(comm);
    size_t room = 2 * size * LARGE + KIB;
    check_alltoall(map(NULL, room), SMALL, can_watch ? 2 : 0, 0);
    check_alltoall(map(NULL, room), LARGE, 2, can_watch ? 0 : 2);
    char *area = map_shared(room);
    int64_t pinned = counter_level("ib_pinned_bytes");
    check_alltoall(area, LARGE, 2, 2);
    CHECK_EQ(counter_level("ib_pinned_bytes"), pinned);
    check_alltoall(area, SMALL, 0, 0);

    test_case("an allgather that sends on what it has received");
    area = map(NULL, room);
    pattern_fill(area + rank * LARGE, LARGE, rank);
    count_within(area, room);
    CHECK_OK(MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, area, LARGE, MPI_BYTE, comm));
    CHECK_LE(registrations, 2);
    for (int other = 0; other < size; other++)
        CHECK_PATTERN(area + other * LARGE, LARGE, other);

    test_case("blocks with unmapped pages between them");
    int counts[8], offsets[8];
    area = map(NULL, 2 * size * SIZE);
    for (int other = 0; other < size; other++) {
        counts[other] = SIZE;
        offsets[other] = 2 * other * SIZE;
        CHECK_EQ(munmap(area + offsets[other] + SIZE, SIZE), 0);
    }
    char *own = test_alloc(SIZE);
    pattern_fill(own, SIZE, rank);
    CHECK_OK(MPI_Gatherv(own, SIZE, MPI_BYTE, area, counts, offsets, MPI_BYTE, 0, comm));
    for (int other = 0; rank == 0 && other < size; other++)
        CHECK_PATTERN(area + offsets[other], SIZE, other);
    CHECK_EQ(counter_level("ib_registration_failures"), 0);
    free(own);
}

// Rank 1 dies as a sender, and rank 2 as a receiver, each with some of its pieces registered.
static void check_deaths(void)
{
    enum { LONG = 8 * PAYS };
    char *buffer = map_shared(LONG);
    CHECK_OK(MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN));
    count_within(buffer, LONG);
    is_refusal_fatal = rank > 0;
    struct rng own = rng_stream(rank);
    refused_number = rank > 0 ? (int)rng_between(&own, 2, 8) : 0;
    if (rank == 1)
        MPI_Send(buffer, LONG, MPI_BYTE, 0, 0, comm);
    else if (rank == 2)
        MPI_Recv(buffer, LONG, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
    CHECK_EQ(rank, 0);
    int64_t pinned = counter_level("ib_pinned_bytes");
    CHECK_CLASS(MPI_Recv(buffer, LONG, MPI_BYTE, 1, 0, comm, MPI_STATUS_IGNORE),
                MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Send(buffer, LONG, MPI_BYTE, 2, 0, comm), MPIX_ERR_PROC_FAILED);
    CHECK_LT(counter_level("ib_pinned_bytes"), pinned + PAYS);
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    const char *mode = argc > 1 ? argv[1] : "";
    rank = rank_in(comm);
    CHECK_OK(MPI_Barrier(comm));
    if (strcmp(mode, "collectives") == 0) {
        check_collectives();
    } else if (strcmp(mode, "deaths") == 0) {
        check_deaths();
    } else if (test_is_on("rails")) {
        check_pieces();
        check_further_rail();
    } else {
        check_kinds_of_memory(strcmp(mode, "unwatched") != 0);
        check_size_that_pays();
        check_pieces();
    }
    CHECK_OK(MPI_Finalize());
    return 0;
}
