// src/ib alone, against simple models: packets arrive whole and in order, RDMA does what memcpy
// would, and no atomic update is lost. Every rank talks to every rank, and all connect at once.
//
// build: unit
// run: ranks=3 on=ib device=real,mlx5,meagre VERBATIM_IB_CONNECT=rdmacm
// run: ranks=3 on=ib VERBATIM_IB_CONNECT=ud VERBATIM_IB_BUFFERS=24
// run: ranks=2 on=rails
// run: ranks=3 on=ib device=strict STRICT_RNR=fail
// run: ranks=2 on=ib device=strict STRICT_DELAYS=always only=full limit=600
// run: ranks=12 on=ib device=strict VERBATIM_IB_BUFFERS=24 only=full
#include "boot/boot.h"
#include "boot/directory.h"
#include "ib/ib.h"
#include "support/check.h"
#include "support/random.h"
#include "transport/rdma.h"
#include "util/counter.h"
#include "util/setting.h"
#include <sched.h>
#include <sys/mman.h>

#define RANKS_MAX 16
#define SHARE ((size_t)160 * 1024) // Of each rank's memory, for one origin.
#define BLOCKS_MAX 70

enum { DATA = 1, STEP, WINDOW };

struct window {
    uint64_t address;
    struct vb_rdma_key key;
};

static struct window windows[RANKS_MAX];
static int64_t packets_from[RANKS_MAX], steps_from[RANKS_MAX];
static struct rng rng;

static uint64_t key_of_packet(int from, int to, int64_t number)
{
    return (uint64_t)number << 16 | from << 8 | to;
}

static size_t size_of_packet(uint64_t key)
{
    static const size_t bounds[] = {16, 16, 16, 64, 300, 1200, VB_IB_PACKET_MAX + 1};
    uint64_t mixed = rng_mix(key);
    return mixed % 50 == 0 ? VB_IB_PACKET_MAX : (mixed >> 8) % bounds[mixed % LENGTH(bounds)];
}

static void receive(struct vb_peer *from, uint8_t kind, const void *bytes, size_t size)
{
    CHECK_EQ((uintptr_t)bytes % 8, 0);
    if (kind == STEP) {
        steps_from[from->id]++;
    } else if (kind == WINDOW) {
        memcpy(&windows[from->id], bytes, sizeof(struct window));
    } else {
        uint64_t key = key_of_packet(from->id, vb_boot.rank, packets_from[from->id]++);
        CHECK_EQ(size, size_of_packet(key));
        CHECK_PATTERN(bytes, size, key);
    }
}

static void progress(void)
{
    if (!vb_ib_transport.poll() && !vb_watch_serve())
        sched_yield();
    for (int id = 0; id < vb_boot.size; id++)
        CHECKF(!vb_peer_get(id)->failure, "peer %d: %s", id, vb_peer_get(id)->failure);
}

static void *reserve(int to, size_t size)
{
    void *room;
    while (!(room = vb_ib_transport.reserve(vb_peer_get(to), size)))
        progress();
    return room;
}

static void barrier(void)
{
    static int64_t steps;
    steps++;
    for (int id = 0; id < vb_boot.size; id++) {
        reserve(id, 0);
        vb_ib_transport.commit(vb_peer_get(id), STEP, 0, false);
    }
    for (int id = 0; id < vb_boot.size; id++)
        while (steps_from[id] < steps)
            progress();
}

static void await(struct vb_rdma_completion *completion)
{
    while (completion->pending)
        progress();
    CHECK(!completion->failed);
}

static int64_t counter(const char *name)
{
    return (int64_t)vb_counter_read(vb_counter_find(name));
}

static void send_packet(int to, size_t size, uint64_t key)
{
    if (size > VB_PACKET_SHORT || rng_one_in(&rng, 3)) {
        pattern_fill(reserve(to, size), size, key);
        vb_ib_transport.commit(vb_peer_get(to), DATA, size, rng_one_in(&rng, 30));
        return;
    }
    pattern_fill(vb_ib_short.packet, size, key);
    while (!vb_ib_transport.send_short(vb_peer_get(to), DATA, size))
        progress();
}

