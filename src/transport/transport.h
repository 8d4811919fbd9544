// What a transport is: reliable, ordered packets to each peer that it reaches, connected on first
// use. It knows nothing of MPI, never waits, and tells what goes wrong to vb_peer_fail(). Calls
// hold the process's lock, or only their endpoint's where the transport serves that itself. Code
// outside it asks what a peer can do (transport/peer.h), not which one it has.
#pragma once

#include "util/counter.h"
#include "util/sleep.h"
#include <sys/uio.h>

struct vb_peer;
struct vb_peer_address;

// How a transport hands up a packet. `bytes` is aligned to 8 and good only during the call. The
// handler may send, but neither polls nor waits.
typedef void vb_packet_handler(struct vb_peer *from, uint8_t kind, const void *bytes, size_t size);

// A packet's kind as a transport carries it. The high byte is 0, or the endpoint of a packet that
// shares the main endpoint's connection: see transport/multiplex.h.
typedef uint16_t vb_wire_kind;

#define VB_PACKET_SMALL 2048 // Every transport takes a packet this large.
#define VB_PACKET_SHORT 56   // The room at `short_packet`.

#define VB_PAYLOAD_MIN (16 * VB_KIB) // Up to this size, data is better copied into its packet.
#define VB_PAYLOAD_RUNS_MAX 512

#define VB_EAGER_MAX (256 * VB_KIB) // No eager limit is higher.

// The way out of MPI. Each phase is polled until `is_drained`; any may be followed by the first.
enum vb_phase {
    VB_PHASE_RUNNING,
    VB_PHASE_CLOSING,   // Peers may end first.
    VB_PHASE_FINALIZED, // Peers are to learn that this process may end, with or without `close`.
    VB_PHASE_IDLE,      // They have. Give back caches and threads.
};

// Of a transport's device on this host. One that is present may still fail to open.
enum vb_presence { VB_PRESENT, VB_ABSENT, VB_UNSUPPORTED };

enum vb_port_answer { VB_PORT_PENDING, VB_PORT_REACHED, VB_PORT_CLOSED };
// The third is the part of the second that is copied into packets.
enum vb_protocol { VB_EAGER, VB_RENDEZVOUS, VB_PACKED, VB_PROTOCOLS };

struct vb_sent {
    uint64_t messages, bytes;
};

// The ports by which a peer is reached.
struct vb_link {
    char name[128];
    double gigabits; // The rate that they state together, or 0.
};

struct vb_transport {
    const char *name;
    bool is_local;     // It reaches only this host, and its peers can share memory with us.
    bool has_rdma;     // It defines transport/rdma.h and transport/region.h. At most one does.
    bool polls_kernel; // Each poll is a system call.
    const int64_t *eager_setting; // The largest message that should not wait for its receive.
    size_t bulk_packet; // The best size for the packets of a series; 0 if that is the largest.

    // Fills its part of vb_own_address. False with vb_failure().
    bool (*open)(vb_packet_handler *handler);
    // The largest packet, alike at both ends. While the peer's address is pending, one that any end
    // takes. With no peer, the largest that this end can send.
    size_t (*packet_max)(struct vb_peer *peer);
    // Room for a packet, aligned to 8, and good until the next call of the transport. NULL while
    // the peer has no address, connection or room, and once it has failed: try again after `poll`.
    void *(*reserve)(struct vb_peer *peer, size_t size);
    // Sends the first `size` bytes of that room. An urgent packet wakes a receiver that is armed
    // for any reason.
    void (*commit)(struct vb_peer *peer, vb_wire_kind kind, size_t size, bool urgent);
    // Delivers packets, through vb_transport_deliver(), and completions. True if anything happened.
    bool (*poll)(void);

    // The rest are optional.

    // While it is not open: fills its part of vb_own_address, so that peers can call. It opens
    // itself when one does. False with vb_failure().
    bool (*listen)(void);
    // Opens nothing. Unless it is present, vb_failure() says what the host has, with no full stop.
    enum vb_presence (*find_device)(void);
    // The peer has turned out to need another transport, before it was ever connected to.
    void (*forget)(struct vb_peer *peer);

    // Asks for one wake-up through util/watch.h. The caller polls once more before it sleeps.
    void (*arm)(enum vb_wake wake);
    // Whether it has work that goes on only by polling.
    bool (*is_busy)(void);
    // An address that vb_peer_address() did not have has come, or the peer has failed for want of
    // it.
    void (*address_arrived)(struct vb_peer *peer);
    // Finds out in the background whether the peer lives. Called once a second while it is awaited.
    void (*probe)(struct vb_peer *peer);
    // For a failed peer: delivers what has arrived from it, and nothing afterwards.
    void (*disconnect)(struct vb_peer *peer);

