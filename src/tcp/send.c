#include "tcp/send.h"
#include "transport/burst.h"
#include "util/memcheck.h"
#include "util/setting.h"
#include <errno.h>
#include <limits.h>
#include <linux/sock_diag.h>
#include <string.h>
#include <sys/socket.h>

#define FRAME sizeof(struct vb_tcp_frame)
#define GATHERED_MAX (64 * VB_KIB) // More would save next to nothing.
#define SMALL_PACKET (4 * VB_KIB)

// A sender whose socket never fills must still poll, or it would not hear that its receiver is over
// its budget. Payloads too large to be eager do not count.
#define SENT_UNPOLLED_MAX (64 * VB_KIB)

// What the socket does not take of a payload is copied. Above the first size it is worth asking how
// much that is; the second keeps a call short, since acknowledgements wait for its end.
#define PAYLOAD_UNASKED (256 * VB_KIB)
#define PAYLOAD_MAX (512 * VB_KIB)

static int64_t coalesce_after = 4;
VB_SETTING(coalesce_after, "TCP_COALESCE_AFTER", VB_INTEGER, .max = 1024,
           .help = "After this many nonblocking sends to a peer with no wait in between, further "
                   "small ones may gather, and leave together at the next wait. With 0, none do.");

static uint64_t sends, coalesced, direct_bytes;
VB_COUNTER(sends, "tcp_sends", VB_EVENTS, "System calls that wrote packets to a TCP connection.");
VB_COUNTER(coalesced, "tcp_coalesced_packets", VB_EVENTS,
           "Packets that were held back to share such a call.");
VB_COUNTER(direct_bytes, "tcp_direct_sent_bytes", VB_BYTES,
           "Bytes that TCP took straight from the program's buffers.");

static struct vb_tcp_connection
    *burst; // Those that have been sent to since the application waited.
static struct vb_burst_timing timing;
static uint64_t packets;
static bool is_delivering, holds_packets;

// Gives how many bytes the socket took.
static size_t write_list(struct vb_tcp_connection *connection, struct iovec *list, int count)
{
    struct msghdr message = {.msg_iov = list, .msg_iovlen = count};
    int fd = connection->socket.fd;
    ssize_t size = vb_under_memcheck ? vb_memcheck_send(fd, &message, MSG_NOSIGNAL)
                   : count == 1      ? send(fd, list->iov_base, list->iov_len, MSG_NOSIGNAL)
                                     : sendmsg(fd, &message, MSG_NOSIGNAL);
    sends++;
    if (size >= 0)
        return size;
    // The reader then finds the end of the stream, whatever the error was.
    if (errno != EAGAIN && errno != ENOBUFS && errno != ENOMEM && !connection->write_error) {
        connection->write_error = errno;
        shutdown(fd, SHUT_RDWR);
    }
    return 0;
}

static void note_written(struct vb_tcp_connection *connection)
{
    bool is_empty = vb_tcp_buffer_size(&connection->out) == 0;
    if (is_empty) {
        vb_tcp_buffer_clear(&connection->out);
        connection->has_unsent_packets = false;
    }
    vb_tcp_connection_block(connection, !is_empty);
}

void vb_tcp_flush(struct vb_tcp_connection *connection)
{
    struct vb_tcp_buffer *out = &connection->out;
    if (vb_tcp_buffer_size(out))
        out->start += write_list(
            connection, &(struct iovec){vb_tcp_buffer_front(out), vb_tcp_buffer_size(out)}, 1);
    note_written(connection);
}

static void flush_unless_blocked(struct vb_tcp_connection *connection)
{
    if (!connection->is_blocked)
        vb_tcp_flush(connection);
}

static void add_frame(struct vb_tcp_connection *connection, struct vb_tcp_frame frame, size_t size)
{
    struct vb_tcp_buffer *out = &connection->out;
    char *room = out->bytes + out->end;
    size_t padded = vb_round_up(size, 8);
    memcpy(room, &frame, FRAME);
    if (padded > size)
        memset(room + FRAME + size, 0, padded - size);
    out->end += FRAME + padded;
}

static void add_packet(struct vb_tcp_connection *connection, struct vb_tcp_frame frame, size_t size)
{
    add_frame(connection, frame, size);
    connection->has_unsent_packets = true;
    connection->defers_next = false;
    connection->trailing_notices = 0;
    packets++;
    connection->sent_since += frame.size <= VB_EAGER_MAX + size ? FRAME + frame.size : 0;
    vb_tcp_connection_note_use(connection);
}

void *vb_tcp_reserve(struct vb_tcp_connection *connection, size_t size)
{
    if (connection->last_poll != vb_tcp.polls)
        connection->sent_since = 0;
    connection->last_poll = vb_tcp.polls;
    bool must_poll = connection->sent_since > SENT_UNPOLLED_MAX && !is_delivering;
    vb_tcp.has_stalled |= must_poll;
    if (must_poll || vb_tcp_buffer_size(&connection->out) >= GATHERED_MAX)
        return NULL;
    return vb_tcp_buffer_room(&connection->out, FRAME + vb_round_up(size, 8)) + FRAME;
}

static void join_burst(struct vb_tcp_connection *connection)
{
    if (connection->burst_length++ > 0)
        return;
    connection->next_in_burst = burst;
    burst = connection;
    atomic_store_explicit(&vb_burst_is_open, true, memory_order_relaxed);
}

