#include "shm/shm.h"
#include "boot/boot.h"
#include "shm/cma.h"
#include "shm/large.h"
#include "shm/polling.h"
#include "transport/counters.h"
#include "transport/multiplex.h"
#include "util/counter.h"
#include "util/memcheck.h"
#include "util/setting.h"

#define RING_MIN (16 * VB_KIB)
#define RING_MAX (256 * VB_KIB)
#define RING_FOR_THREADS (64 * VB_KIB) // The least that keeps the default eager limit.

_Static_assert(RING_MAX < 512 * VB_KIB, "an address has nine bits for it");

// So that one busy peer does not starve the others, or the caller.
#define PACKETS_PER_POLL 32
#define SHORT_POLLS_IN_A_ROW 16

#define BURST_LOOKAHEAD (4L * VB_CACHE_LINE)

static int64_t ring_budget = 4 * VB_MIB;
VB_SETTING(ring_budget, "SHM_RING_BUDGET", VB_SIZE,
           .help = "Memory for a rank's rings if it sends to every rank on its host. Each ring "
                   "gets an equal share, from 16 to 256 KiB. The rings of further endpoints come "
                   "out of it too.");

static int64_t eager_limit = 16 * VB_KIB;
VB_SETTING(eager_limit, "P2P_SHM_EAGER_LIMIT", VB_SIZE, .min = 64, .max = 32 * VB_KIB,
           .help = "The largest message that crosses shared memory without waiting for its "
                   "receive. At most a quarter of a ring is used.");

static uint64_t rings_made, wakes_sent;
VB_COUNTER(rings_made, "shm_connections", VB_EVENTS,
           "Rings that this rank has made: one for each peer and endpoint that it sends to.");
VB_ENDPOINT_COUNTER(room_stalls, "shm_ring_stalls", VB_EVENTS,
                    "Times that a packet found its ring full.");
VB_COUNTER(wakes_sent, "shm_wakes", VB_EVENTS, "Times that this rank woke a peer on its host.");

static size_t ring_capacity;
static int64_t rings_for_siblings; // What is left of the budget.
static vb_packet_handler *receiver;

static void attach_ring(struct vb_peer *from, int fd, size_t capacity)
{
    struct vb_segment segment;
    if (capacity < RING_MIN || capacity > RING_MAX || capacity & (capacity - 1)) {
        vb_peer_reject(from, "a ring of an impossible size");
        return;
    }
    if (!vb_segment_map(&segment, fd, vb_ring_footprint(capacity))) {
        vb_datagram_refuse(from);
        return;
    }
    struct vb_shm_connection *connection = vb_shm_connection(from);
    connection->in = (struct vb_ring_reader){.at = vb_ring_start(segment.base, capacity)};
    vb_spool_confirm(connection);
    vb_polling_add(connection);
}

static void receive_datagram(struct vb_peer *from, const struct vb_datagram *datagram, int fd)
{
    if (datagram->kind == VB_DATAGRAM_RING && !from->is_closed)
        attach_ring(from, fd, datagram->size);
    else if (datagram->kind == VB_DATAGRAM_SPOOL && !from->is_closed)
        vb_spool_attach(vb_shm_connection(from), fd, datagram->size);
    else if (datagram->kind == VB_DATAGRAM_DOORBELL && from->shm)
        vb_doorbell_attach(from->shm, fd, datagram->token);
    else if (datagram->kind == VB_DATAGRAM_WAKE && from->shm)
        vb_polling_resume(from->shm);
    else if (datagram->kind == VB_DATAGRAM_SEGMENT)
        vb_segment_receive(from, datagram->token, fd, datagram->size);
}

static int64_t neighbours(void)
{
    return vb_max(vb_boot.local_size - 1, 1);
}

int vb_shm_endpoints(void)
{
    return (int)vb_max(vb_min(ring_budget / (int64_t)ring_capacity / neighbours(), VB_ENDPOINTS),
                       1);
}

static bool serves_sibling(VB_UNUSED const struct vb_peer *peer)
{
    if (rings_for_siblings <= 0)
        return false;
    rings_for_siblings--;
    return true;
}

