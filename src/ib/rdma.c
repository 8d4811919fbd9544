// RDMA operations: cut into requests that the queue pairs take, and queued while there is no room.
#include "transport/rdma.h"
#include "boot/boot.h"
#include "boot/common.h"
#include "ib/packet.h"
#include "util/copy.h"
#include "util/counter.h"
#include "util/memory.h"
#include <string.h>

#define STRIPE_MIN (64 * VB_KIB)
#define COPIED_BLOCKS_MAX 256

static uint64_t reads, writes, atomics, flushes, read_bytes, written_bytes, copied_bytes,
    striped_bytes;
VB_COUNTER(reads, "ib_reads", VB_EVENTS, "RDMA reads posted, without those that flush.");
VB_COUNTER(writes, "ib_writes", VB_EVENTS, "RDMA writes posted.");
VB_COUNTER(atomics, "ib_atomics", VB_EVENTS, "Atomic operations posted.");
VB_COUNTER(flushes, "ib_flushes", VB_EVENTS, "Reads posted to make earlier writes visible.");
VB_COUNTER(read_bytes, "ib_read_bytes", VB_BYTES, "Bytes fetched by RDMA reads.");
VB_COUNTER(written_bytes, "ib_write_bytes", VB_BYTES, "Bytes sent by RDMA writes.");
VB_COUNTER(copied_bytes, "ib_rdma_copied_bytes", VB_BYTES,
           "Bytes of RDMA reads and writes that went through the library's own buffers.");
VB_COUNTER(striped_bytes, "ib_striped_bytes", VB_BYTES,
           "Bytes of RDMA reads and writes that went over rails other than their link's first.");

static uint64_t queued_operations;
VB_COUNTER(queued_operations, "ib_queued_operations", VB_EVENTS,
           "RDMA operations that waited for a connection, a buffer or room in a send queue.");

enum kind { WRITE, READ, FETCH_ADD, COMPARE_SWAP, FLUSH };

struct operation {
    struct vb_list link;
    enum kind kind;
    unsigned flags;
    struct vb_rdma_completion *completion;
    uint64_t address;
    struct vb_rdma_key key;
    union {
        struct { // What is left of a read or a write.
            struct vb_rdma_blocks blocks;
            size_t offset; // In the first block.
            size_t size, share;
            unsigned qps; // A bit for each that it uses.
        };
        struct {
            uint64_t operand, swap;
            void *old;
        };
        int qps_flushed;
    };
    struct iovec own_list[]; // While it is queued.
};

// Moves past the next blocks, and lists those that are not empty. Returns how many.
static int take_blocks(struct operation *operation, struct iovec *list, int capacity,
                       size_t *size_limit_then_size)
{
    size_t size = 0, limit = vb_min((int64_t)*size_limit_then_size, (int64_t)operation->size);
    int count = 0;
    while (count < capacity && size < limit) {
        const struct iovec *block = operation->blocks.list;
        size_t length =
            vb_min((int64_t)(block->iov_len - operation->offset), (int64_t)(limit - size));
        if (length)
            list[count++] = (struct iovec){(char *)block->iov_base + operation->offset, length};
        size += length;
        operation->offset += length;
        if (operation->offset == block->iov_len) {
            operation->blocks.list++;
            operation->blocks.count--;
            operation->offset = 0;
        }
    }
    *size_limit_then_size = size;
    return count;
}

// The request for the operation's next `size` bytes.
static struct ibv_send_wr next_request(struct operation *operation, struct vb_ib_qp *qp,
                                       struct ibv_sge *data, int count, size_t size)
{
    bool is_write = operation->kind == WRITE;
    struct ibv_send_wr request = {
        .opcode = is_write ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
        .sg_list = data,
        .num_sge = count,
        .send_flags = operation->flags & VB_RDMA_FENCE ? IBV_SEND_FENCE : 0,
        .wr.rdma = {operation->address, operation->key.of_rail[qp->remote.rail]}};
    operation->flags &= ~VB_RDMA_FENCE;
    operation->address += size;
    operation->size -= size;
    qp->writes += is_write;
    *(is_write ? &writes : &reads) += 1;
    *(is_write ? &written_bytes : &read_bytes) += size;
    return request;
}

