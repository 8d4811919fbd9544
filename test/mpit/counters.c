// Known traffic changes each counter by exactly what it should, and leaves all the others alone.
// The few that depend on timing are held between bounds.
//
// run: ranks=2 on=shm,ib VERBATIM_IB_COALESCE_AFTER=0 VERBATIM_IB_TIMEOUT=8s datagrams=no
// run: ranks=2 on=shm deny=cma args=no-cma
#include "support/mpi_check.h"
#include "support/settings.h"
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define KIB ((int64_t)1024)
#define LONG (128 * KIB)
#define WORLD MPI_COMM_WORLD
#define BY_TRANSPORT(shm, ib) (is_ib ? (ib) : (shm))

static struct variable {
    char name[64];
    struct counter counter;
    int64_t before, least, most;
} variables[400];
static int variable_count;

static int rank;
static bool is_ib, has_cma;
static char *buffer;
static struct counter addresses_asked;

static void watch_all(void)
{
    int provided, count;
    MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided);
    MPI_T_pvar_get_num(&count);
    CHECK_LE(count, LENGTH(variables));
    for (int index = 0; index < count; index++) {
        struct variable *variable = &variables[variable_count];
        int length = sizeof variable->name, bind;
        MPI_T_pvar_get_info(index, variable->name, &length, NULL, NULL, NULL, NULL, NULL, NULL,
                            &bind, NULL, NULL, NULL);
        if (bind == MPI_T_BIND_NO_OBJECT && !strstr(variable->name, "_peak") &&
            !strstr(variable->name, "_port_"))
            variables[variable_count++].counter = counter_start(variable->name);
    }
}

// Through files, so that no counter sees it. Probing keeps this rank's side moving.
static void meet(bool makes_progress)
{
    static int meetings;
    char own[32], other[32];
    snprintf(own, sizeof own, "met-%d-%d", meetings, rank);
    snprintf(other, sizeof other, "met-%d-%d", meetings++, !rank);
    CHECK_EQ(mkdir(own, 0700), 0);
    for (int flag; access(other, F_OK) != 0; usleep(200))
        if (makes_progress)
            MPI_Iprobe(!rank, 9999, WORLD, &flag, MPI_STATUS_IGNORE);
}

static void expect_between(const char *name, int64_t least, int64_t most)
{
    struct variable *variable = variables;
    while (strcmp(variable->name, name) != 0)
        CHECKF(++variable < variables + variable_count, "there is no counter %s", name);
    variable->least = least;
    variable->most = most;
}

static void expect(const char *name, int64_t change)
{
    expect_between(name, change, change);
}

static void expect_at(int where, const char *name, int64_t change)
{
    if (rank == where)
        expect(name, change);
}

// Those whose names start so may change in any way.
static void excuse(const char *start)
{
    for (struct variable *variable = variables; variable < variables + variable_count; variable++)
        if (strncmp(variable->name, start, strlen(start)) == 0)
            expect_between(variable->name, INT64_MIN, INT64_MAX);
}

static void begin(const char *name)
{
    static const char *const timed[] = {
        "p2p_wait_time", "p2p_sleeps", "p2p_helper_turns", "p2p_helper_late_turns",
        "shm_wakes",     "ib_probes",  "ib_sends",         "ib_chained_sends"};
    test_case("%s", name);
    meet(true);
    for (struct variable *variable = variables; variable < variables + variable_count; variable++) {
        variable->before = counter_read(variable->counter);
        variable->least = variable->most = 0;
    }
    for (size_t index = 0; index < LENGTH(timed); index++)
        excuse(timed[index]);
    // These depend on other threads, and on where mappings lie. test/ib checks them exactly.
    excuse("ib_registration_checks");
    excuse("ib_registration_map_reads");
    if (test_device_is_basic()) // With no SRQ, credits are few.
        excuse("ib_credit_stalls");
    if (rank == 1) // The callee asks for its caller's address only if it needs more of it.
        expect_between("launch_requests", 0, 1 - counter_read(addresses_asked));
    meet(true);
}

static void end(void)
{
    meet(true);
    int wrong = 0;
    for (struct variable *variable = variables; variable < variables + variable_count; variable++) {
        long long change = counter_read(variable->counter) - variable->before;
        if (change < variable->least || change > variable->most)
            wrong += fprintf(stderr, "rank %d: %s changed by %lld, not %lld\n", rank,
                             variable->name, change, (long long)variable->least) > 0;
    }
    CHECK_EQ(wrong, 0);
    meet(true);
}

