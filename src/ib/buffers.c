// Messages are received through a shared receive queue, or where the device has none, through a few
// buffers for each connection. Credits keep one sender from emptying the shared queue. Many
// together still can: the adapter then has them retry, and an event wakes us to refill it and to
// double its buffers.
#include "ib/buffers.h"
#include "ib/pairing.h"
#include "ib/pin.h"
#include "util/memory.h"
#include "util/setting.h"
#include <unistd.h>

#define FEWEST_BUFFERS 24
#define SHARED_WINDOW 32
#define SHARED_CAPACITY 4095 // Drivers add one, and round up to a power of two.
#define OWN_COMPLETIONS 65535

static int64_t buffers_wanted = 384;
VB_SETTING(buffers_wanted, "IB_BUFFERS", VB_INTEGER, .min = FEWEST_BUFFERS, .max = 32768,
           .help = "Registered buffers of 8 KiB in each rank, for all its peers: two thirds "
                   "receive and one third sends. Those that receive grow up to 16-fold when "
                   "senders drain them. They keep within half the locked-memory limit.");

static struct vb_gauge shared_buffers;
VB_GAUGE(shared_buffers, "ib_receive_buffers", "Buffers that the shared receive queues have.");

static struct vb_ib_bounce *bounce_buffers;
static int bounce_count;
static int first_receives, most_receives; // On each rail.

static int first_count_on(const struct vb_ib_rail *rail)
{
    const struct ibv_device_attr *device = &rail->port.device;
    return (int)vb_min(first_receives, vb_min(device->max_srq_wr, device->max_cqe));
}

int vb_ib_receives_window(const struct vb_ib_rail *rail)
{
    return rail->port.device.max_srq ? (int)vb_min(SHARED_WINDOW, first_count_on(rail) / 2)
                                     : VB_IB_OWN_WINDOW;
}

int vb_ib_receives_post(const struct vb_ib_receives *receives,
                        const struct vb_ib_connection *connection, const uint64_t *ids, int count)
{
    struct ibv_recv_wr requests[VB_IB_RECEIVE_BATCH], *refused;
    struct ibv_sge data[VB_IB_RECEIVE_BATCH];
    for (int at = 0; at < count; at++) {
        const struct ibv_mr *block = receives->shared ? receives->blocks[ids[at] & VB_IB_BLOCK_MASK]
                                                      : connection->receive_buffers;
        data[at] = (struct ibv_sge){ids[at] & ~VB_IB_BLOCK_MASK, VB_IB_MESSAGE_MAX, block->lkey};
        requests[at] =
            (struct ibv_recv_wr){ids[at], at + 1 < count ? &requests[at + 1] : NULL, &data[at], 1};
    }
    return receives->shared ? ibv_post_srq_recv(receives->shared, requests, &refused)
                            : ibv_post_recv(connection->first.verbs, requests, &refused);
}

int vb_ib_receives_ask_for_low_event(struct vb_ib_receives *receives)
{
    struct ibv_srq_attr attributes = {.srq_limit = receives->buffer_count / 4};
    receives->is_low = false;
    return ibv_modify_srq(receives->shared, &attributes, IBV_SRQ_LIMIT);
}

static bool add_block(struct vb_ib_rail *rail, int count)
{
    struct vb_ib_receives *receives = &rail->receives;
    vb_assert(receives->block_count < VB_IB_RECEIVE_BLOCKS);
    struct ibv_mr *block =
        vb_ib_pin_new(rail, (size_t)count * VB_IB_MESSAGE_MAX, IBV_ACCESS_LOCAL_WRITE);
    if (!block)
        return false;
    uint64_t id = (uintptr_t)block->addr + receives->block_count;
    receives->blocks[receives->block_count++] = block;
    receives->buffer_count += count;
    vb_gauge_raise(&shared_buffers, count);
    int error = 0;
    for (; count > 0 && !error; count--, id += VB_IB_MESSAGE_MAX)
        error = vb_ib_receives_post(receives, NULL, &id, 1);
    return !error || vb_ib_refused(rail, "fill the shared receive queue", error);
}

void vb_ib_receives_grow(struct vb_ib_rail *rail)
{
    struct vb_ib_receives *receives = &rail->receives;
    int more = (int)vb_min(receives->buffer_count, receives->capacity - receives->buffer_count);
    if (more > 0)
        add_block(rail, more);
    receives->is_low = true;
    vb_ib_note_activity();
}

static bool open_shared(struct vb_ib_rail *rail)
{
    struct vb_ib_receives *receives = &rail->receives;
    const struct ibv_device_attr *device = &rail->port.device;
    int count = first_count_on(rail);
    int64_t most = vb_min(vb_min(count << (VB_IB_RECEIVE_BLOCKS - 1), most_receives),
                          vb_min(SHARED_CAPACITY, vb_min(device->max_srq_wr, device->max_cqe)));
    receives->capacity = (int)vb_max(count, most);
    if (!vb_ib_cq_open(&receives->arrivals, rail, receives->capacity))
        return false;
    struct ibv_srq_init_attr init = {.attr = {.max_wr = receives->capacity, .max_sge = 1}};
    receives->shared = VB_IB_MAKE(ibv_create_srq(rail->queue_domain, &init));
    if (!receives->shared)
        return vb_ib_refused(rail, "create a shared receive queue", errno);
    if (!add_block(rail, count))
        return false;
    int error = vb_ib_receives_ask_for_low_event(receives);
    return !error || vb_ib_refused(rail, "watch the shared receive queue", error);
}