static void post_in_place(struct operation *operation, struct vb_ib_qp *qp)
{
    struct iovec list[VB_IB_GATHER_MAX];
    struct ibv_sge data[VB_IB_GATHER_MAX];
    bool is_write = operation->kind == WRITE;
    size_t size = vb_min(qp->message_max, (int64_t)operation->share);
    int count =
        take_blocks(operation, list, (int)(is_write ? qp->gather_max : qp->scatter_max), &size);
    uint32_t key = operation->blocks.region->local_keys[qp->rail->index];
    for (int at = 0; at < count; at++)
        data[at] = (struct ibv_sge){(uintptr_t)list[at].iov_base, list[at].iov_len, key};
    striped_bytes += qp->rail != qp->connection->qps[0].rail ? size : 0;
    struct ibv_send_wr request = next_request(operation, qp, data, count, size);
    struct vb_ib_work *work = vb_ib_qp_post(qp, &request, VB_IB_FOR_USER, operation->completion);
    work->flushes = is_write ? 0 : qp->writes;
}

// Posts a read or an atomic whose result lands in the first free bounce buffer, and goes on to
// `list`.
static struct vb_ib_work *post_fetch(struct vb_ib_qp *qp, struct ibv_send_wr *request,
                                     const struct iovec *list, int count,
                                     struct vb_rdma_completion *completion)
{
    struct vb_ib_bounce *buffer = vb_ib_bounce_take();
    struct vb_ib_work *work = vb_ib_qp_post(qp, request, VB_IB_FOR_USER, completion);
    work->buffer = buffer;
    work->flushes = qp->writes;
    work->block = list[0];
    work->blocks = count > 1 ? vb_duplicate(list, count * sizeof *list) : &work->block;
    work->block_count = count;
    return work;
}

static void post_through_buffer(struct operation *operation, struct vb_ib_qp *qp)
{
    struct iovec list[COPIED_BLOCKS_MAX];
    size_t size = VB_IB_MESSAGE_MAX;
    int count = take_blocks(operation, list, COPIED_BLOCKS_MAX, &size);
    char *bytes = vb_ib_bounces.free->bytes;
    struct ibv_sge data = {(uintptr_t)bytes, size, qp->rail->bounce_buffers->lkey};
    struct ibv_send_wr request = next_request(operation, qp, &data, 1, size);
    copied_bytes += size;
    if (operation->kind == READ) {
        post_fetch(qp, &request, list, count, operation->completion);
        return;
    }
    for (int at = 0; at < count; bytes += list[at++].iov_len)
        vb_memcpy(bytes, list[at].iov_base, list[at].iov_len);
    if (size <= qp->inline_write_max) {
        request.send_flags |= IBV_SEND_INLINE;
        vb_ib_qp_post_quietly(qp, &request, VB_IB_FOR_USER);
    } else {
        struct vb_ib_bounce *buffer = vb_ib_bounce_take();
        vb_ib_qp_post(qp, &request, VB_IB_FOR_USER, NULL)->buffer = buffer;
    }
}

unsigned vb_rdma_rails_for(struct vb_peer *peer, size_t size)
{
    const struct vb_ib_link *connection = peer->ib;
    if (!connection || !connection->is_ready)
        return (1U << vb_ib.rail_count) - 1;
    int count =
        size >= STRIPE_MIN ? (int)vb_max(connection->qp_count, connection->striping.count) : 1;
    unsigned rails = 0;
    for (int index = 0; index < count; index++)
        rails |= 1U << connection->qps[index].rail->index;
    return rails;
}

// A bit for each queue pair that the transfer may use: both regions must be on its rails.
static unsigned qps_for(const struct operation *operation, struct vb_ib_link *connection)
{
    const struct vb_region *region = operation->blocks.region;
    unsigned qps = 1;
    if (!region || !(operation->flags & VB_RDMA_UNORDERED))
        return qps;
    if (!connection->striping.has_begun &&
        (connection->unordered_bytes += operation->size) >= STRIPE_MIN)
        vb_ib_stripe_begin(connection);
    for (int index = 1; index < connection->qp_count; index++) {
        const struct vb_ib_qp *qp = &connection->qps[index];
        if ((region->key.rails >> qp->rail->index) & (operation->key.rails >> qp->remote.rail) & 1)
            qps |= 1U << index;
    }
    bool has_own_paths = (qps & 2) && connection->qps[1].rail == connection->qps[0].rail;
    return has_own_paths && operation->size >= STRIPE_MIN ? qps & ~1U : qps;
}

