// Receiving packets: through a shared receive queue, or where the device has none, through a few
// buffers for each connection. A rail gets its buffers when a connection first starts on it.
//
// Credits keep one sender from emptying the shared queue. Many together still can: the adapter then
// has them retry, and an event wakes us to refill it and to double its buffers.
#include "ib/packet.h"
#include "ib/pin.h"
#include "util/counter.h"
#include "util/map.h"

#define SHARED_WINDOW 32
#define DOUBLINGS 4
#define SHARED_CAPACITY 4095 // Drivers add one, and round up to a power of two.
#define OWN_WINDOW 16        // Half may be owed, and a short burst should need none back.
// Control messages take no credit: two messages of credits, two for striping, a notice of leaving,
// and the one being read. Any more are repeated by the adapter.
#define OWN_BUFFERS (OWN_WINDOW + 6)
#define OWN_COMPLETIONS 65535
#define BATCH 16
#define BLOCK_MASK (VB_CACHE_LINE - 1) // A request's id is its buffer's address, plus its block.

static struct vb_gauge shared_buffers;
VB_GAUGE(shared_buffers, "ib_receive_buffers", "Buffers that the shared receive queues have.");

// Those of one rail.
struct receives {
    struct vb_ib_cq arrivals;
    struct vb_ib_rail *rail;
    struct receives *next; // Among the open ones.
    struct vb_map connections_by_qp;
    int capacity; // Of the completion queue.

    struct ibv_srq *shared; // NULL if the device has none.
    struct ibv_mr *blocks[1 + DOUBLINGS];
    int block_count, buffer_count;
    bool is_low; // The event came, and must be asked for again.
    // Buffers go back at the next poll, when the application is no longer waiting for their data.
    uint64_t spent[BATCH];
    int spent_count;
};

static struct receives of_rail[VB_RDMA_RAILS_MAX], *open_ones;
static vb_packet_handler *deliver;
static int first_buffers, most_buffers;

static int first_count_on(const struct vb_ib_rail *rail)
{
    const struct ibv_device_attr *device = &rail->port.device;
    return (int)vb_min(first_buffers, vb_min(device->max_srq_wr, device->max_cqe));
}

int vb_ib_receives_window(const struct vb_ib_rail *rail)
{
    return rail->port.device.max_srq ? (int)vb_min(SHARED_WINDOW, first_count_on(rail) / 2)
                                     : OWN_WINDOW;
}

static void describe_buffer(struct ibv_recv_wr *request, struct ibv_sge *data, uint64_t id,
                            const struct ibv_mr *memory)
{
    *data = (struct ibv_sge){id & ~(uint64_t)BLOCK_MASK, VB_IB_MESSAGE_MAX, memory->lkey};
    *request = (struct ibv_recv_wr){.wr_id = id, .sg_list = data, .num_sge = 1};
}

static int post_shared(struct receives *receives, const uint64_t *ids, int count)
{
    struct ibv_recv_wr requests[BATCH], *refused;
    struct ibv_sge data[BATCH];
    for (int at = 0; at < count; at++) {
        describe_buffer(&requests[at], &data[at], ids[at], receives->blocks[ids[at] & BLOCK_MASK]);
        if (at > 0)
            requests[at - 1].next = &requests[at];
    }
    return ibv_post_srq_recv(receives->shared, requests, &refused);
}

static int post_own(struct vb_ib_link *connection, uint64_t id)
{
    struct ibv_recv_wr request, *refused;
    struct ibv_sge data;
    describe_buffer(&request, &data, id, connection->receive_buffers);
    return ibv_post_recv(connection->qps[0].verbs, &request, &refused);
}

static int ask_for_low_event(struct receives *receives)
{
    struct ibv_srq_attr attributes = {.srq_limit = receives->buffer_count / 4};
    receives->is_low = false;
    return ibv_modify_srq(receives->shared, &attributes, IBV_SRQ_LIMIT);
}

static bool add_buffers(struct receives *receives, int count)
{
    struct ibv_mr *block =
        vb_ib_pin_new(receives->rail, count * VB_IB_MESSAGE_MAX, IBV_ACCESS_LOCAL_WRITE);
    if (!block)
        return false;
    uint64_t id = (uintptr_t)block->addr + receives->block_count;
    receives->blocks[receives->block_count++] = block;
    receives->buffer_count += count;
    vb_gauge_raise(&shared_buffers, count);
    int error = 0;
    for (; count > 0 && !error; count--, id += VB_IB_MESSAGE_MAX)
        error = post_shared(receives, &id, 1);
    return !error || vb_ib_refused(receives->rail, "fill the shared receive queue", error);
}