static bool open_unshared(struct vb_ib_rail *rail)
{
    // More than fit in locked memory would never be used.
    int64_t most = vb_min(vb_min(OWN_COMPLETIONS, rail->port.device.max_cqe),
                          vb_ib_locked_memory_limit() / VB_IB_MESSAGE_MAX);
    rail->receives.capacity = (int)vb_max(most / VB_IB_OWN_BUFFERS, 1) * VB_IB_OWN_BUFFERS;
    return vb_ib_cq_open(&rail->receives.arrivals, rail, rail->receives.capacity);
}

static void close_receives(struct vb_ib_receives *receives)
{
    if (receives->shared)
        ibv_destroy_srq(receives->shared);
    vb_ib_cq_close(&receives->arrivals);
    for (int block = 0; block < receives->block_count; block++)
        vb_ib_pin_free(receives->blocks[block]);
    vb_gauge_lower(&shared_buffers, receives->buffer_count);
    vb_map_clear(&receives->connections_by_qp);
    *receives = (struct vb_ib_receives){0};
}

bool vb_ib_receives_attach(struct vb_ib_connection *connection)
{
    struct vb_ib_rail *rail = connection->first.rail;
    struct vb_ib_receives *receives = &rail->receives;
    vb_map_put(&receives->connections_by_qp, vb_key(connection->first.verbs->qp_num), connection);
    connection->owed_max = vb_ib_receives_window(rail) / 2;
    if (receives->shared)
        return true;
    int most = receives->capacity / VB_IB_OWN_BUFFERS;
    if (receives->connections_by_qp.count > (size_t)most)
        return vb_fail(false,
                       "%s has no shared receive queue, so a rank can have at most %d queue pairs. "
                       "Unset VERBATIM_IB_MAX_CONNECTIONS, or lower it.",
                       rail->port.name, most);
    vb_ib_pin_free(connection->receive_buffers); // An earlier try may have been on another rail.
    connection->receive_buffers =
        vb_ib_pin_new(rail, (size_t)VB_IB_OWN_BUFFERS * VB_IB_MESSAGE_MAX, IBV_ACCESS_LOCAL_WRITE);
    if (!connection->receive_buffers)
        return false;
    int error = 0;
    uint64_t id = (uintptr_t)connection->receive_buffers->addr;
    for (int left = VB_IB_OWN_BUFFERS; left > 0 && !error; left--, id += VB_IB_MESSAGE_MAX)
        error = vb_ib_receives_post(receives, connection, &id, 1);
    return !error || vb_ib_refused(rail, "post a receive", error);
}

bool vb_ib_buffers_provide(struct vb_ib_rail *rail)
{
    if (rail->bounce_buffers)
        return true;
    if (rail->port.device.max_srq ? open_shared(rail) : open_unshared(rail))
        rail->bounce_buffers = vb_ib_pin(
            rail, bounce_buffers, bounce_count * sizeof *bounce_buffers, IBV_ACCESS_LOCAL_WRITE);
    if (rail->bounce_buffers)
        vb_ib_note_activity(); // A sleeper has not armed the new queue.
    else
        close_receives(&rail->receives);
    return rail->bounce_buffers;
}

// The rails that connections may start on: those that reach where no earlier one does.
static int count_networks(void)
{
    int count = 1;
    for (int index = 1; index < vb_ib.rail_count; index++) {
        int earlier = 0;
        while (earlier < index &&
               !vb_ib_rails_meet(&vb_ib.addresses[earlier], &vb_ib.addresses[index]))
            earlier++;
        count += earlier == index;
    }
    return count;
}

bool vb_ib_buffers_open(void)
{
    for (struct vb_ib_rail *rail = vb_ib.rails; rail < vb_ib.rails + vb_ib.rail_count; rail++) {
        rail->flush_words = vb_ib_pin_new(rail, 2 * sizeof(uint64_t),
                                          IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
        if (!rail->flush_words)
            return false;
    }
    int64_t bytes = vb_ib_locked_memory_limit() / 2 / count_networks();
    int affordable = (int)vb_min(bytes / (int64_t)sizeof *bounce_buffers, INT32_MAX);
    int count = (int)vb_max(FEWEST_BUFFERS, vb_min(buffers_wanted, affordable));
    bounce_count = count / 3;
    first_receives = count - bounce_count;
    // Growth takes no room that a tight limit leaves for connections.
    most_receives = affordable / 2 - bounce_count;
    bounce_buffers = vb_alloc_aligned(getpagesize(), bounce_count * sizeof *bounce_buffers);
    for (int index = bounce_count; index-- > 0;)
        vb_ib_bounce_give(&bounce_buffers[index]);
    return vb_ib_buffers_provide(vb_ib_first_rail);
}

void vb_ib_buffers_close(void)
{
    for (struct vb_ib_rail *rail = vb_ib.rails; rail < vb_ib.rails + vb_ib.rail_count; rail++) {
        vb_ib_unpin(rail->bounce_buffers);
        close_receives(&rail->receives);
        vb_ib_pin_free(rail->flush_words);
    }
    free(bounce_buffers);
    bounce_buffers = NULL;
}