static bool post_transfer(struct operation *operation, struct vb_ib_link *connection)
{
    bool is_pinned = operation->blocks.region;
    if (!operation->qps) {
        operation->qps = qps_for(operation, connection);
        int count = __builtin_popcount(operation->qps);
        operation->share = count > 1 && operation->size >= STRIPE_MIN
                               ? vb_round_up(operation->size / count + 1, 4096)
                               : operation->size;
    }
    unsigned qps = operation->qps;
    while (operation->size > 0) {
        unsigned later = qps >> connection->next_qp << connection->next_qp;
        struct vb_ib_qp *qp = &connection->qps[__builtin_ctz(later ? later : qps)];
        if (!connection->is_ready || !vb_ib_qp_has_room(qp) || !(is_pinned || vb_ib_bounces.free))
            return false;
        if (is_pinned)
            post_in_place(operation, qp);
        else
            post_through_buffer(operation, qp);
        if (qps != 1)
            connection->next_qp = qp->index + 1;
    }
    return true;
}

// Soft-RoCE takes the acknowledgement of a repeated send for that of the atomic behind it, and then
// writes no result. Any value may be a true one, so the bounce buffer is marked with one that no
// program can know: random, odd, and new each time.
static uint64_t mark_free_buffer(void)
{
    static uint64_t marker;
    marker = vb_likely(marker) ? marker + 2 : vb_random_word() | 1;
    memcpy(vb_ib_bounces.free->bytes, &marker, sizeof marker);
    return marker;
}

static bool post_atomic(const struct operation *operation, struct vb_ib_qp *qp)
{
    if (!vb_ib_qp_has_room(qp) || !vb_ib_bounces.free)
        return false;
    struct ibv_sge data = {(uintptr_t)vb_ib_bounces.free->bytes, sizeof(uint64_t),
                           qp->rail->bounce_buffers->lkey};
    struct ibv_send_wr request = {
        .opcode =
            operation->kind == FETCH_ADD ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP,
        .sg_list = &data,
        .num_sge = 1,
        .send_flags = operation->flags & VB_RDMA_FENCE ? IBV_SEND_FENCE : 0,
        .wr.atomic = {.remote_addr = operation->address,
                      .compare_add = operation->operand,
                      .swap = operation->swap,
                      .rkey = operation->key.of_rail[qp->remote.rail]}};
    struct iovec old = {operation->old, sizeof(uint64_t)};
    atomics++;
    uint64_t marker = operation->old ? mark_free_buffer() : 0;
    post_fetch(qp, &request, &old, operation->old != NULL, operation->completion)->marker = marker;
    return true;
}

static bool post_flush(struct operation *operation, struct vb_ib_link *connection)
{
    for (; operation->qps_flushed < connection->qp_count; operation->qps_flushed++) {
        struct vb_ib_qp *qp = &connection->qps[operation->qps_flushed];
        if (qp->flushed_writes == qp->writes)
            continue;
        if (!connection->is_ready || !vb_ib_qp_has_room(qp))
            return false;
        flushes++;
        vb_ib_qp_post_flush(qp, VB_IB_FOR_USER, operation->completion);
    }
    return true;
}

// Posts as much of it as there is room for. True if that was all.
static bool post(struct operation *operation, struct vb_ib_link *connection)
{
    if (!connection->is_ready)
        return false;
    if (operation->kind == FLUSH)
        return post_flush(operation, connection);
    if (operation->kind == WRITE || operation->kind == READ)
        return post_transfer(operation, connection);
    return post_atomic(operation, &connection->qps[0]);
}

static void enqueue(const struct operation *operation, struct vb_ib_link *connection)
{
    size_t blocks = operation->kind <= READ ? operation->blocks.count : 0;
    struct operation *queued = vb_alloc(sizeof *queued + blocks * sizeof(struct iovec));
    *queued = *operation;
    if (blocks)
        queued->blocks.list =
            memcpy(queued->own_list, operation->blocks.list, blocks * sizeof(struct iovec));
    queued->completion->pending++;
    queued_operations++;
    vb_list_append(&connection->operations, &queued->link);
    vb_ib_connection_wait(connection);
}

static void dequeue(struct operation *operation, bool failed)
{
    vb_list_remove(&operation->link);
    vb_ib_work_count_down(operation->completion, failed);
    free(operation);
}

bool vb_ib_operations_post(struct vb_ib_link *connection)
{
    VB_LIST_EACH (each, &connection->operations) {
        struct operation *operation = VB_CONTAINER(each, struct operation, link);
        if (!post(operation, connection))
            return false;
        dequeue(operation, connection->failure);
    }
    return true;
}

void vb_ib_operations_fail(struct vb_ib_link *connection)
{
    VB_LIST_EACH (each, &connection->operations)
        dequeue(VB_CONTAINER(each, struct operation, link), true);
}

// Requests may have completed since the last poll, and queueing costs an allocation.
VB_NOINLINE static bool post_after_reaping(struct operation *operation,
                                           struct vb_ib_link *connection)
{
    if (!connection->is_ready || !vb_ib_works_reap())
        return false;
    vb_ib_note_activity();
    return vb_ib_operations_post(connection) && post(operation, connection);
}