static bool open_shared(struct receives *receives)
{
    struct vb_ib_rail *rail = receives->rail;
    const struct ibv_device_attr *device = &rail->port.device;
    int count = first_count_on(rail);
    int64_t most = vb_min(vb_min(count << DOUBLINGS, most_buffers),
                          vb_min(SHARED_CAPACITY, vb_min(device->max_srq_wr, device->max_cqe)));
    receives->capacity = (int)vb_max(count, most);
    if (!vb_ib_cq_open(&receives->arrivals, rail, receives->capacity))
        return false;
    struct ibv_srq_init_attr attributes = {.attr = {.max_wr = receives->capacity, .max_sge = 1}};
    receives->shared = VB_IB_MAKE(ibv_create_srq(vb_ib_queue_domain(rail), &attributes));
    if (!receives->shared)
        return vb_ib_refused(rail, "create a shared receive queue", errno);
    if (!add_buffers(receives, count))
        return false;
    int error = ask_for_low_event(receives);
    return !error || vb_ib_refused(rail, "watch the shared receive queue", error);
}

static bool open_unshared(struct receives *receives)
{
    // More than fit in locked memory would never be used.
    int64_t most = vb_min(vb_min(OWN_COMPLETIONS, receives->rail->port.device.max_cqe),
                          vb_ib_locked_memory_limit() / (int64_t)VB_IB_MESSAGE_MAX);
    receives->capacity = (int)vb_max(most / OWN_BUFFERS, 1) * OWN_BUFFERS;
    return vb_ib_cq_open(&receives->arrivals, receives->rail, receives->capacity);
}

static void close_receives(struct receives *receives)
{
    if (receives->shared)
        ibv_destroy_srq(receives->shared);
    vb_ib_cq_close(&receives->arrivals);
    for (int block = 0; block < receives->block_count; block++)
        vb_ib_pin_free(receives->blocks[block]);
    vb_gauge_lower(&shared_buffers, receives->buffer_count);
    vb_map_clear(&receives->connections_by_qp);
    *receives = (struct receives){0};
}

void vb_ib_receives_start(int buffer_count, int affordable, vb_packet_handler *receive)
{
    first_buffers = buffer_count;
    most_buffers = affordable;
    deliver = receive;
}

bool vb_ib_receives_open(struct vb_ib_rail *rail)
{
    struct receives *receives = &of_rail[rail->index];
    if (receives->rail)
        return true;
    receives->rail = rail;
    if (!(rail->port.device.max_srq ? open_shared(receives) : open_unshared(receives))) {
        close_receives(receives);
        return false;
    }
    receives->next = open_ones;
    open_ones = receives;
    vb_ib_note_activity(); // A sleeper has not armed this queue.
    return true;
}

void vb_ib_receives_close(void)
{
    for (int index = 0; index < VB_RDMA_RAILS_MAX; index++)
        close_receives(&of_rail[index]);
    open_ones = NULL;
}

void vb_ib_receives_describe(const struct vb_ib_rail *rail, struct ibv_qp_init_attr_ex *attributes)
{
    const struct receives *receives = &of_rail[rail->index];
    attributes->recv_cq = receives->arrivals.cq;
    attributes->srq = receives->shared;
    if (!receives->shared) {
        attributes->cap.max_recv_wr = OWN_BUFFERS;
        attributes->cap.max_recv_sge = 1;
    }
}

bool vb_ib_receives_attach(struct vb_ib_link *connection)
{
    struct vb_ib_rail *rail = connection->qps[0].rail;
    struct receives *receives = &of_rail[rail->index];
    vb_map_put(&receives->connections_by_qp, vb_key(connection->qps[0].verbs->qp_num), connection);
    connection->owed_max = vb_ib_receives_window(rail) / 2;
    if (receives->shared)
        return true;
    int connections_max = receives->capacity / OWN_BUFFERS;
    if (receives->connections_by_qp.count > (size_t)connections_max)
        return vb_fail(false,
                       "%s has no shared receive queue, so a rank can talk to at most %d peers. "
                       "Use fewer ranks, or another adapter.",
                       rail->port.name, connections_max);
    vb_ib_pin_free(connection->receive_buffers); // An earlier try may have been on another rail.
    connection->receive_buffers =
        vb_ib_pin_new(rail, OWN_BUFFERS * VB_IB_MESSAGE_MAX, IBV_ACCESS_LOCAL_WRITE);
    if (!connection->receive_buffers)
        return false;
    int error = 0;
    for (int at = 0; at < OWN_BUFFERS && !error; at++)
        error = post_own(connection,
                         (uintptr_t)connection->receive_buffers->addr + at * VB_IB_MESSAGE_MAX);
    return !error || vb_ib_refused(rail, "post a receive", error);
}