static void commit(struct vb_peer *peer, vb_wire_kind kind, size_t size, bool urgent)
{
    struct vb_shm_connection *connection = peer->shm;
    uint64_t span = vb_ring_span(size);
    if (connection->spooling.claimed) {
        vb_large_refer(connection, size);
        size = VB_FRAME_SPOOLED;
        span = VB_CACHE_LINE;
    }
    vb_ring_publish(&connection->out, connection->out.at, kind, size, span);
    vb_shm_alert_reader(connection, connection->out.at.ring, urgent);
}

// Unset bytes must not stay so: vb_ring_publish() looks at old ones, and the peer reuses slots.
static void commit_under_memcheck(struct vb_peer *peer, vb_wire_kind kind, size_t size, bool urgent)
{
    const struct vb_spool_slot *slot = peer->shm->spooling.claimed;
    if (slot)
        vb_memcheck_define(slot, sizeof *slot);
    else
        vb_memcheck_define(vb_ring_room(&peer->shm->out), size);
    commit(peer, kind, size, urgent);
}

static bool open_shm(vb_packet_handler *receive)
{
    receiver = receive;
    ring_capacity = RING_MAX;
    while (ring_capacity > RING_MIN && (int64_t)ring_capacity * vb_boot.local_size > ring_budget)
        ring_capacity /= 2;
    while (vb_transports.expects_threads && ring_capacity > RING_FOR_THREADS &&
           vb_shm_endpoints() < VB_ENDPOINTS)
        ring_capacity /= 2;
    rings_for_siblings = ring_budget / (int64_t)ring_capacity - neighbours();
    for (int index = 0; index < VB_ENDPOINTS; index++)
        vb_polling_open(&vb_pollings[index]);
    vb_cma_permit();
    if (vb_under_memcheck)
        vb_shm_transport.commit = commit_under_memcheck;
    return vb_datagram_open(receive_datagram, ring_capacity);
}

size_t vb_shm_own_packet_max(void)
{
    return vb_ring_packet_max(ring_capacity);
}

static size_t packet_max(struct vb_peer *peer)
{
    if (!peer)
        return vb_shm_own_packet_max();
    if (peer->shm && peer->shm->packet_max)
        return peer->shm->packet_max;
    // Until the address is here, the least that any ring takes.
    const struct vb_shm_address *address = vb_shm_address_of(peer);
    int64_t theirs = address ? vb_max(address->ring_kib * VB_KIB, RING_MIN) : RING_MIN;
    size_t most = vb_ring_packet_max(vb_min((int64_t)ring_capacity, theirs));
    if (address && peer->shm)
        peer->shm->packet_max = most;
    return most;
}

// It can be written at once: the reader finds the packets when it has the ring. Not before the
// address is here, though, or a send would complete that the reader has no way to get.
static bool make_ring(struct vb_shm_connection *connection)
{
    struct vb_segment segment;
    if (!vb_shm_address_of(connection->peer))
        return false;
    if (!vb_segment_create(&segment, vb_ring_footprint(ring_capacity))) {
        vb_datagram_refuse(connection->peer);
        return false;
    }
    connection->out = vb_ring_create(segment.base, ring_capacity);
    connection->out.at.ring->writer_secret = vb_own_address.secret;
    connection->out.at.ring->writer_secret_at = vb_own_address.secret_at;
    vb_datagram_send(connection->peer,
                     (struct vb_datagram){.kind = VB_DATAGRAM_RING, .size = ring_capacity},
                     segment.fd);
    vb_segment_seal(&segment);
    rings_made++;
    return true;
}

// A writer that has listened since it last looked for room, and has nothing more to hear from this
// peer, may look again by itself. Any other must poll first.
static bool finds_room_unpolled(struct vb_shm_connection *connection, size_t size)
{
    uint64_t listening = vb_polling_of(connection)->looks + connection->in.at.position;
    if (connection->polled_until == listening || !connection->in.at.ring ||
        vb_ring_peek(connection->in.at))
        return false;
    connection->polled_until = listening;
    vb_ring_look_for_room(&connection->out);
    return vb_ring_has_room(&connection->out, size);
}

// A writer learns of freed room only as long as it also listens.
static bool has_room(struct vb_shm_connection *connection, size_t size)
{
    if (vb_likely(vb_ring_has_room(&connection->out, size)))
        return true;
    if (connection->room == VB_HAS_ROOM) {
        if (finds_room_unpolled(connection, size))
            return true;
        connection->room = VB_MAY_LACK_ROOM;
        vb_shm_connections_add(&vb_polling_of(connection)->stalled, connection);
    }
    return false;
}