static void start(struct operation *operation, struct vb_peer *peer)
{
    struct vb_ib_link *connection = peer->ib;
    if (vb_unlikely(!connection || !connection->is_ready))
        connection = vb_ib_connection_want(peer);
    bool is_posted = (vb_list_is_empty(&connection->operations) && post(operation, connection)) ||
                     post_after_reaping(operation, connection);
    if (vb_unlikely(connection->failure))
        operation->completion->failed = true;
    else if (!is_posted)
        enqueue(operation, connection);
}

static void start_transfer(enum kind kind, const struct vb_rdma_target *target,
                           const struct vb_rdma_blocks *blocks, unsigned flags,
                           struct vb_rdma_completion *completion)
{
    struct operation operation = {.kind = kind,
                                  .flags = flags,
                                  .completion = completion,
                                  .address = target->address,
                                  .key = *target->key,
                                  .blocks = *blocks};
    for (size_t at = 0; at < blocks->count; at++)
        operation.size += blocks->list[at].iov_len;
    if (operation.size > 0)
        start(&operation, target->peer);
}

void vb_rdma_write(const struct vb_rdma_target *to, const struct vb_rdma_blocks *from,
                   unsigned flags, struct vb_rdma_completion *completion)
{
    start_transfer(WRITE, to, from, flags, completion);
}

void vb_rdma_read(const struct vb_rdma_target *from, const struct vb_rdma_blocks *to,
                  unsigned flags, struct vb_rdma_completion *completion)
{
    start_transfer(READ, from, to, flags, completion);
}

void vb_rdma_flush(struct vb_peer *peer, struct vb_rdma_completion *completion)
{
    struct operation operation = {.kind = FLUSH, .completion = completion, .qps_flushed = 0};
    if (peer->ib && (peer->ib->is_ready || peer->ib->retry_pause || peer->ib->failure))
        start(&operation, peer);
}

static void start_atomic(struct operation *operation, const struct vb_rdma_target *word,
                         unsigned flags, struct vb_rdma_completion *completion)
{
    operation->flags = flags;
    operation->completion = completion;
    operation->address = word->address;
    operation->key = *word->key;
    start(operation, word->peer);
}

void vb_rdma_fetch_add(const struct vb_rdma_target *word, uint64_t addend, void *old,
                       unsigned flags, struct vb_rdma_completion *completion)
{
    struct operation operation = {.kind = FETCH_ADD, .operand = addend, .old = old};
    start_atomic(&operation, word, flags, completion);
}

void vb_rdma_compare_swap(const struct vb_rdma_target *word, uint64_t expected, uint64_t desired,
                          void *old, unsigned flags, struct vb_rdma_completion *completion)
{
    struct operation operation = {
        .kind = COMPARE_SWAP, .operand = expected, .swap = desired, .old = old};
    start_atomic(&operation, word, flags, completion);
}

// Some adapters work on the word, or answer, in the other byte order.
static bool atomics_add_up(void)
{
    const uint64_t before = 0x01020304050607ff;
    static uint64_t word, old;
    static struct vb_rdma_completion completion;
    word = before;
    struct vb_region *region = vb_region_register(&word, sizeof word, VB_ACCESS_REMOTE_ATOMIC);
    if (!region)
        return false;
    struct vb_rdma_target target = {vb_peer_get(vb_boot.rank), (uintptr_t)&word, &region->key};
    vb_rdma_fetch_add(&target, 1, &old, 0, &completion);
    atomics--;
    // Not by vb_ib_poll(), whose news belongs to whoever is waiting for it.
    const struct vb_ib_link *connection = target.peer->ib;
    while (!connection->failure && !(vb_list_is_empty(&connection->operations) &&
                                     vb_list_is_empty(&connection->qps[0].works))) {
        vb_ib_work_reap(vb_ib_first_rail);
        vb_ib_connections_post();
        vb_watch_serve(); // A broken or stalled queue gives no completion.
    }
    vb_ib_note_activity();
    vb_region_release(region);
    return old == before && word == before + 1;
}

bool vb_rdma_has_atomics(void)
{
    static enum { UNTRIED, ABSENT, PRESENT } answer;
    if (vb_ib.rail_count == 0 || vb_ib_first_rail->port.device.atomic_cap == IBV_ATOMIC_NONE)
        return false;
    if (answer == UNTRIED)
        answer = atomics_add_up() ? PRESENT : ABSENT;
    return answer == PRESENT;
}
