// What this transport keeps for a peer: at most one socket, for both directions. All is under the
// process's lock.
#pragma once

#include "tcp/buffer.h"
#include "tcp/socket.h"
#include "transport/peer.h"

#define VB_TCP_PACKET_MAX (64 * VB_KIB + VB_CACHE_LINE)

// What precedes each packet in the stream. One without a payload is padded to a multiple of 8.
struct vb_tcp_frame {
    uint32_t size;        // With any payload.
    vb_wire_kind kind;    // Or an enum vb_tcp_notice.
    uint16_t packet_size; // If there is a payload; else 0.
};

enum vb_tcp_notice {
    VB_TCP_PING = 0xff00, // Only for the peer's kernel to acknowledge.
    VB_TCP_CLOSE,         // The sender's last frame on this socket. See tcp/budget.h.
    VB_TCP_FINALIZED,
    VB_TCP_RESUMED,
};

enum vb_tcp_state {
    // With no socket.
    VB_TCP_IDLE,
    VB_TCP_BROKEN,
    // The steps of tcp/handshake.h.
    VB_TCP_CONNECTING,
    VB_TCP_CALLING,
    VB_TCP_ANSWERED,
    // With a stream of frames.
    VB_TCP_OPEN,
    VB_TCP_CLOSING, // Our VB_TCP_CLOSE is on its way.
};

struct vb_tcp_connection {
    struct vb_tcp_socket socket;
    struct vb_peer *peer;
    enum vb_tcp_state state;
    struct vb_tcp_buffer in, out;
    bool is_blocked;         // `out` waits for room in the socket.
    bool has_unsent_packets; // In `out`, and not just notices.
    bool handler_reads;      // That of the payload at the front of `in` reads on by itself.
    bool has_heard_close;
    bool is_told_finalized;
    uint32_t trailing_notices; // How many have followed the last packet.
    int write_error;           // It breaks once all that has arrived is read.
    char *failure;             // Why it is broken.

    uint64_t last_poll; // vb_tcp.polls when it last sent, and how much it has since that poll.
    size_t sent_since;

    struct vb_tcp_connection *next_in_burst;
    int burst_length; // 0 if it is in none.
    bool is_gathering, defers_next;

    struct vb_list link; // In one of the lists below, or in none.
    bool is_used;        // It has carried a packet since it opened.
    int64_t opened_at;

    int64_t silence, looked_at; // See tcp/watchdog.h.

    struct vb_tcp_dial *dial;           // While we try to reach the peer.
    struct vb_tcp_handshake *handshake; // From VB_TCP_CONNECTING to VB_TCP_ANSWERED.
    uint64_t closed_port;               // An MPI port that the peer has said is closed, or 0.
};

VB_EXTERN struct vb_tcp {
    int64_t timeout;
    int sockets, closing;   // Of connections; and how many of them are in VB_TCP_CLOSING.
    int blocked;            // How many connections are.
    struct vb_list by_use;  // Those in VB_TCP_OPEN, the least recently used first.
    struct vb_list waiting; // Those that wait for a place in the budget.
    struct vb_list closed;  // Those that have given up their socket, until the end of a poll.
    uint64_t polls;
    bool has_stalled;                 // A sender has been told to poll first.
    struct vb_tcp_connection *latest; // Where a packet last went or came from, or NULL.
    int64_t streak;                   // How many have since it became that.
} vb_tcp;

struct vb_tcp_connection *vb_tcp_connection_of(struct vb_peer *peer);

static inline bool vb_tcp_has_stream(const struct vb_tcp_connection *connection)
{
    return connection->state >= VB_TCP_OPEN;
}

// Keeps the counts and lists above. A state with no socket closes that, and drops the buffers.
void vb_tcp_connection_enter(struct vb_tcp_connection *connection, enum vb_tcp_state state);

void vb_tcp_connection_block(struct vb_tcp_connection *connection, bool is_blocked);

static inline void vb_tcp_connection_note_use(struct vb_tcp_connection *connection)
{
    connection->is_used = true;
    vb_tcp.streak++;
    if (vb_tcp.latest == connection || connection->state != VB_TCP_OPEN)
        return;
    vb_tcp.latest = connection;
    vb_tcp.streak = 0;
    vb_list_remove(&connection->link);
    vb_list_append(&vb_tcp.by_use, &connection->link);
}

// Ends it for good, with vb_failure() as the cause. That fails the peer only if packets are lost:
// it may have nothing more to do with us. The second fails the peer of a broken one.
void vb_tcp_connection_break(struct vb_tcp_connection *connection);
void vb_tcp_connection_report(const struct vb_tcp_connection *connection);

// Frees those that are closed and still idle.
void vb_tcp_connections_free_closed(void);
