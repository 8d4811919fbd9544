// RDMA operations: cut into requests that the queue pairs take, and queued while there is no room.
#include "boot/common.h"
#include "ib/cache.h"
#include "ib/connect.h"
#include "ib/emulation.h"
#include "ib/ib.h"
#include <string.h>

#define STRIPE_MIN (64 * VB_KIB)

uint64_t vb_ib_atomics;
static uint64_t reads, writes, flushes, read_bytes, written_bytes, copied_bytes, striped_bytes,
    queued_operations;
VB_COUNTER(reads, "ib_reads", VB_EVENTS, "RDMA reads posted, without those that flush.");
VB_COUNTER(writes, "ib_writes", VB_EVENTS, "RDMA writes posted.");
VB_COUNTER(vb_ib_atomics, "ib_atomics", VB_EVENTS, "Atomic operations posted.");
VB_COUNTER(flushes, "ib_flushes", VB_EVENTS, "Reads posted to make earlier writes visible.");
VB_COUNTER(read_bytes, "ib_read_bytes", VB_BYTES, "Bytes fetched by RDMA reads.");
VB_COUNTER(written_bytes, "ib_write_bytes", VB_BYTES, "Bytes sent by RDMA writes.");
VB_COUNTER(copied_bytes, "ib_rdma_copied_bytes", VB_BYTES,
           "Bytes of RDMA reads and writes that went through the library's own buffers.");
VB_COUNTER(striped_bytes, "ib_striped_bytes", VB_BYTES,
           "Bytes of RDMA reads and writes that went over other rails than a connection's first.");
VB_COUNTER(queued_operations, "ib_queued_operations", VB_EVENTS,
           "RDMA operations that waited for a connection, a buffer or room in a send queue.");

static unsigned send_flags_for(unsigned flags)
{
    return flags & VB_RDMA_FENCE ? IBV_SEND_FENCE : 0;
}

// Posting copies a request, so one serves for all. That saves clearing its many unused fields.
static struct ibv_send_wr *request_for(enum ibv_wr_opcode opcode, struct ibv_sge *data, int count,
                                       unsigned flags)
{
    static struct ibv_send_wr request;
    request.opcode = opcode;
    request.sg_list = data;
    request.num_sge = count;
    request.send_flags = send_flags_for(flags);
    return &request;
}

static VB_ALWAYS_INLINE struct ibv_send_wr *transfer_request(struct vb_ib_qp *qp, bool is_write,
                                                             uint64_t address,
                                                             const struct vb_rdma_key *key,
                                                             struct ibv_sge *data, int count,
                                                             size_t size, unsigned flags)
{
    struct ibv_send_wr *request =
        request_for(is_write ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, data, count, flags);
    request->wr.rdma.remote_addr = address;
    request->wr.rdma.rkey = key->of_rail[qp->remote.rail];
    qp->writes += is_write;
    *(is_write ? &writes : &reads) += 1;
    *(is_write ? &written_bytes : &read_bytes) += size;
    return request;
}

// The request for the operation's next `size` bytes.
static struct ibv_send_wr *next_request(struct vb_ib_operation *operation, struct vb_ib_qp *qp,
                                        struct ibv_sge *data, int count, size_t size)
{
    struct ibv_send_wr *request =
        transfer_request(qp, operation->kind == VB_IB_WRITE, operation->address, &operation->key,
                         data, count, size, operation->flags);
    operation->flags &= ~VB_RDMA_FENCE;
    operation->address += size;
    operation->size -= size;
    return request;
}

static void post_in_place(struct vb_ib_operation *operation, struct vb_ib_qp *qp)
{
    struct iovec list[VB_IB_GATHER_MAX];
    struct ibv_sge data[VB_IB_GATHER_MAX];
    bool is_write = operation->kind == VB_IB_WRITE;
    size_t size = vb_min(qp->message_max, (int64_t)operation->share);
    int count = vb_ib_operation_take_blocks(
        operation, list, (int)(is_write ? qp->gather_max : qp->scatter_max), &size);
    const struct vb_ib_region *region = (const struct vb_ib_region *)operation->blocks.region;
    uint32_t key = region->registrations[qp->rail->index]->lkey;
    for (int at = 0; at < count; at++)
        data[at] = (struct ibv_sge){(uintptr_t)list[at].iov_base, list[at].iov_len, key};
    striped_bytes += qp->rail != qp->connection->first.rail ? size : 0;
    struct ibv_send_wr *request = next_request(operation, qp, data, count, size);
    struct vb_ib_work *work =
        vb_ib_qp_post(qp, request, VB_IB_FOR_USER, operation->head.completion);
    work->is_write = is_write;
    *(is_write ? &work->write_number : &work->flushes) = qp->writes;
}

