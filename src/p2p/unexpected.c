// Past the budget, each sender of a further unexpected message is throttled: it keeps its data, and
// its sends wait for their receives. It hears of that before it can send more than a ring, or its
// credits, twice over.
#include "p2p/unexpected.h"
#include "p2p/offers.h"
#include "util/copy.h"
#include "util/event.h"
#include "util/map.h"
#include "util/memory.h"
#include "util/setting.h"

#define HEADER_SIZE offsetof(struct vb_unexpected, envelope)

// Envelopes and short messages come from a pool.
#define POOLED_PACKET 56

static int64_t budget = 32 * VB_MIB;
VB_SETTING(budget, "P2P_UNEXPECTED_BUDGET", VB_SIZE, .live = true,
           .help = "Memory for unexpected messages in a rank, envelopes included. Past it, senders "
                   "hold their data, and their sends wait for their receives.");

VB_ENDPOINT_GAUGE(unexpected_length, "p2p_unexpected_queue", "Messages that wait for a receive.");
VB_ENDPOINT_GAUGE(unexpected_bytes, "p2p_unexpected_bytes",
                  "Data kept for messages that wait for a receive.");
VB_ENDPOINT_COUNTER(arrivals, "p2p_unexpected_messages", VB_EVENTS,
                    "Messages that came before their receive was posted.");
VB_EVENT(arrived, "p2p_unexpected", "A message came before its receive was posted.", "peer", "tag",
         "bytes");

// An endpoint tells the others what it has spent in steps, so that they rarely share a line.
#define REPORTING_STEP (64 * VB_KIB)
static _Atomic int64_t reported_spending;

// Gives the rank's total, as far as this endpoint knows.
static inline int64_t spend(struct vb_endpoint *endpoint, int64_t bytes)
{
    int64_t own = endpoint->unreported_spending += bytes;
    if (vb_likely((uint64_t)(own + REPORTING_STEP) < 2 * REPORTING_STEP))
        return own + atomic_load_explicit(&reported_spending, memory_order_relaxed);
    endpoint->unreported_spending = 0;
    return atomic_fetch_add(&reported_spending, own) + own;
}

static _Atomic int throttled_peers;

// Each packet reverses the last, so it does not matter if a later one overtakes.
static void toggle_throttle(struct vb_peer *peer)
{
    peer->throttled = !peer->throttled;
    throttled_peers += peer->throttled ? 1 : -1;
    vb_packet_send_first(peer, VB_PACKET_THROTTLE, NULL, 0);
}

static void obey_throttle(struct vb_peer *from, VB_UNUSED uint8_t kind, VB_UNUSED const void *bytes,
                          VB_UNUSED size_t size)
{
    from->blocked ^= VB_BLOCKED_BY_THROTTLE;
}

static void lift_throttles(const struct vb_endpoint *endpoint)
{
    VB_EACH_PEER_ON (peer, endpoint->index)
        if (peer->throttled)
            toggle_throttle(peer);
}

static struct vb_exclusive_call lifting;
static _Atomic bool is_lifting;

static void lift_all_throttles(VB_UNUSED struct vb_exclusive_call *call)
{
    is_lifting = false;
    VB_EACH_ENDPOINT (endpoint)
        lift_throttles(endpoint);
}

// An endpoint whose senders are held back may have no message left to free.
VB_COLD static void review_throttles(struct vb_endpoint *endpoint)
{
    if (spend(endpoint, 0) > budget - budget / 4)
        return;
    lift_throttles(endpoint);
    if (throttled_peers && !atomic_exchange(&is_lifting, true))
        vb_run_exclusively(&lifting, lift_all_throttles);
}

static int64_t data_in(const struct vb_unexpected *message)
{
    return message->kind == VB_PACKET_RTS ? 0 : vb_unexpected_bytes(message);
}

static int64_t footprint(size_t packet_size)
{
    return (int64_t)HEADER_SIZE + vb_max((int64_t)packet_size, POOLED_PACKET);
}

// Without a reference: a communicator that goes discards its messages.
static inline void assign(struct vb_unexpected *message, struct vb_comm *comm)
{
    if (comm && vb_unlikely(comm->endpoint != message->from->endpoint))
        comm = comm->siblings ? comm->siblings[message->from->endpoint_index] : NULL;
    message->comm = comm;
    if (comm)
        vb_gauge_raise(&comm->unexpected, 1);
}