static void check_packets(void)
{
    test_case("packets");
    int64_t sent[RANKS_MAX] = {0}, each = quick_or_full(150, 3000);
    for (int64_t left = each * vb_boot.size; left > 0;) {
        int to = (int)rng_below(&rng, vb_boot.size);
        for (int64_t burst = 1 + rng_size(&rng, 100); burst > 0 && sent[to] < each; burst--) {
            uint64_t key = key_of_packet(vb_boot.rank, to, sent[to]++);
            size_t size = size_of_packet(key);
            if (rng_one_in(&rng, 10))
                reserve(to, rng_size(&rng, (int64_t)VB_IB_PACKET_MAX)); // Room need not be used.
            send_packet(to, size, key);
            left--;
        }
    }
    barrier();
    for (int id = 0; id < vb_boot.size; id++)
        CHECK_EQ(packets_from[id], each);
    CHECK_EQ(counter("ib_connections"), vb_boot.size);
    CHECK(counter("ib_queue_pairs") == vb_boot.size || test_limits_connections());
}

static struct vb_rdma_target target_at(int id, size_t offset)
{
    return (struct vb_rdma_target){vb_peer_get(id), windows[id].address + offset, &windows[id].key};
}

// Blocks of `local` in order, with gaps, some of them empty.
static size_t random_blocks(char *local, struct iovec *list, size_t count)
{
    size_t total = 0, offset = 0;
    int64_t most = (int64_t)(SHARE / count);
    for (size_t at = 0; at < count; at++) {
        size_t size = rng_one_in(&rng, 4) ? most : rng_size(&rng, most);
        offset += rng_below(&rng, 64);
        list[at] = (struct iovec){local + offset, size};
        offset += size;
        total += size;
    }
    return total;
}

static void transfer_once(int id, char *model, char *local, const struct vb_region *region)
{
    struct iovec list[BLOCKS_MAX];
    size_t count = rng_one_in(&rng, 2) ? 1 : rng_between(&rng, 2, BLOCKS_MAX);
    size_t offset = rng_below(&rng, (int64_t)(SHARE - random_blocks(local, list, count) + 1));
    struct vb_rdma_blocks blocks = {list, count, rng_one_in(&rng, 3) ? NULL : region};
    struct vb_rdma_target target = target_at(id, vb_boot.rank * SHARE + offset);
    unsigned flags = rng_one_in(&rng, 2) ? VB_RDMA_UNORDERED : 0;
    struct vb_rdma_completion completion = {0};
    bool is_write = rng_one_in(&rng, 2);
    if (is_write) {
        for (size_t at = 0; at < count; at++)
            pattern_fill(list[at].iov_base, list[at].iov_len, rng_next(&rng));
        vb_rdma_write(&target, &blocks, flags, &completion);
        vb_rdma_flush(target.peer, &completion);
    } else {
        vb_rdma_read(&target, &blocks, flags, &completion);
    }
    await(&completion);
    for (size_t at = 0; at < count; offset += list[at++].iov_len)
        if (is_write)
            memcpy(model + offset, list[at].iov_base, list[at].iov_len);
        else
            CHECK_BYTES(list[at].iov_base, model + offset, list[at].iov_len);
}

static void check_transfers(void)
{
    test_case("reads and writes");
    char *models = test_alloc(vb_boot.size * SHARE), *local = test_alloc(2 * SHARE);
    struct vb_region *region = vb_region_register(local, 2 * SHARE, VB_ACCESS_LOCAL_WRITE);
    CHECKF(region, "%s", vb_failure());
    for (int64_t round = quick_or_full(test_is_on("rails") ? 80 : 30, 600); round > 0; round--) {
        int id = (int)rng_below(&rng, vb_boot.size);
        transfer_once(id, models + id * SHARE, local, region);
    }
    CHECK_EQ(counter("ib_striped_bytes") > 0, test_is_on("rails") && !test_limits_connections());
    vb_region_release(region);
    free(models);
    free(local);
}

// Far more operations than a send queue holds, each reading what the one before it wrote.
static void check_order(void)
{
    test_case("order and fences");
    enum { ROUNDS = 100 };
    uint64_t written[ROUNDS], seen[ROUNDS];
    struct vb_rdma_target word = target_at((vb_boot.rank + 1) % vb_boot.size, vb_boot.rank * SHARE);
    struct vb_rdma_completion completion = {0};
    for (int round = 0; round < ROUNDS; round++) {
        written[round] = rng_next(&rng);
        struct iovec from = {&written[round], 8}, to = {&seen[round], 8};
        vb_rdma_write(&word, &(struct vb_rdma_blocks){&from, 1, NULL}, VB_RDMA_FENCE, &completion);
        vb_rdma_read(&word, &(struct vb_rdma_blocks){&to, 1, NULL}, 0, &completion);
    }
    await(&completion);
    CHECK_BYTES(seen, written, sizeof seen);

    test_case("a flush after a read posts nothing");
    int64_t flushes = counter("ib_flushes");
    vb_rdma_flush(word.peer, &completion);
    CHECK_EQ(completion.pending, 0);
    CHECK_EQ(counter("ib_flushes"), flushes);
}