static struct ibv_sge free_buffer_for(const struct vb_ib_qp *qp, size_t size)
{
    return (struct ibv_sge){(uintptr_t)vb_ib.free_buffers->bytes, size,
                            qp->rail->bounce_buffers->lkey};
}

// For a read or an atomic whose result lands in the first free bounce buffer, on its way to `list`.
static VB_ALWAYS_INLINE void expect_result(struct vb_ib_work *work, const struct vb_ib_qp *qp,
                                           const struct iovec *list, int count, uint64_t marker)
{
    work->buffer = vb_ib_bounce_take();
    work->flushes = qp->writes;
    work->marker = marker;
    work->block_count = count;
    if (count > 1)
        work->blocks = vb_duplicate(list, count * sizeof *list);
    else
        work->block = list[0];
}

// For a write from the first free bounce buffer, or from anywhere if it fits the request itself.
static VB_ALWAYS_INLINE void post_copied_write(struct vb_ib_qp *qp, struct ibv_send_wr *request,
                                               size_t size)
{
    if (size <= qp->inline_write_max) {
        request->send_flags |= IBV_SEND_INLINE;
        vb_ib_qp_post_quietly(qp, request, VB_IB_FOR_USER);
    } else {
        struct vb_ib_bounce *buffer = vb_ib_bounce_take();
        vb_ib_qp_post(qp, request, VB_IB_FOR_USER, NULL)->buffer = buffer;
    }
}

static void post_through_buffer(struct vb_ib_operation *operation, struct vb_ib_qp *qp)
{
    struct iovec list[VB_IB_COPIED_BLOCKS_MAX];
    size_t size = VB_IB_MESSAGE_MAX;
    int count = vb_ib_operation_take_blocks(operation, list, VB_IB_COPIED_BLOCKS_MAX, &size);
    struct ibv_sge data = free_buffer_for(qp, size);
    struct ibv_send_wr *request = next_request(operation, qp, &data, 1, size);
    copied_bytes += size;
    if (operation->kind == VB_IB_READ) {
        expect_result(vb_ib_qp_post(qp, request, VB_IB_FOR_USER, operation->head.completion), qp,
                      list, count, 0);
        return;
    }
    vb_ib_gather_blocks(vb_ib.free_buffers->bytes, list, count);
    post_copied_write(qp, request, size);
}

unsigned vb_rdma_rails_for(struct vb_peer *peer, size_t size)
{
    vb_lock_process();
    peer = peer->main;
    const struct vb_ib_connection *connection = peer->ib;
    if (!connection || !connection->is_established)
        return vb_ib_all_rails();
    int count =
        size >= STRIPE_MIN ? (int)vb_max(connection->qp_count, connection->striping.count) : 1;
    unsigned rails = 0;
    for (int index = 0; index < count; index++)
        rails |= 1U << vb_ib_qp_at(connection, index)->rail->index;
    return rails;
}

// A bit for each queue pair that the transfer may use: both regions must be on its rails.
static unsigned qps_for(const struct vb_ib_operation *operation,
                        struct vb_ib_connection *connection)
{
    const struct vb_region *region = operation->blocks.region;
    unsigned qps = 1;
    if (!region || !(operation->flags & VB_RDMA_UNORDERED))
        return qps;
    if (!connection->striping.has_begun &&
        (connection->unordered_bytes += operation->size) >= STRIPE_MIN)
        vb_ib_stripe_begin(connection);
    for (int index = 1; index < connection->qp_count; index++) {
        const struct vb_ib_qp *qp = vb_ib_qp_at(connection, index);
        if ((region->key.rails >> qp->rail->index) & (operation->key.rails >> qp->remote.rail) & 1)
            qps |= 1U << index;
    }
    bool has_own_paths = (qps & 2) && vb_ib_qp_at(connection, 1)->rail == connection->first.rail;
    return has_own_paths && operation->size >= STRIPE_MIN ? qps & ~1U : qps;
}