static char *fresh_pages(void)
{
    char *pages = mmap(NULL, 2 * LONG, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

// From rank 0 to a receive that is posted first.
static void transfer(int count, MPI_Datatype sent_type, int bytes)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 1)
        MPI_Irecv(buffer, bytes, MPI_BYTE, 0, 0, WORLD, &request);
    meet(true);
    if (rank == 0)
        MPI_Send(buffer, count, sent_type, 1, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void expect_eager(int64_t messages, int64_t bytes)
{
    expect_at(0, BY_TRANSPORT("p2p_shm_eager_messages", "p2p_ib_eager_messages"), messages);
    expect_at(0, BY_TRANSPORT("p2p_shm_eager_bytes", "p2p_ib_eager_bytes"), bytes);
}

static void expect_rendezvous(int64_t messages, int64_t bytes)
{
    expect_at(0, BY_TRANSPORT("p2p_shm_rendezvous_messages", "p2p_ib_rendezvous_messages"),
              messages);
    expect_at(0, BY_TRANSPORT("p2p_shm_rendezvous_bytes", "p2p_ib_rendezvous_bytes"), bytes);
}

static int64_t shared_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    unsigned long start, end, total = 0;
    for (char sharing; fscanf(maps, "%lx-%lx %*3c%c%*[^\n]", &start, &end, &sharing) == 3;)
        total += sharing == 's' ? end - start : 0;
    fclose(maps);
    return (int64_t)total;
}

static void first_contact(void)
{
    int64_t mapped = shared_mappings();
    begin("first contact");
    transfer(8, MPI_BYTE, 8);
    char nothing;
    struct counter unexpected = counter_start("p2p_unexpected_messages");
    if (rank == 1)
        MPI_Send(&nothing, 0, MPI_BYTE, 0, 0, WORLD);
    else
        MPI_Recv(&nothing, 0, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
    expect("p2p_unexpected_messages", counter_finish(unexpected));
    expect_eager(1, 8);
    expect_at(1, BY_TRANSPORT("p2p_shm_eager_messages", "p2p_ib_eager_messages"), 1);
    expect_at(0, "launch_requests", 1);
    if (is_ib) {
        expect("ib_connections", 1);
        expect("ib_queue_pairs", 1);
        if (test_device_is("meagre")) // With no SRQ, each connection has buffers of its own.
            expect_between("ib_pinned_bytes", 8 * KIB, 256 * KIB);
        if (test_device_is("lid")) {
            expect_between("ib_handshake_datagrams", 1, 100);
        } else {
            expect_at(0, "ib_handshake_calls", 1);
        }
    } else {
        expect("shm_connections", 1);
        mapped = shared_mappings() - mapped; // A ring each way, in whole pages.
        expect_between("shm_mapped_bytes", mapped - 2 * getpagesize() + 1, mapped);
    }
    end();
}

static void eager_messages(void)
{
    begin("eager messages");
    for (int size = 0; size < 3000; size += 1000)
        transfer(size, MPI_BYTE, size);
    expect_eager(3, 3000);
    if (is_ib)
        expect_at(0, "ib_sends", 3);
    end();
}

static void messages_to_self(void)
{
    begin("messages to self");
    MPI_Request request;
    MPI_Send(buffer, 10, MPI_BYTE, rank, 0, WORLD);
    MPI_Issend(buffer, LONG, MPI_BYTE, rank, 1, WORLD, &request);
    MPI_Probe(rank, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Recv(buffer + LONG, 10, MPI_BYTE, rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Recv(buffer + LONG, LONG, MPI_BYTE, rank, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect("p2p_self_eager_messages", 1);
    expect("p2p_self_eager_bytes", 10);
    expect("p2p_self_rendezvous_messages", 1);
    expect("p2p_self_rendezvous_bytes", LONG);
    expect("p2p_unexpected_messages", 2);
    end();
}

static void queues(void)
{
    enum { POSTED = 3, EARLY = 5 };
    struct counter posted_peak = counter_start("p2p_posted_queue_peak");
    struct counter early_peak = counter_start("p2p_unexpected_queue_peak");
    MPI_Request requests[POSTED];
    begin("queues fill");
    for (int at = 0; rank == 1 && at < POSTED; at++)
        MPI_Irecv(NULL, 0, MPI_BYTE, 0, 100, WORLD, &requests[at]);
    for (int tag = 0; rank == 0 && tag < EARLY; tag++)
        MPI_Send(buffer, 100, MPI_BYTE, 1, tag, WORLD);
    if (rank == 1)
        MPI_Probe(0, EARLY - 1, WORLD, MPI_STATUS_IGNORE);
    expect_eager(EARLY, EARLY * 100);
    expect_at(1, "p2p_posted_queue", POSTED);
    expect_at(1, "p2p_unexpected_messages", EARLY);
    expect_at(1, "p2p_unexpected_queue", EARLY);
    expect_at(1, "p2p_unexpected_bytes", EARLY * 100);
    end();
    for (int at = 0; rank == 0 && at < POSTED; at++)
        MPI_Send(NULL, 0, MPI_BYTE, 1, 100, WORLD);
    MPI_Waitall(rank == 1 ? POSTED : 0, requests, MPI_STATUSES_IGNORE);
    for (int tag = 0; rank == 1 && tag < EARLY; tag++)
        MPI_Recv(buffer, 100, MPI_BYTE, 0, tag, WORLD, MPI_STATUS_IGNORE);
    CHECK_EQ(counter_finish(posted_peak), rank * POSTED);
    CHECK_EQ(counter_finish(early_peak), rank * EARLY);
    CHECK_EQ(counter_level("p2p_posted_queue") + counter_level("p2p_unexpected_queue"), 0);
    CHECK_EQ(counter_level("p2p_unexpected_bytes"), 0);
}

static void expect_read_of_long(void)
{
    expect_rendezvous(1, LONG);
    expect_at(1, "p2p_ib_read_messages", 1);
    expect_at(1, "p2p_ib_zero_copy_bytes", LONG);
    expect_at(1, "ib_reads", 1);
    expect_at(1, "ib_read_bytes", LONG);
}

static void expect_spooled(int64_t bytes)
{
    expect_at(0, "p2p_shm_packed_messages", 1);
    expect_at(0, "p2p_shm_packed_bytes", bytes);
    expect_at(0, "shm_spooled_bytes", bytes);
}

// The first pieces take the ring, until the receiver has mapped the spool.
static void introduce_spool(void)
{
    int64_t spooled = 0;
    for (int tries = 0; !spooled; tries++) {
        CHECK_LT(tries, 1000);
        struct counter counter = counter_start("shm_spooled_bytes");
        transfer(LONG, MPI_BYTE, LONG);
        spooled = counter_finish(counter);
        if (rank == 0)
            MPI_Send(&spooled, 1, MPI_INT64_T, 1, 0, WORLD);
        else
            MPI_Recv(&spooled, 1, MPI_INT64_T, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

static void long_message_over_shm(void)
{
    enum { AUTO, RING, CMA };
    enum { NEVER = 1, ALWAYS };
    setting_write("SHM_BYPASS_CACHE", NEVER);
    setting_write("P2P_SHM_COPY", RING);
    introduce_spool();

    begin("a long message");
    setting_write("P2P_SHM_COPY", CMA);
    transfer(LONG, MPI_BYTE, LONG);
    expect_rendezvous(1, LONG);
    if (has_cma)
        expect_at(1, "shm_cma_bytes", LONG);
    else
        expect_spooled(LONG);
    end();

    begin("a control variable turns it to the ring");
    setting_write("P2P_SHM_COPY", RING);
    transfer(LONG, MPI_BYTE, LONG);
    expect_rendezvous(1, LONG);
    expect_spooled(LONG);
    end();

    begin("another makes it bypass the cache");
    setting_write("SHM_BYPASS_CACHE", ALWAYS);
    transfer(LONG, MPI_BYTE, LONG);
    expect_rendezvous(1, LONG);
    expect_spooled(LONG);
    expect_at(0, "shm_bypass_bytes", LONG);
    end();
    setting_write("SHM_BYPASS_CACHE", NEVER);
}

static void long_messages_over_verbs(void)
{
    begin("a new buffer");
    transfer(LONG, MPI_BYTE, LONG);
    expect_read_of_long();
    expect("ib_registration_misses", 1);
    expect("ib_pinned_bytes", LONG);
    end();

    begin("the same buffer");
    transfer(LONG, MPI_BYTE, LONG);
    expect_read_of_long();
    expect("ib_registration_hits", 1);
    end();

    begin("a buffer that replaces it");
    munmap(buffer, 2 * LONG);
    buffer = fresh_pages();
    transfer(LONG, MPI_BYTE, LONG);
    expect_read_of_long();
    expect("ib_registration_invalidations", 1);
    expect("ib_registration_misses", 1);
    end();

    begin("a control variable shrinks the cache");
    setting_write("IB_CACHE_SIZE", LONG);
    buffer = fresh_pages();
    transfer(LONG, MPI_BYTE, LONG);
    expect_read_of_long();
    expect("ib_registration_misses", 1);
    expect("ib_registration_evictions", 1);
    end();
    setting_write("IB_CACHE_SIZE", 100 * LONG);
}

static void medium_message_over_verbs(void)
{
    begin("a medium message");
    transfer(16 * KIB, MPI_BYTE, 16 * KIB);
    expect_eager(1, 16 * KIB);
    expect_at(0, "p2p_fragmented_messages", 1);
    expect_at(0, "ib_sends", 2);
    end();
}

// The receiver comes first. It reads nothing, and the sender needs no flush.
static void offered_buffer(void)
{
    MPI_Request request;
    begin("a broadcast to an offered buffer");
    if (rank == 1)
        MPI_Ibcast(buffer, LONG, MPI_BYTE, 0, WORLD, &request);
    meet(true);
    if (rank == 0)
        MPI_Ibcast(buffer, LONG, MPI_BYTE, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_rendezvous(1, LONG);
    expect_at(1, "p2p_ib_offers", 1);
    expect_at(0, "p2p_ib_offered_messages", 1);
    expect_at(0, "p2p_ib_written_messages", 1);
    expect_at(0, "p2p_ib_zero_copy_bytes", LONG);
    expect_at(0, "ib_writes", 1);
    expect_at(0, "ib_write_bytes", LONG);
    expect("coll_bcast_knomial", 1);
    excuse("ib_registration");
    excuse("ib_pinned_bytes");
    end();
}

static void strided_message(const char *name, int block, bool is_packed)
{
    MPI_Datatype type;
    MPI_Type_vector(LONG / block, block, 2 * block, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    begin(name);
    transfer(1, type, LONG);
    expect_rendezvous(1, LONG);
    if (is_packed) {
        expect_at(0, "p2p_ib_packed_messages", 1);
        expect_at(0, "p2p_ib_packed_bytes", LONG);
        excuse("ib_credit_stalls");
        excuse("ib_queue_stalls");
    } else {
        expect_at(0, "p2p_ib_written_messages", 1);
        expect_at(0, "p2p_ib_zero_copy_bytes", LONG);
        expect_at(0, "ib_writes", 1);
        expect_at(0, "ib_write_bytes", LONG);
        excuse("ib_registration");
        excuse("ib_pinned_bytes");
    }
    end();
    MPI_Type_free(&type);
}

static void over_budget(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    setting_write("P2P_UNEXPECTED_BUDGET", 0);
    if (rank == 0)
        MPI_Send(buffer, 100, MPI_BYTE, 1, 1, WORLD);
    else
        MPI_Probe(0, 1, WORLD, MPI_STATUS_IGNORE);
    // This follows the receiver's request to hold back.
    MPI_Sendrecv(NULL, 0, MPI_BYTE, rank ? 0 : MPI_PROC_NULL, 0, NULL, 0, MPI_BYTE,
                 rank ? MPI_PROC_NULL : 1, 0, WORLD, MPI_STATUS_IGNORE);
    begin("a receiver over its budget");
    if (rank == 0)
        MPI_Isend(buffer, 100, MPI_BYTE, 1, 2, WORLD, &request);
    else
        MPI_Probe(0, 2, WORLD, MPI_STATUS_IGNORE);
    expect_rendezvous(1, 100);
    expect_at(0, "p2p_held_messages", 1);
    expect_at(1, "p2p_unexpected_messages", 1);
    expect_at(1, "p2p_unexpected_queue", 1);
    end();
    setting_write("P2P_UNEXPECTED_BUDGET", 64 * KIB * KIB);
    for (int tag = 1; rank == 1 && tag <= 2; tag++)
        MPI_Recv(buffer, 100, MPI_BYTE, 0, tag, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
}

static void a_long_wait(void)
{
    begin("a long wait");
    double start = MPI_Wtime();
    if (rank == 0) {
        usleep(is_ib ? 2500000 : 500000);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, WORLD);
    } else {
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    int64_t nanoseconds = (int64_t)((MPI_Wtime() - start) * 1e9);
    expect_eager(1, 0);
    expect_between("p2p_wait_time", rank * nanoseconds / 2, nanoseconds);
    expect_between("p2p_sleeps", rank, rank * 100);
    expect_between("p2p_helper_turns", 0, 1000);
    expect_between("shm_wakes", !is_ib && rank == 0, !is_ib && rank == 0);
    // Polling is waiting too, so the sender may probe once as the ranks meet.
    expect_between("ib_probes", is_ib && rank == 1,
                   is_ib ? 1 + rank * nanoseconds / 1000000000 : 0);
    end();
}

// The receiver stays away from MPI, so the sender runs out of room.
static void a_full_pipe(void)
{
    enum { COUNT = 400, SIZE = 4000 };
    MPI_Request requests[COUNT];
    begin("a full pipe");
    for (int at = 0; rank == 1 && at < COUNT; at++)
        MPI_Irecv(buffer, SIZE, MPI_BYTE, 0, 0, WORLD, &requests[at]);
    meet(false);
    for (int at = 0; rank == 0 && at < COUNT; at++)
        MPI_Isend(buffer, SIZE, MPI_BYTE, 1, 0, WORLD, &requests[at]);
    meet(false);
    MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
    expect_eager(COUNT, COUNT * SIZE);
    if (rank == 0) {
        expect_between(BY_TRANSPORT("shm_ring_stalls", "ib_credit_stalls"), 1, COUNT);
        excuse("ib_queue_stalls");
    }
    end();
}

static void collectives_with_one_algorithm(void)
{
    MPI_Comm ring;
    int counts[] = {1, 1}, offsets[] = {0, 1}, numbers[4] = {0};
    MPI_Cart_create(WORLD, 1, (int[]){2}, (int[]){1}, 0, &ring);
    MPI_Sendrecv_replace(numbers, 1, MPI_INT, !rank, 0, !rank, 0, ring, // Its endpoint connects.
                         MPI_STATUS_IGNORE);
    begin("collectives with one algorithm");
    MPI_Gatherv(numbers, 1, MPI_INT, numbers + 2, counts, offsets, MPI_INT, 0, ring);
    MPI_Scatterv(numbers, counts, offsets, MPI_INT, numbers + 2, 1, MPI_INT, 0, ring);
    MPI_Neighbor_allgather(numbers, 1, MPI_INT, numbers + 2, 1, MPI_INT, ring);
    MPI_Neighbor_alltoall(numbers, 1, MPI_INT, numbers + 2, 1, MPI_INT, ring);
    MPI_Comm_free(&ring);
    excuse("p2p_");
    expect("coll_gatherv_linear", 1);
    expect("coll_scatterv_linear", 1);
    expect("coll_neighbor_allgather_linear", 1);
    expect("coll_neighbor_alltoall_linear", 1);
    expect("comm_live", -1);
    end();
}

static void files(void)
{
    MPI_File file;
    char name[16];
    snprintf(name, sizeof name, "file%d", rank);
    MPI_File_open(MPI_COMM_SELF, name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    begin("a file");
    CHECK_OK(MPI_File_write_at(file, 0, buffer, 1000, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_File_read_at(file, 400, buffer, 1000, MPI_BYTE, MPI_STATUS_IGNORE));
    expect("io_bytes_written", 1000);
    expect("io_bytes_read", 600);
    end();
    MPI_File_close(&file);
}

// The holder lets go only when another thread of the waiter has seen its count go up.
static void *watch_for_wait(void *waits)
{
    while (counter_read(*(struct counter *)waits) == 0)
        usleep(200);
    meet(false);
    return NULL;
}

static void a_held_lock(void)
{
    test_case("a held lock");
    MPI_Win window;
    int64_t *word, value;
    pthread_t watcher = 0;
    MPI_Win_allocate(sizeof *word, 1, MPI_INFO_NULL, WORLD, &word, &window);
    struct counter waits = counter_start("osc_lock_waits");
    if (rank == 1) {
        meet(true);
        pthread_create(&watcher, NULL, watch_for_wait, &waits);
    }
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Get(&value, 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T, window);
    MPI_Win_flush(0, window);
    for (int meeting = 0; rank == 0 && meeting < 2; meeting++)
        meet(true);
    MPI_Win_unlock(0, window);
    if (rank == 1)
        pthread_join(watcher, NULL);
    CHECK_EQ(counter_finish(waits), rank);
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    rank = rank_in(WORLD);
    is_ib = test_is_on("ib");
    has_cma = argc == 1;
    buffer = fresh_pages();
    watch_all();
    addresses_asked = counter_start("launch_requests");
    first_contact();
    eager_messages();
    messages_to_self();
    queues();
    if (is_ib) {
        medium_message_over_verbs();
        long_messages_over_verbs();
        offered_buffer();
        strided_message("small blocks", 16, true);
        strided_message("large blocks", LONG / 2, false);
    } else {
        long_message_over_shm();
    }
    over_budget();
    a_long_wait();
    a_full_pipe();
    collectives_with_one_algorithm();
    files();
    a_held_lock();
    MPI_Finalize();
    return 0;
}