struct vb_unexpected *vb_unexpected_new(struct vb_peer *from, uint8_t kind, const void *packet,
                                        size_t filled, size_t size)
{
    char *memory = size <= POOLED_PACKET
                       ? vb_pool_get(&from->endpoint->pools.unexpected, HEADER_SIZE + POOLED_PACKET)
                       : vb_alloc(HEADER_SIZE + size);
    vb_memcpy(memory + HEADER_SIZE, packet, filled);
    struct vb_unexpected *message = (struct vb_unexpected *)memory;
    message->from = from;
    message->kind = kind;
    message->size = size;
    message->marks = 0;
    vb_gauge_raise(&from->endpoint->unexpected_bytes, data_in(message));
    if (vb_unlikely(spend(from->endpoint, footprint(size)) > budget) && !from->throttled)
        toggle_throttle(from);
    return message;
}

void vb_unexpected_keep(struct vb_unexpected *message)
{
    struct vb_peer *from = message->from;
    vb_offers_count_arrival(from, &message->envelope);
    uint64_t context = message->envelope.context;
    struct vb_comm *comm = vb_comm_find(context);
    bool is_dead = comm ? comm->revoked && context != comm->context + VB_CHANNEL_RECOVERY
                        : vb_context_is_retired(context);
    if (vb_unlikely(is_dead) && message->kind == VB_PACKET_EAGER) {
        vb_unexpected_free(message);
        return;
    }
    vb_unexpected_add(from->endpoint, message);
    assign(message, comm);
    vb_gauge_raise(&from->endpoint->unexpected_length, 1);
    arrivals[from->endpoint_index].value++;
    vb_event_raise(arrived, from->id, message->envelope.tag, vb_unexpected_bytes(message));
}

static struct vb_key rts_key(const struct vb_unexpected *message)
{
    const struct vb_rts *rts = vb_unexpected_packet(message);
    return (struct vb_key){rts->send, (uintptr_t)message->from};
}

struct vb_unexpected *vb_unexpected_find_rts(const struct vb_peer *from, uint64_t send)
{
    struct vb_endpoint *endpoint = from->endpoint;
    for (struct vb_list *link = endpoint->unexpected.previous; link != &endpoint->unexpected;
         link = link->previous) {
        struct vb_unexpected *message = VB_CONTAINER(link, struct vb_unexpected, in_order);
        if (message->marks & VB_UNEXPECTED_LISTED)
            break;
        message->marks |= VB_UNEXPECTED_LISTED;
        if (message->kind != VB_PACKET_EAGER)
            vb_map_put(&endpoint->unexpected_rts, rts_key(message), message);
    }
    return vb_map_get(&endpoint->unexpected_rts, (struct vb_key){send, (uintptr_t)from});
}

void (*vb_noted_message_dequeued)(const struct vb_unexpected *message);

VB_NOINLINE static void unmark(const struct vb_unexpected *message)
{
    if ((message->marks & VB_UNEXPECTED_LISTED) && message->kind != VB_PACKET_EAGER)
        vb_map_remove(&message->from->endpoint->unexpected_rts, rts_key(message));
    if (message->marks & VB_UNEXPECTED_NOTED)
        vb_noted_message_dequeued(message);
}

void vb_unexpected_dequeue(struct vb_unexpected *message)
{
    struct vb_endpoint *endpoint = message->from->endpoint;
    vb_unexpected_remove(endpoint, message);
    if (vb_unlikely(message->marks))
        unmark(message);
    vb_gauge_lower(&endpoint->unexpected_length, 1);
    if (message->comm)
        vb_gauge_lower(&message->comm->unexpected, 1);
}

void vb_unexpected_free(struct vb_unexpected *message)
{
    struct vb_endpoint *endpoint = message->from->endpoint;
    vb_gauge_lower(&endpoint->unexpected_bytes, data_in(message));
    spend(endpoint, -footprint(message->size));
    if (message->size <= POOLED_PACKET)
        vb_pool_put(&endpoint->pools.unexpected, message);
    else
        free(message);
    if (vb_unlikely(throttled_peers))
        review_throttles(endpoint);
}

void vb_unexpected_drop(struct vb_endpoint *endpoint, uint64_t context)
{
    VB_LIST_EACH (link, &endpoint->unexpected) {
        struct vb_unexpected *message = VB_CONTAINER(link, struct vb_unexpected, in_order);
        if (message->envelope.context == context && message->kind == VB_PACKET_EAGER) {
            vb_unexpected_dequeue(message);
            vb_unexpected_free(message);
        }
    }
}

void vb_unexpected_count_early(void)
{
    VB_EACH_ENDPOINT (endpoint)
        VB_LIST_EACH (link, &endpoint->unexpected) {
            struct vb_unexpected *message = VB_CONTAINER(link, struct vb_unexpected, in_order);
            if (!message->comm)
                assign(message, vb_comm_find(message->envelope.context));
        }
}

void vb_unexpected_listen(void)
{
    vb_packet_listen(VB_PACKET_THROTTLE, obey_throttle, 0);
}
