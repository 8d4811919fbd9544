// Blocking sends of any size to a receiver that takes none stay within its budget, and arrive in
// order. So do buffered sends' copies, behind one that nobody receives.
//
// run: ranks=2 on=shm,ib VERBATIM_P2P_UNEXPECTED_BUDGET=16K VERBATIM_SHM_RING_BUDGET=0
// run: ranks=2 on=shm VERBATIM_P2P_UNEXPECTED_BUDGET=256K VERBATIM_P2P_ENDPOINTS=3 args=endpoints
#include "pair.h"
#include "support/growth.h"

#define BUDGET (16 << 10)
#define ENVELOPE_COST 160

// Two rings of 16 KiB; or two windows of 32 credits, where a send gathers up to 8 KiB.
static int64_t messages_on_their_way(int size)
{
    return test_is_on("shm") ? 2 * (16 << 10) / 64 : 2 * 32 * (8 << 10) / (size + 16);
}

// It keeps making progress, so that whatever is sent arrives.
static void wait_until_no_more_come(void)
{
    struct counter queue = counter_start("p2p_unexpected_queue");
    for (int64_t before = -1, found; counter_read(queue) != before || before <= 0;) {
        before = counter_read(queue);
        for (double end = MPI_Wtime() + 0.05; MPI_Wtime() < end;)
            CHECK_OK(MPI_Iprobe(0, SYNC_TAG, WORLD, (int *)&found, MPI_STATUS_IGNORE));
    }
    counter_finish(queue);
}

static void send_to_late_receiver(int count, int size)
{
    meet();
    if (rank == 1)
        wait_until_no_more_come();
    for (int at = 0; at < count; at++)
        if (rank == 0)
            send_pattern(1, at % 1000, size);
        else
            expect(0, at % 1000, size);
}

static void flood(int size)
{
    test_case("%d bytes", size);
    int64_t most = BUDGET / ENVELOPE_COST + 2 + messages_on_their_way(size);
    int count = (int)(test_is_emulated() ? most / 8 : 3 * most);
    struct counter peak = counter_start("p2p_unexpected_queue_peak");
    struct counter held = counter_start("p2p_held_messages");
    send_to_late_receiver(count, size);
    CHECK_LE(counter_finish(peak), most);
    int64_t held_back = counter_finish(held);
    CHECK(rank == 1 || held_back > 0 || test_is_emulated());
}

// A message in fragments counts whole, from its first one on.
static void flood_in_fragments(void)
{
    enum { SIZE = 16 << 10, COUNT = 60 };
    test_case("fragments");
    struct counter peak = counter_start("p2p_unexpected_bytes_peak");
    send_to_late_receiver(COUNT, SIZE);
    CHECK_LE(counter_finish(peak), BUDGET + SIZE + 2 * 32 * (8 << 10));
}

static void automatic_buffer(void)
{
    test_case("MPI_BUFFER_AUTOMATIC");
    if (rank == 1) {
        for (int at = 0; at < 100; at++) {
            expect(0, 2, 70000);
            meet();
        }
        meet();
        expect(0, 1, 70000);
        return;
    }
    char *stuck = filled(70000, 1), *others = filled(70000, 2);
    CHECK_OK(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
    CHECK_OK(MPI_Bsend(stuck, 70000, MPI_BYTE, 1, 1, WORLD));
    int64_t before = heap_in_use();
    for (int at = 0; at < 100; at++) {
        CHECK_OK(MPI_Bsend(others, 70000, MPI_BYTE, 1, 2, WORLD));
        meet();
    }
    CHECK_LT(heap_in_use(), before + 50 * (int64_t)70000);
    meet();
    CHECK_OK(MPI_Buffer_detach(&(void *){NULL}, &(int){0}));
    free(stuck);
    free(others);
}

// One communicator uses up the budget, and sends on another are eager again once it is free.
static void flood_another_endpoint(void)
{
    enum { COUNT = 4000 };
    static MPI_Request requests[COUNT];
    MPI_Comm flooded, other;
    CHECK_OK(MPI_Comm_dup(WORLD, &flooded));
    CHECK_OK(MPI_Comm_dup(WORLD, &other));
    if (rank == 0) {
        for (int tag = 0; tag < COUNT; tag++)
            CHECK_OK(MPI_Isend(NULL, 0, MPI_BYTE, 1, tag, flooded, &requests[tag]));
        meet();
        CHECK_OK(MPI_Send(NULL, 0, MPI_BYTE, 1, 0, other));
        CHECK_OK(MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE));
        CHECK_OK(MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, other, MPI_STATUS_IGNORE));
        CHECK_OK(MPI_Isend(NULL, 0, MPI_BYTE, 1, 0, other, requests));
        CHECK(is_done(requests));
        meet();
    } else {
        CHECK_OK(MPI_Probe(0, COUNT - 1, flooded, MPI_STATUS_IGNORE));
        meet();
        CHECK_OK(MPI_Probe(0, 0, other, MPI_STATUS_IGNORE));
        CHECK_OK(MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, other, MPI_STATUS_IGNORE));
        for (int tag = 0; tag < COUNT; tag++)
            CHECK_OK(MPI_Recv(NULL, 0, MPI_BYTE, 0, tag, flooded, MPI_STATUS_IGNORE));
        CHECK_OK(MPI_Send(NULL, 0, MPI_BYTE, 0, 0, other));
        meet();
        CHECK_OK(MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, other, MPI_STATUS_IGNORE));
    }
    CHECK_OK(MPI_Comm_free(&flooded));
    CHECK_OK(MPI_Comm_free(&other));
}

int main(int argc, char **argv)
{
    start_pair(MPI_THREAD_SINGLE);
    if (argc > 1 && strcmp(argv[1], "endpoints") == 0) {
        flood_another_endpoint();
        return MPI_Finalize();
    }
    static const int sizes[] = {0, 4, 16, 17, 100};
    for (size_t at = 0; at < LENGTH(sizes); at++)
        flood(sizes[at]);
    flood_in_fragments();
    automatic_buffer();
    return MPI_Finalize();
}