static bool post_transfer(struct vb_ib_operation *operation, struct vb_ib_connection *connection)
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
        struct vb_ib_qp *qp = vb_ib_qp_at(connection, __builtin_ctz(later ? later : qps));
        if (!connection->is_ready || !vb_ib_qp_has_room(qp) || !(is_pinned || vb_ib.free_buffers))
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
// program can know: random, odd, and new each time. The first atomic is never a try.
static uint64_t marker;

static struct ibv_sge atomic_result = {.length = sizeof(uint64_t)};
static struct ibv_send_wr atomic_request = {.sg_list = &atomic_result, .num_sge = 1};

// The next two fill in `atomic_request`: what it does, and by which keys and buffer.
static VB_ALWAYS_INLINE void describe_atomic(uint64_t address, const struct vb_rdma_atomic *atomic,
                                             unsigned flags)
{
    atomic_request.opcode = atomic->swaps ? IBV_WR_ATOMIC_CMP_AND_SWP : IBV_WR_ATOMIC_FETCH_AND_ADD;
    atomic_request.send_flags = send_flags_for(flags);
    atomic_request.wr.atomic.remote_addr = address;
    atomic_request.wr.atomic.compare_add = atomic->swaps ? atomic->expected : atomic->operand;
    if (atomic->swaps)
        atomic_request.wr.atomic.swap = atomic->operand;
}

static VB_ALWAYS_INLINE void route_atomic(const struct vb_ib_qp *qp, const struct vb_rdma_key *key)
{
    atomic_request.wr.atomic.rkey = key->of_rail[qp->remote.rail];
    atomic_result.lkey = qp->rail->bounce_buffers->lkey;
    atomic_result.addr = (uintptr_t)vb_ib.free_buffers->bytes;
    vb_ib_atomics++;
    marker += 2;
    memcpy(vb_ib.free_buffers->bytes, &marker, sizeof marker);
}

static VB_ALWAYS_INLINE void expect_old(struct vb_ib_work *work, const struct vb_ib_qp *qp,
                                        void *old)
{
    expect_result(work, qp, &(struct iovec){old, sizeof(uint64_t)}, 1, marker);
}

static bool post_atomic(const struct vb_ib_operation *operation,
                        struct vb_ib_connection *connection)
{
    struct vb_ib_qp *qp = &connection->first;
    if (!vb_ib_can_post(connection))
        return false;
    if (!marker)
        marker = vb_random_word() | 1;
    describe_atomic(operation->address, &operation->atomic, operation->flags);
    route_atomic(qp, &operation->key);
    expect_old(vb_ib_qp_post(qp, &atomic_request, VB_IB_FOR_USER, operation->head.completion), qp,
               operation->atomic.old);
    return true;
}

static bool post_flush(struct vb_ib_operation *operation, struct vb_ib_connection *connection)
{
    for (; operation->qps_flushed < connection->qp_count; operation->qps_flushed++) {
        struct vb_ib_qp *qp = vb_ib_qp_at(connection, operation->qps_flushed);
        if (qp->flushed_writes == qp->writes)
            continue;
        if (!connection->is_ready || !vb_ib_qp_has_room(qp))
            return false;
        flushes++;
        vb_ib_qp_post_flush(qp, VB_IB_FOR_USER, operation->head.completion);
    }
    return true;
}

VB_NOINLINE static bool post_to_flow(struct vb_ib_operation *operation,
                                     struct vb_ib_datagram_end *end)
{
    uint64_t writes_before = end->writes;
    int fetches_before = end->fetch_count;
    size_t size = operation->kind <= VB_IB_READ ? operation->size : 0;
    bool is_done = vb_ib_emulation_post(operation, end),
         fetches = end->fetch_count > fetches_before;
    size_t written = operation->kind == VB_IB_WRITE ? size - operation->size : 0,
           read = fetches * size;
    writes += end->writes > writes_before;
    reads += fetches && operation->kind == VB_IB_READ;
    vb_ib_atomics += fetches && operation->kind == VB_IB_ATOMIC;
    flushes += fetches && operation->kind == VB_IB_FLUSH;
    written_bytes += written;
    read_bytes += read;
    copied_bytes += written + read;
    return is_done;
}