static void *reserve(struct vb_peer *peer, size_t size)
{
    struct vb_shm_connection *connection = vb_shm_connection(peer);
    vb_spool_unclaim(&connection->spooling);
    if ((vb_unlikely(!connection->out.at.ring) && !make_ring(connection)) ||
        !has_room(connection, size))
        return NULL;
    void *slot = size >= VB_SHM_LARGE ? vb_large_reserve(connection, size) : NULL;
    return slot ? slot : vb_ring_room(&connection->out);
}

void vb_shm_wake_peer(struct vb_peer *peer)
{
    vb_datagram_send(peer, (struct vb_datagram){.kind = VB_DATAGRAM_WAKE}, -1);
    wakes_sent++;
}

void vb_shm_wake_reader(struct vb_shm_connection *connection, uint32_t reasons)
{
    uint32_t wanted = atomic_fetch_and(&connection->out.at.ring->reader_wake, ~reasons) & reasons;
    if ((wanted & VB_RING_WANTS_DOORBELL) && vb_doorbell_ring(connection))
        wanted &= ~VB_RING_WANTS_DOORBELL;
    if (wanted)
        vb_shm_wake_peer(connection->peer);
}

void vb_shm_wake_writer(struct vb_shm_connection *connection)
{
    if (atomic_exchange(&connection->in.at.ring->writer_wake, VB_WAKE_NEVER) != VB_WAKE_NEVER)
        vb_shm_wake_peer(connection->peer);
}

// A full ring is urgent: its reader may be computing.
static bool find_room(struct vb_shm_connection *connection)
{
    uint64_t limit = connection->out.limit;
    vb_ring_look_for_room(&connection->out);
    if (connection->out.limit != limit || connection->peer->failure) {
        room_stalls[connection->peer->endpoint_index].value += connection->room == VB_STALLED;
        return true;
    }
    connection->room = VB_STALLED;
    if (atomic_load(&connection->out.at.ring->reader_wake))
        vb_shm_wake_reader(connection, VB_SHM_ANY_REASON);
    return false;
}

static bool poll_stalled(struct vb_shm_connections *stalled)
{
    int before = stalled->count;
    for (int index = before - 1; index >= 0; index--) {
        struct vb_shm_connection *connection = stalled->all[index];
        if (find_room(connection)) {
            connection->room = VB_HAS_ROOM;
            vb_shm_connections_remove_at(stalled, index);
        }
    }
    return stalled->count < before;
}

// A peer that trades slots with us may have sent its next message already, while it waits for ours.
// That one would be unexpected and cost a further copy. So a poll ends after a slot, unless it has
// a piece, more of its kind follows, and we have none to send.
static bool polls_on(const struct vb_shm_connection *connection,
                     const struct vb_large_packet *packet, uint16_t kind)
{
    if (!packet->slot)
        return true;
    if (!packet->is_piece || (connection->peer->blocked & VB_BLOCKED_BY_BACKLOG))
        return false;
    const struct vb_frame *next = vb_ring_peek(connection->in.at);
    return next && next->kind == kind;
}

enum delivery { POLL_ON, END_POLL, REJECTED };

static VB_NOINLINE enum delivery deliver_large(struct vb_shm_connection *connection, uint16_t kind)
{
    struct vb_large_packet packet = vb_large_open(connection);
    if (!packet.bytes) {
        vb_peer_reject(connection->peer, "a packet too large for its ring, or in no slot");
        return REJECTED;
    }
    vb_transport_deliver(receiver, connection->peer, kind, packet.bytes, packet.size);
    vb_shm_consume(connection, vb_large_close(connection, &packet));
    return polls_on(connection, &packet, kind) ? POLL_ON : END_POLL;
}

// The rest of a packet crosses while it is matched. In a burst, so does a later one.
static inline void prefetch_after(const struct vb_frame *frame, bool is_in_burst)
{
    for (size_t at = VB_CACHE_LINE; at < VB_FRAME_SIZE + (size_t)frame->size; at += VB_CACHE_LINE)
        __builtin_prefetch((const char *)frame + at);
    if (is_in_burst)
        __builtin_prefetch((const char *)frame + BURST_LOOKAHEAD);
}