void vb_ib_receives_detach(struct vb_ib_link *connection)
{
    const struct vb_ib_qp *qp = &connection->qps[0];
    vb_map_remove(&of_rail[qp->rail->index].connections_by_qp, vb_key(qp->verbs->qp_num));
}

void vb_ib_receives_arm(enum vb_wake wake)
{
    for (struct receives *receives = open_ones; receives; receives = receives->next)
        vb_ib_cq_arm(&receives->arrivals, wake);
}

// If no more can be pinned, those that it has will do.
void vb_ib_receives_run_low(const struct vb_ib_rail *rail)
{
    struct receives *receives = &of_rail[rail->index];
    int more = (int)vb_min(receives->buffer_count, receives->capacity - receives->buffer_count);
    if (more > 0)
        add_buffers(receives, more);
    receives->is_low = true;
    vb_ib_note_activity();
}

void vb_ib_receives_stop_delivering(void)
{
    deliver = NULL;
}

static void deliver_packets(struct vb_peer *from, const char *message, size_t size)
{
    for (size_t offset = 0; offset < size;) {
        const struct vb_ib_header *header = (const void *)(message + offset);
        offset += sizeof *header + vb_round_up(header->size, sizeof *header);
        deliver(from, header->kind, header + 1, header->size);
    }
}

static void read_message(struct vb_ib_link *connection, const char *message, size_t size)
{
    const struct vb_ib_header *header = (const void *)message;
    // A message may overtake the last step of the handshake, and tells as much.
    if (vb_unlikely(!connection->is_ready))
        vb_ib_connection_become_ready(connection);
    if (connection->is_ready)
        connection->credits += header->credits;
    if (vb_unlikely(header->is_control)) {
        if (header->kind == VB_IB_STRIPING)
            vb_ib_stripe_receive(connection, header + 1);
        else if (header->kind != VB_IB_CREDITS)
            vb_ib_finalize_receive(connection, header->kind);
        return;
    }
    if (vb_likely(!connection->is_muted && deliver))
        deliver_packets(connection->peer, message, size);
    connection->owed++;
}

static void take_in(struct receives *receives, const struct ibv_wc *completion)
{
    uint64_t id = completion->wr_id;
    struct vb_ib_link *connection =
        vb_map_get(&receives->connections_by_qp, vb_key(completion->qp_num));
    if (receives->shared)
        receives->spent[receives->spent_count++] = id;
    if (vb_unlikely(!connection))
        return;
    if (vb_unlikely(completion->status != IBV_WC_SUCCESS)) {
        // A flush only follows from an error, which its own completion or event explains better.
        if (completion->status != IBV_WC_WR_FLUSH_ERR) {
            vb_ib_qp_fail_by_status(&connection->qps[0], completion);
            vb_ib_connection_report(connection);
        }
        return;
    }
    read_message(connection, (char *)(uintptr_t)(id & ~(uint64_t)BLOCK_MASK), completion->byte_len);
    int error = receives->shared || connection->failure ? 0 : post_own(connection, id);
    if (vb_unlikely(error))
        vb_ib_qp_fail_to_post(&connection->qps[0], error);
    if (connection->owed >= connection->owed_max &&
        !vb_ib_send_control(connection, VB_IB_CREDITS, NULL, 0))
        vb_ib_connection_wait(connection);
}

static bool poll_rail(struct receives *receives)
{
    int error =
        receives->spent_count ? post_shared(receives, receives->spent, receives->spent_count) : 0;
    receives->spent_count = 0;
    struct ibv_wc completions[BATCH];
    int count = vb_ib_cq_poll(&receives->arrivals, receives->rail, completions, BATCH);
    for (int at = 0; at < count; at++)
        take_in(receives, &completions[at]);
    if (vb_unlikely(count == BATCH)) // An urgent packet may lie deeper, its wake-up used already.
        vb_watch_note_work();
    if (vb_unlikely(receives->is_low) && count == 0 && !error)
        error = ask_for_low_event(receives);
    if (vb_unlikely(error))
        vb_ib_rail_fail(receives->rail, "refill the shared receive queue", error);
    return count > 0;
}

bool vb_ib_receives_poll(void)
{
    bool happened = false;
    for (struct receives *receives = open_ones; receives; receives = receives->next)
        happened |= poll_rail(receives);
    return happened;
}

void vb_ib_receives_drain(void)
{
    int most = 0;
    for (const struct receives *receives = open_ones; receives; receives = receives->next)
        most = (int)vb_max(most, receives->capacity);
    for (int left = most; left > 0 && vb_ib_receives_poll(); left -= BATCH)
        vb_ib_note_activity();
}