// Posts as much of it as there is room for. True if that was all.
static bool post(struct vb_ib_operation *operation, struct vb_ib_connection *connection)
{
    if (!connection->is_ready)
        return connection->is_flowing && post_to_flow(operation, connection->datagrams);
    if (operation->kind == VB_IB_FLUSH)
        return post_flush(operation, connection);
    if (operation->kind == VB_IB_WRITE || operation->kind == VB_IB_READ)
        return post_transfer(operation, connection);
    return post_atomic(operation, connection);
}

static void enqueue(const struct vb_ib_operation *operation, struct vb_ib_connection *connection)
{
    vb_ib_operation_keep(operation, &connection->operations);
    queued_operations++;
    vb_ib_connection_wait(connection);
}

bool vb_ib_operations_post(struct vb_ib_connection *connection)
{
    VB_LIST_EACH (link, &connection->operations) {
        if (!post(VB_CONTAINER(link, struct vb_ib_operation, head.link), connection))
            return false;
        vb_ib_work_dequeue(link, connection->failure);
    }
    return true;
}

// Requests may have completed since the last poll, and queueing costs an allocation.
VB_NOINLINE static bool post_after_reaping(struct vb_ib_operation *operation,
                                           struct vb_ib_connection *connection)
{
    return connection->is_ready && vb_ib_works_reap_early() && vb_ib_operations_post(connection) &&
           post(operation, connection);
}

static void start(struct vb_ib_operation *operation, struct vb_peer *peer)
{
    vb_lock_process();
    struct vb_ib_connection *connection = peer->main->ib;
    if (vb_unlikely(!connection || !connection->is_ready))
        connection = vb_ib_connect(peer->main);
    bool is_posted = (vb_list_is_empty(&connection->operations) && post(operation, connection)) ||
                     post_after_reaping(operation, connection);
    if (vb_unlikely(connection->failure))
        operation->head.completion->failed = true;
    else if (!is_posted)
        enqueue(operation, connection);
}