void vb_tcp_commit(struct vb_peer *peer, vb_wire_kind kind, size_t size, VB_UNUSED bool urgent)
{
    struct vb_tcp_connection *connection = peer->tcp;
    bool may_wait = connection->defers_next || connection->is_gathering || is_delivering;
    add_packet(connection, (struct vb_tcp_frame){.size = size, .kind = kind}, size);
    join_burst(connection);
    if (connection->is_blocked)
        return;
    if (!may_wait && coalesce_after && connection->burst_length >= coalesce_after) {
        if (!timing.start) {
            int64_t before = vb_now();
            vb_tcp_flush(connection);
            vb_burst_start_timing(&timing, before, packets);
            return;
        }
        may_wait = size <= SMALL_PACKET && vb_burst_may_hold(&timing);
    }
    if (!may_wait || vb_tcp_buffer_size(&connection->out) >= GATHERED_MAX) {
        vb_tcp_flush(connection);
        return;
    }
    coalesced++;
    holds_packets = true;
    if (!is_delivering)
        vb_watch_note_work(); // Should no wait come.
}

size_t vb_tcp_payload_room(struct vb_peer *peer, size_t wanted)
{
    struct vb_tcp_connection *connection = peer->tcp;
    if (connection->is_blocked || wanted <= PAYLOAD_UNASKED)
        return connection->is_blocked ? 0 : wanted;
    uint32_t memory[SK_MEMINFO_VARS] = {0};
    getsockopt(connection->socket.fd, SOL_SOCKET, SO_MEMINFO, memory, &(socklen_t){sizeof memory});
    int64_t whole = memory[SK_MEMINFO_SNDBUF], unused = whole - memory[SK_MEMINFO_WMEM_QUEUED];
    // The socket becomes writable again when a third is unused. Its buffer grows only for one who
    // has found it full, or waits for it.
    if (unused < whole / 4) {
        vb_tcp_connection_block(connection, true);
        return 0;
    }
    // The kernel counts its own structures too.
    return vb_min((int64_t)wanted,
                  vb_min(vb_max(unused - unused / 16, PAYLOAD_UNASKED), PAYLOAD_MAX));
}

// Copies what follows the first `written` bytes, so that the next frame is aligned.
static void keep_rest(struct vb_tcp_buffer *out, const struct iovec *list, int count, size_t total,
                      size_t written)
{
    vb_tcp_buffer_move(out, -(vb_tcp_buffer_size(out) + total - written) % 8, total - written);
    for (const struct iovec *run = list; run < list + count; run++) {
        size_t skipped = vb_min(written, run->iov_len);
        memcpy(out->bytes + out->end, (char *)run->iov_base + skipped, run->iov_len - skipped);
        out->end += run->iov_len - skipped;
        written -= skipped;
    }
}

void vb_tcp_commit_payload(struct vb_peer *peer, vb_wire_kind kind, size_t size,
                           const struct iovec *list, int count)
{
    struct vb_tcp_connection *connection = peer->tcp;
    struct vb_tcp_buffer *out = &connection->out;
    struct iovec whole[VB_PAYLOAD_RUNS_MAX + 1];
    size_t total = 0;
    for (int at = 0; at < count; at++)
        total += (whole[at + 1] = list[at]).iov_len;
    vb_assert(size >= sizeof(int64_t) && size % 8 == 0);
    add_packet(connection, (struct vb_tcp_frame){size + total, kind, size}, size);
    whole[0] = (struct iovec){vb_tcp_buffer_front(out), vb_tcp_buffer_size(out)};
    size_t written = write_list(connection, whole, count + 1);
    size_t buffered = vb_min(written, whole[0].iov_len);
    out->start += buffered;
    direct_bytes += written -= buffered;
    if (written < total)
        keep_rest(out, list, count, total, written);
    note_written(connection);
}

void vb_tcp_gather(struct vb_peer *peer)
{
    if (!peer->tcp || peer->tcp->state != VB_TCP_OPEN)
        return;
    join_burst(peer->tcp);
    peer->tcp->is_gathering = true;
}

void vb_tcp_defer(struct vb_peer *peer)
{
    if (peer->tcp && vb_tcp_buffer_size(&peer->tcp->out) < GATHERED_MAX)
        peer->tcp->defers_next = peer->tcp->state == VB_TCP_OPEN;
}

void vb_tcp_end_burst(void)
{
    vb_burst_end_timing(&timing, packets);
    for (; burst; burst = burst->next_in_burst) {
        burst->burst_length = 0;
        burst->is_gathering = false;
        flush_unless_blocked(burst);
    }
    holds_packets = false;
}

bool vb_tcp_holds_packets(void)
{
    return holds_packets;
}

void vb_tcp_begin_delivery(void)
{
    is_delivering = true;
}

void vb_tcp_end_delivery(void)
{
    is_delivering = false;
    if (burst)
        vb_tcp_end_burst();
}

void vb_tcp_notify(struct vb_tcp_connection *connection, enum vb_tcp_notice notice)
{
    if (connection->state != VB_TCP_OPEN)
        return;
    vb_tcp_buffer_room(&connection->out, FRAME);
    add_frame(connection, (struct vb_tcp_frame){.kind = notice}, 0);
    connection->trailing_notices++;
    flush_unless_blocked(connection);
    if (notice == VB_TCP_CLOSE)
        vb_tcp_connection_enter(connection, VB_TCP_CLOSING);
}

void vb_tcp_tell_phase(struct vb_tcp_connection *connection)
{
    bool is_finalized = vb_transports.phase >= VB_PHASE_FINALIZED;
    if (connection->is_told_finalized != is_finalized)
        vb_tcp_notify(connection, is_finalized ? VB_TCP_FINALIZED : VB_TCP_RESUMED);
    connection->is_told_finalized = is_finalized;
}
