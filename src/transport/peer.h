// The processes that this one talks to, and what each can do. A silent one costs nothing.
//
// A process has a peer on each endpoint that talks to it, and packets go between the same endpoint
// at both ends. The main endpoint's stands for the process, and the others are its siblings.
#pragma once

#include "boot/transport_table.h"
#include "transport/choice.h"
#include "util/diagnostic.h"
#include "util/rank_table.h"

// Bits of peer->blocked.
enum vb_block_reason {
    VB_BLOCKED_BY_BACKLOG = 1,
    VB_BLOCKED_BY_FAILURE = 2,
    VB_BLOCKED_BY_THROTTLE = 4, // The peer is over its budget for messages. Packets may still go.
    VB_BLOCKED_BY_NOTES = 8, // Its messages have notes (p2p/notes.h), so none may skip its handler.
};

#define VB_CONNECTION_FIELD(name, words) struct vb_##name##_connection *name;
#define VB_OR_CONNECTION(name, words) || peer->name

struct vb_peer {
    // Each transport's own state for this peer, as `shm` and so on. One that does not carry its
    // packets may have some too, for shared memory or RDMA.
    VB_TRANSPORT_TABLE(VB_CONNECTION_FIELD)
    struct vb_transport *transport; // Carries its packets.
    struct vb_transport *called_by; // See vb_peer_note_call(); or NULL.
    struct vb_endpoint *endpoint;   // Takes them in, and keeps those that wait to leave.
    struct vb_peer *next;           // Among that endpoint's.
    struct vb_peer *main;           // Itself, unless it is a sibling.
    struct vb_peer *next_sibling;   // From `main` on, under the process's lock.

    int id; // In boot/directory.h.
    uint8_t endpoint_index;
    uint8_t blocked;          // Why src/p2p cannot send straight away; 0 if it can.
    bool takes_short_packets; // Its transport has `send_short`, and has reserved for it before.
    bool has_finalized;       // It has told its transport so, and may end without having failed.
    char *failure;       // Why it counts as failed, or NULL. A sibling may learn it a round later.
    size_t payload_left; // What the handler that runs now may take by `read_payload`.

    // The rest belongs to src/p2p.
    struct vb_list backlog;           // What waits for room in the transport.
    struct vb_list backlog_link;      // Among the peers that have a backlog.
    struct vb_reassembly *reassembly; // p2p/fragments.h; made on first use.
    struct vb_offers *offers;         // p2p/offers.h; likewise.
    uint64_t lead_send;               // p2p/stream.h: while a leading RTS is matched; else 0.
    uint64_t lead_receive;            // The one that takes its latest lead, or 0.
    struct vb_sent sent[VB_PROTOCOLS];
    _Atomic uint16_t sleepers; // Threads that sleep until it acts.
    bool is_closed;            // It has failed, and so has all that waited for it.
    bool throttled;            // We have told it that we are over our budget.
};

VB_EXTERN struct vb_peers {
    _Atomic int failures;              // How many processes have failed.
    _Atomic vb_endpoint_set endpoints; // Those in use, but for the main one.
    struct vb_peer_table {
        struct vb_rank_table by_id;
        struct vb_peer *first;
    } on[VB_ENDPOINTS];
} vb_peers;

// The body may make more peers, which it does not visit.
#define VB_EACH_PEER_ON(each, index)                                                               \
    for (struct vb_peer * (each) = vb_peers.on[index].first; each; (each) = (each)->next)
#define VB_EACH_PEER(each) VB_EACH_PEER_ON (each, 0)

// A main peer, and then its siblings.
#define VB_EACH_SIBLING(each, main)                                                                \
    for (struct vb_peer * (each) = (main); each; (each) = (each)->next_sibling)

static inline vb_endpoint_set vb_endpoints_in_use(void)
{
    return atomic_load_explicit(&vb_peers.endpoints, memory_order_relaxed) | VB_PROCESS_LOCK;
}

static inline void vb_endpoint_use(int index)
{
    if (!(vb_endpoints_in_use() & vb_endpoint_bit(index)))
        vb_peers.endpoints |= vb_endpoint_bit(index);
}