// The processor cannot touch it, but its kind can, through a second mapping.
static char *device, *device_alias;

static bool is_on_device(const void *address)
{
    return (uintptr_t)address - (uintptr_t)device < SHARE;
}

static void *reachable(const void *address)
{
    return is_on_device(address) ? device_alias + ((char *)address - device) : (void *)address;
}

static void copy_with_device(void *to, const void *from, size_t size)
{
    memcpy(reachable(to), reachable(from), size);
}

static void check_device_memory(void)
{
    test_case("memory that the processor may not touch");
    static const struct vb_memory_kind kind = {is_on_device, copy_with_device,
                                               .can_be_registered = false};
    device = mmap(NULL, SHARE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    device_alias = test_alloc(SHARE);
    vb_device_memory = &kind;
    CHECK(!vb_region_register(device, SHARE, VB_ACCESS_LOCAL_WRITE));
    struct vb_rdma_target target =
        target_at((vb_boot.rank + 1) % vb_boot.size, vb_boot.rank * SHARE);
    struct vb_rdma_completion completion = {0};
    for (size_t size = 8; size < SHARE / 2; size *= 7) {
        pattern_fill(device_alias, size, size);
        struct iovec from = {device, size}, to = {device + SHARE / 2, size};
        vb_rdma_write(&target, &(struct vb_rdma_blocks){.list = &from, .count = 1}, 0, &completion);
        vb_rdma_read(&target, &(struct vb_rdma_blocks){.list = &to, .count = 1}, 0, &completion);
        await(&completion);
        CHECK_PATTERN(device_alias + SHARE / 2, size, size);
    }
    vb_device_memory = NULL;
    free(device_alias);
}

static void check_atomics(void)
{
    test_case("atomics");
    enum { ADDS = 100, SWAPS = 5 };
    CHECK_EQ(vb_rdma_has_atomics(), !test_device_is_basic() && !test_limits_connections());
    if (!vb_rdma_has_atomics())
        return;
    struct vb_rdma_target word = target_at(0, vb_boot.size * SHARE);
    struct vb_rdma_completion completion = {0};
    uint64_t old[ADDS], seen = 0;
    for (int at = 0; at < ADDS; at++)
        vb_rdma_atomic(&word, &(struct vb_rdma_atomic){.operand = 1, .old = &old[at]},
                       VB_RDMA_FENCE, &completion);
    await(&completion);
    for (int at = 1; at < ADDS; at++)
        CHECK_GT(old[at], old[at - 1]);
    for (int swaps = 0; swaps < SWAPS;) {
        uint64_t expected = seen;
        vb_rdma_atomic(&word, &(struct vb_rdma_atomic){true, expected + 1000, expected, &seen}, 0,
                       &completion);
        await(&completion);
        swaps += seen == expected;
    }
    barrier();
    vb_rdma_atomic(&word, &(struct vb_rdma_atomic){.old = &seen}, 0, &completion);
    await(&completion);
    CHECK_EQ(seen, vb_boot.size * (ADDS + 1000 * SWAPS));
}

int main(void)
{
    vb_transports.handler = receive;
    CHECKF(vb_settings_load() && vb_boot_start() && vb_transport_open(&vb_ib_transport) &&
               vb_boot_await_job(),
           "%s", vb_failure());
    rng = rng_stream(vb_boot.rank);
    check_packets();

    size_t size = vb_boot.size * SHARE + sizeof(uint64_t);
    char *memory = test_alloc(size);
    struct vb_region *region = vb_region_register(
        memory, size, VB_ACCESS_REMOTE_READ | VB_ACCESS_REMOTE_WRITE | VB_ACCESS_REMOTE_ATOMIC);
    CHECKF(region, "%s", vb_failure());
    for (int id = 0; id < vb_boot.size; id++) {
        struct window own = {(uintptr_t)memory, region->key};
        memcpy(reserve(id, sizeof own), &own, sizeof own);
        vb_ib_transport.commit(vb_peer_get(id), WINDOW, sizeof own, false);
    }
    barrier();
    check_transfers();
    check_order();
    check_device_memory();
    check_atomics();

    test_case("closing");
    vb_ib_transport.enter_phase(VB_PHASE_CLOSING);
    barrier();
    while (!vb_ib_transport.is_drained())
        if (!vb_ib_transport.poll())
            vb_watch_serve();
    vb_region_release(region);
    vb_ib_transport.close();
    CHECK_EQ(counter("ib_pinned_bytes"), 0);
    CHECK_EQ(counter("ib_queue_pairs"), 0);
    free(memory);
    return 0;
}