static void start_transfer(enum vb_ib_operation_kind kind, const struct vb_rdma_target *target,
                           const struct vb_rdma_blocks *blocks, unsigned flags,
                           struct vb_rdma_completion *completion)
{
    struct vb_ib_operation operation = {.kind = kind,
                                        .flags = flags,
                                        .head.completion = completion,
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
    start_transfer(VB_IB_WRITE, to, from, flags, completion);
}

void vb_rdma_read(const struct vb_rdma_target *from, const struct vb_rdma_blocks *to,
                  unsigned flags, struct vb_rdma_completion *completion)
{
    start_transfer(VB_IB_READ, from, to, flags, completion);
}

void vb_rdma_flush(struct vb_peer *peer, struct vb_rdma_completion *completion)
{
    vb_lock_process();
    peer = peer->main;
    struct vb_ib_operation operation = {
        .kind = VB_IB_FLUSH, .head.completion = completion, .qps_flushed = 0};
    const struct vb_ib_connection *connection = peer->ib;
    if (connection && (connection->is_established || connection->failure ||
                       !vb_list_is_empty(&connection->operations)))
        start(&operation, peer);
}

// A receive's completion covers the earlier writes of its own queue pair, even with relaxed
// ordering (ibv_reg_mr(3)).
bool vb_rdma_writes_precede_packets(const struct vb_peer *peer)
{
    vb_lock_process();
    peer = peer->main;
    const struct vb_ib_connection *connection = peer->ib;
    if (!connection || !vb_peer_has_rdma(peer) || !vb_list_is_empty(&connection->operations))
        return false;
    for (int index = 1; index < connection->qp_count; index++)
        if (vb_ib_qp_at(connection, index)->flushed_writes !=
            vb_ib_qp_at(connection, index)->writes)
            return false;
    return true;
}

void vb_rdma_atomic(const struct vb_rdma_target *word, const struct vb_rdma_atomic *atomic,
                    unsigned flags, struct vb_rdma_completion *completion)
{
    struct vb_ib_operation operation = {.kind = VB_IB_ATOMIC,
                                        .flags = flags,
                                        .head.completion = completion,
                                        .address = word->address,
                                        .key = *word->key,
                                        .atomic = *atomic};
    start(&operation, word->peer);
}

// Whether the first queue pair takes a request now, and none waits to go before that.
static VB_ALWAYS_INLINE bool can_try(const struct vb_ib_connection *connection)
{
    return vb_likely(connection && connection->is_ready &&
                     vb_list_is_empty(&connection->operations) && vb_ib_can_post(connection));
}

// The general way sees to the last two, so that this one calls nothing but the provider.
static VB_ALWAYS_INLINE bool can_try_fetch(const struct vb_ib_connection *connection)
{
    return vb_likely(can_try(connection) && vb_ib_works.pool.free &&
                     vb_timer_is_set(&vb_ib_connections.watchdog));
}

static VB_ALWAYS_INLINE struct vb_ib_work *
count_fetch(struct vb_rdma_shortcut *shortcut, struct vb_ib_qp *qp, struct ibv_send_wr *request)
{
    shortcut->fetches_started++;
    return vb_ib_qp_signal(qp, request, VB_IB_FOR_USER, &shortcut->fetches);
}

bool vb_rdma_try_write(struct vb_rdma_shortcut *shortcut, uint64_t address, const void *from,
                       size_t size)
{
    if (!can_try(shortcut->peer->ib))
        return false;
    struct vb_ib_qp *qp = &shortcut->peer->ib->first;
    struct ibv_sge data = {.addr = (uintptr_t)from, .length = size};
    if (size > qp->inline_write_max) {
        data = free_buffer_for(qp, size);
        vb_memcpy(vb_ib.free_buffers->bytes, from, size);
    }
    copied_bytes += size;
    post_copied_write(qp, transfer_request(qp, true, address, &shortcut->key, &data, 1, size, 0),
                      size);
    return true;
}

bool vb_rdma_try_read(struct vb_rdma_shortcut *shortcut, uint64_t address, void *to, size_t size)
{
    if (!can_try_fetch(shortcut->peer->ib))
        return false;
    struct vb_ib_qp *qp = &shortcut->peer->ib->first;
    struct ibv_sge data = free_buffer_for(qp, size);
    struct ibv_send_wr *request =
        transfer_request(qp, false, address, &shortcut->key, &data, 1, size, 0);
    copied_bytes += size;
    expect_result(count_fetch(shortcut, qp, request), qp, &(struct iovec){to, size}, 1, 0);
    vb_ib_qp_submit(qp, request);
    return true;
}

static VB_ALWAYS_INLINE bool try_atomic(struct vb_rdma_shortcut *shortcut, uint64_t address,
                                        struct vb_rdma_atomic atomic, unsigned flags)
{
    describe_atomic(address, &atomic, flags); // First, which frees their registers.
    if (!can_try_fetch(shortcut->peer->ib))
        return false;
    struct vb_ib_qp *qp = &shortcut->peer->ib->first;
    struct vb_ib_work *work = count_fetch(shortcut, qp, &atomic_request);
    route_atomic(qp, &shortcut->key);
    expect_old(work, qp, atomic.old);
    vb_ib_qp_submit(qp, &atomic_request);
    return true;
}

bool vb_rdma_try_add(struct vb_rdma_shortcut *shortcut, uint64_t address, uint64_t addend,
                     void *old, unsigned flags)
{
    return try_atomic(shortcut, address, (struct vb_rdma_atomic){.operand = addend, .old = old},
                      flags);
}

bool vb_rdma_try_swap(struct vb_rdma_shortcut *shortcut, uint64_t address, uint64_t desired,
                      void *old, unsigned flags, uint64_t expected)
{
    return try_atomic(shortcut, address, (struct vb_rdma_atomic){true, desired, expected, old},
                      flags);
}