VB_COLD struct vb_peer *vb_peer_make(int index, int id);

// With that endpoint's lock. The pointer is good until exit.
static inline struct vb_peer *vb_peer_on(int index, int id)
{
    struct vb_peer *peer = vb_rank_table_get(&vb_peers.on[index].by_id, id);
    return vb_likely(peer) ? peer : vb_peer_make(index, id);
}

// These two give main peers, and take the process's lock. NULL if nothing has passed between us
// yet.
static inline struct vb_peer *vb_peer_if_known(int id)
{
    vb_lock_process();
    return vb_rank_table_get(&vb_peers.on[0].by_id, id);
}

static inline struct vb_peer *vb_peer_get(int id)
{
    vb_lock_process();
    return vb_peer_on(0, id);
}

// Until its address is known, a peer on another host is taken to have our transport, which can send
// nothing by then. This chooses again, and needs all locks.
void vb_peer_choose_transport(struct vb_peer *main);

// The peer has called by that transport, so it lacks any earlier one. False while the choice waits
// for all locks: no packet of it may be delivered until then.
bool vb_peer_note_call(struct vb_peer *main, struct vb_transport *transport);

static inline bool vb_peer_is_self(const struct vb_peer *peer)
{
    return peer->transport == &vb_self_transport;
}

// Whether it is another process whose packets cross this host's memory.
static inline bool vb_peer_shares_memory(const struct vb_peer *peer)
{
    return peer->transport->is_local && !vb_peer_is_self(peer);
}

// Whether RDMA is the way to move bulk data to it.
static inline bool vb_peer_has_rdma(const struct vb_peer *peer)
{
    return peer->transport->has_rdma;
}

static inline bool vb_peer_has_connection(const struct vb_peer *peer)
{
    return false VB_TRANSPORT_TABLE(VB_OR_CONNECTION);
}

// By all endpoints and protocols. `main` may be NULL.
static inline struct vb_sent vb_peer_sent(const struct vb_peer *main)
{
    struct vb_sent sum = {0};
    for (const struct vb_peer *peer = main; peer; peer = peer->next_sibling) {
        sum.messages += peer->sent[VB_EAGER].messages + peer->sent[VB_RENDEZVOUS].messages;
        sum.bytes += peer->sent[VB_EAGER].bytes + peer->sent[VB_RENDEZVOUS].bytes;
    }
    return sum;
}

// On any endpoint whose lock is held. It needs the process's.
static inline bool vb_peer_is_connected(struct vb_peer *main)
{
    VB_EACH_SIBLING (peer, main)
        if (vb_holds(vb_endpoint_bit(peer->endpoint_index)) && vb_peer_has_connection(peer))
            return true;
    return false;
}

// The rest take the process's lock.

// Whether its transport is open, or could be opened. If not, the peer fails with the reason.
bool vb_peer_open_transport(struct vb_peer *peer);

// Never waits. NULL if the peer has failed for want of it, if it is on its way, or if it
// calls for another transport: the open ones then hear of it by `address_arrived`.
const struct vb_peer_address *vb_peer_address(struct vb_peer *peer);

// Finds out, perhaps in the background, whether it still lives.
void vb_peer_probe(struct vb_peer *peer);

// Marks the peer as failed, with the cause and the remedy; the first cause stays. The next round
// of progress fails whatever waits for it.
VB_COLD void vb_peer_fail(struct vb_peer *peer, const char *format, ...) VB_PRINTF(2, 3);

// If the main peer has failed, tells those siblings whose locks this thread holds.
void vb_peer_fail_siblings(struct vb_peer *main);

// Fails it for a packet that breaks the protocol, such as by an id that names nothing.
VB_COLD void vb_peer_reject(struct vb_peer *peer, const char *what_it_sent);

// "rank 3 on node07", for messages: use as `vb_peer_text(peer).text` within one expression.
struct vb_peer_text {
    char text[128];
} vb_peer_text(const struct vb_peer *peer);