    void (*enter_phase)(enum vb_phase phase);
    // Whether all that was sent would arrive even if this process ended now.
    bool (*is_drained)(void);
    void (*close)(void);

    // Between these two, the transport may hand packets to its device several at a time. Its only
    // calls there are `packet_max`, `reserve` and `commit`, for that peer.
    void (*cork)(struct vb_peer *peer);
    void (*uncork)(struct vb_peer *peer);

    // Sends the packet that lies at `short_packet`. False where `reserve` would
    // give NULL.
    bool (*send_short)(struct vb_peer *peer, vb_wire_kind kind, uint32_t size);
    void *short_packet;

    // A burst is what the application sends without waiting in between. A transport that has set
    // vb_burst_is_open may hold its packets until `end_burst`. `gather` announces several packets
    // to one peer, and that the burst ends right after them. `defer` says that nobody waits for the
    // next packet, which may therefore share the cost of the one after it.
    void (*gather)(struct vb_peer *peer);
    void (*defer)(struct vb_peer *peer);
    void (*end_burst)(void);

    // A payload is data behind a packet, which a byte stream takes straight from its buffers. It
    // may arrive cut anywhere, each part behind a copy of the packet. That starts with an int64_t,
    // to which the transport adds the size of the parts before.
    //
    // After `reserve`, the first says how many of the bytes can go now, and the second sends them.
    // Their buffers are free on return.
    size_t (*payload_room)(struct vb_peer *peer, size_t wanted);
    void (*commit_payload)(struct vb_peer *peer, vb_wire_kind kind, size_t size,
                           const struct iovec *list, int count);
    // For a handler: reads on, for at most peer->payload_left. Gives how many bytes there were.
    size_t (*read_payload)(struct vb_peer *peer, const struct iovec *list, int count);

    // For an MPI port: cuts its part of an address down to what fits the port's name; and connects
    // by such an address, being called until the answer is known or the peer has failed.
    void (*shorten_address)(struct vb_peer_address *address);
    enum vb_port_answer (*connect_at_port)(struct vb_peer *peer,
                                           const struct vb_peer_address *address);

    // For statistics: a peer to which the kernel is still sending bulk data, or NULL; and the
    // link to a peer, which stays as it is if that is unknown.
    struct vb_peer *(*still_sends_to)(void);
    void (*describe_link)(struct vb_peer *peer, struct vb_link *link);

    // Whether it gives that new peer, of another endpoint than the main one, a connection of its
    // own. The other two are then `poll` and `arm` for such an endpoint.
    bool (*serves_sibling)(const struct vb_peer *peer);
    bool (*poll_endpoint)(int index);
    void (*arm_endpoint)(int index, enum vb_wake wake);

    // Kept by the layers above.
    bool is_open, has_looked_for_device;
    enum vb_presence presence;
    struct vb_transport *next_open;
    int64_t eager_limit, one_packet_limit; // The second is for eager messages without fragments.
    struct vb_transport *multiplexers[VB_ENDPOINTS]; // transport/multiplex.h; made on first use.
};

// From a process to itself. It needs no address, and so no row.
VB_EXTERN struct vb_transport vb_self_transport;

VB_EXTERN struct vb_transports {
    struct vb_transport *const *rows; // Of boot/transport_table.h, and then NULL.
    vb_packet_handler *handler;
    struct vb_transport *(*multiplexer)(struct vb_transport *shared, int index);
    struct vb_endpoint *endpoints[VB_ENDPOINTS];
    bool expects_threads;        // Set before they are opened: many endpoints will be in use.
    _Atomic bool is_multiplexed; // Packets for any endpoint may come by the main one's connections.
    enum vb_phase phase;
    _Atomic bool polls_kernel; // One that is open does.
    struct vb_transport *first_open;
    struct vb_transport *_Atomic rdma; // The one that has RDMA, once it is open.
} vb_transports;

#define VB_EACH_OPEN_TRANSPORT(each)                                                               \
    for (struct vb_transport * (each) = vb_transports.first_open; each; (each) = (each)->next_open)

// Does nothing if it is open. False with vb_failure().
bool vb_transport_open(struct vb_transport *transport);

void vb_transports_enter_phase(enum vb_phase phase);
void vb_transports_arm(vb_endpoint_set endpoints, enum vb_wake wake);

VB_EXTERN _Atomic bool vb_burst_is_open;
void vb_transports_end_burst(void);

// Each wait, test and blocking send ends with this.
static inline void vb_end_burst(void)
{
    if (vb_unlikely(atomic_load_explicit(&vb_burst_is_open, memory_order_relaxed)))
        vb_transports_end_burst();
}