// Gives how many packets it has delivered.
static VB_ALWAYS_INLINE int deliver(struct vb_shm_connection *connection, int most)
{
    int count = 0;
    for (const struct vb_frame *frame; count < most && (frame = vb_ring_peek(connection->in.at));
         count++) {
        size_t size = frame->size;
        if (vb_likely(size < VB_SHM_LARGE)) {
            prefetch_after(frame, count > 1);
            vb_transport_deliver(receiver, connection->peer, frame->kind, frame + 1, size);
            vb_shm_consume(connection, size);
            continue;
        }
        enum delivery outcome = deliver_large(connection, frame->kind);
        if (outcome == REJECTED)
            break;
        if (outcome == END_POLL)
            most = count + 1;
    }
    // An urgent packet may lie deeper, its wake-up used already.
    if (vb_unlikely(count == most) && vb_watch_is_idle && vb_ring_peek(connection->in.at))
        vb_watch_note_work();
    return count;
}

// After we have sent, the first packet is likely to be the awaited answer, and a look at the next
// line would take it from its writer. Now and then a whole poll keeps a backlog from growing.
static inline int packets_for(struct vb_shm_connection *connection)
{
    bool has_sent = connection->out.at.position != connection->sent_until;
    return has_sent && ++connection->short_polls % SHORT_POLLS_IN_A_ROW ? 1 : PACKETS_PER_POLL;
}

static VB_ALWAYS_INLINE bool poll_with(struct vb_polling *polling)
{
    bool happened = vb_unlikely(polling->stalled.count) && poll_stalled(&polling->stalled);
    vb_polling_update(polling);
    for (int index = 0; index < polling->polled.count; index++) {
        struct vb_shm_connection *connection = polling->polled.all[index];
        if (!vb_ring_peek(connection->in.at))
            continue;
        happened |= deliver(connection, packets_for(connection)) > 0;
        connection->sent_until = connection->out.at.position;
    }
    return happened;
}

static bool poll_rings(void)
{
    return poll_with(&vb_pollings[0]);
}

static bool poll_endpoint(int index)
{
    return poll_with(&vb_pollings[index]);
}

static void unmap_ring(struct vb_ring_place at)
{
    size_t size = at.ring ? vb_ring_footprint(at.mask + VB_CACHE_LINE) : 0;
    vb_segment_destroy(&(struct vb_segment){at.ring, size, -1});
}

static void disconnect(struct vb_peer *peer)
{
    struct vb_shm_connection *connection = peer->shm;
    rings_for_siblings += peer != peer->main && peer->transport == &vb_shm_transport;
    if (!connection)
        return;
    int left = connection->in.at.ring ? (int)(connection->in.at.mask / VB_CACHE_LINE + 1) : 0;
    for (int count = 1; left > 0 && count > 0; left -= count)
        count = deliver(connection, left);
    vb_polling_remove(connection);
    vb_shm_connections_remove(&vb_polling_of(connection)->stalled, connection);
    unmap_ring(connection->in.at);
    unmap_ring(connection->out.at);
    vb_spool_unclaim(&connection->spooling);
    vb_segment_destroy(&connection->spooling.theirs);
    vb_segment_destroy(&connection->doorbell);
    free(connection);
    peer->shm = NULL;
}

static void arm_endpoint(int index, enum vb_wake wake)
{
    struct vb_polling *polling = &vb_pollings[index];
    for (int at = 0; wake == VB_WAKE_ALWAYS && at < polling->stalled.count; at++)
        atomic_store(&polling->stalled.all[at]->out.at.ring->writer_wake, wake);
    vb_polling_arm(polling, wake); // Its fence serves these too.
}

static void arm(enum vb_wake wake)
{
    arm_endpoint(0, wake);
}

struct vb_transport vb_shm_transport = {.name = "shm",
                                        .is_local = true,
                                        .eager_setting = &eager_limit,
                                        .open = open_shm,
                                        .packet_max = packet_max,
                                        .reserve = reserve,
                                        .commit = commit,
                                        .poll = poll_rings,
                                        .arm = arm,
                                        .address_arrived = vb_datagram_address_arrived,
                                        .probe = vb_shm_probe,
                                        .disconnect = disconnect,
                                        .is_drained = vb_datagram_is_drained,
                                        .serves_sibling = serves_sibling,
                                        .poll_endpoint = poll_endpoint,
                                        .arm_endpoint = arm_endpoint};
VB_TRANSPORT_COUNTERS(shm, "over shared memory");
