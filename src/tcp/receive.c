#include "tcp/receive.h"
#include "tcp/send.h"
#include "transport/multiplex.h"
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#define FRAME sizeof(struct vb_tcp_frame)

// Enough for any message that has no payload. Of one that has, so much is copied twice.
#define READ_AHEAD (VB_PAYLOAD_MIN + 256)
// So that one busy peer does not starve the others, or the caller.
#define READS_PER_POLL 8
#define TURNS_TO_DRAIN 1024 // For 128 MiB, which is more than a kernel holds for one socket.

static uint64_t direct_bytes;
VB_COUNTER(direct_bytes, "tcp_direct_received_bytes", VB_BYTES,
           "Bytes that TCP put straight into the program's buffers.");

// The outcome of the last read.
static struct {
    enum { MAY_HAVE_MORE, DRY, ENDED } stream;
    int error;
    bool has_read;       // Anything, in this turn of the connection.
    size_t handler_took; // Of the payload whose part is being delivered.
    bool handler_asked;
} reading;

static size_t note_read(ssize_t size, size_t wanted)
{
    reading.error = size < 0 ? errno : 0;
    reading.stream = size == (ssize_t)wanted               ? MAY_HAVE_MORE
                     : size > 0 || reading.error == EAGAIN ? DRY
                                                           : ENDED;
    reading.has_read |= size > 0;
    return vb_max(size, 0);
}

size_t vb_tcp_read_payload(struct vb_peer *peer, const struct iovec *list, int count)
{
    reading.handler_asked = true;
    if (reading.stream != MAY_HAVE_MORE)
        return 0;
    size_t wanted = 0;
    for (int at = 0; at < count; at++)
        wanted += list[at].iov_len;
    struct msghdr message = {.msg_iov = (struct iovec *)list, .msg_iovlen = count};
    size_t size = note_read(recvmsg(peer->tcp->socket.fd, &message, 0), wanted);
    reading.handler_took += size;
    direct_bytes += size;
    return size;
}

static void take_notice(struct vb_tcp_connection *connection, enum vb_tcp_notice notice)
{
    if (notice == VB_TCP_CLOSE) {
        connection->has_heard_close = true;
        vb_tcp_notify(connection, VB_TCP_CLOSE);
    } else if (notice != VB_TCP_PING) {
        connection->peer->has_finalized = notice == VB_TCP_FINALIZED;
        // It waits for the acknowledgement, which the kernel would delay by 40 ms.
        vb_tcp_socket_option(&connection->socket, IPPROTO_TCP, TCP_QUICKACK, true);
    }
}

static bool is_possible(const struct vb_tcp_frame *frame)
{
    if (!frame->packet_size)
        return frame->size <= VB_TCP_PACKET_MAX;
    return frame->packet_size % 8 == 0 && frame->packet_size < frame->size;
}

// Delivers what the buffer has of the payload at its front, and lets the handler read on. Until the
// last part, the frame and its packet stay there, and say what is left.
static void deliver_part(struct vb_tcp_connection *connection, struct vb_tcp_frame *frame)
{
    struct vb_tcp_buffer *in = &connection->in;
    struct vb_peer *peer = connection->peer;
    size_t size = vb_min(frame->size, vb_tcp_buffer_size(in) - FRAME);
    reading.handler_took = 0;
    reading.handler_asked = false;
    peer->payload_left = frame->size - size;
    vb_transport_deliver(vb_transports.handler, peer, frame->kind, frame + 1, size);
    peer->payload_left = 0;
    connection->handler_reads = reading.handler_asked;
    size_t part = size - frame->packet_size + reading.handler_took;
    *(uint64_t *)(frame + 1) += part;
    frame->size -= part;
    if (frame->size > frame->packet_size) {
        in->end = in->start + FRAME + frame->packet_size;
        return;
    }
    connection->handler_reads = false;
    in->start += FRAME + size;
    if (in->start % 8)
        vb_tcp_buffer_move(in, 0, 0);
}

// Delivers all that it can. Gives how many bytes to read next.
static size_t deliver_buffered(struct vb_tcp_connection *connection)
{
    struct vb_tcp_buffer *in = &connection->in;
    for (size_t size; (size = vb_tcp_buffer_size(in)) >= FRAME;) {
        struct vb_tcp_frame *frame = (struct vb_tcp_frame *)vb_tcp_buffer_front(in);
        if (vb_unlikely(!is_possible(frame))) {
            vb_peer_reject(connection->peer, "an impossible frame");
            reading.stream = ENDED;
            break;
        }
        size_t span = FRAME + (frame->packet_size ?: vb_round_up(frame->size, 8));
        if (size < span)
            return span - size + READ_AHEAD;
        if (frame->packet_size) {
            if (size == span && !(connection->handler_reads && reading.stream == MAY_HAVE_MORE))
                return VB_TCP_PACKET_MAX;
            deliver_part(connection, frame);
        } else if (vb_unlikely(frame->kind >= VB_TCP_PING)) {
            in->start += span;
            take_notice(connection, frame->kind);
            continue;
        } else {
            in->start += span;
            vb_transport_deliver(vb_transports.handler, connection->peer, frame->kind, frame + 1,
                                 frame->size);
        }
        vb_tcp_connection_note_use(connection);
    }
    return READ_AHEAD;
}

static void break_at_end(struct vb_tcp_connection *connection)
{
    int error = connection->write_error ?: reading.error;
    if (error == EFAULT)
        vb_failure_set("a buffer of a message lies outside this process's memory. Check its "
                       "address, count and datatype.");
    else if (!error || error == ECONNRESET || error == EPIPE)
        vb_failure_set("its TCP connection was closed. %s",
                       connection->peer->has_finalized
                           ? "It has ended."
                           : "It has probably ended: look for an earlier message from it.");
    else
        vb_failure_set("its TCP connection broke: %s. Check the network between the hosts.",
                       strerror(error));
    vb_tcp_connection_break(connection);
}

bool vb_tcp_receive(struct vb_tcp_connection *connection)
{
    struct vb_tcp_buffer *in = &connection->in;
    reading.stream = MAY_HAVE_MORE;
    reading.has_read = false;
    vb_tcp_begin_delivery();
    size_t wanted = deliver_buffered(connection);
    for (int reads = 0; reading.stream == MAY_HAVE_MORE && reads < READS_PER_POLL; reads++) {
        char *room = vb_tcp_buffer_room(in, wanted);
        in->end += note_read(recv(connection->socket.fd, room, wanted, 0), wanted);
        wanted = deliver_buffered(connection);
    }
    vb_tcp_end_delivery();
    if (vb_tcp_buffer_size(in) == 0)
        vb_tcp_buffer_clear(in);
    bool is_over = connection->has_heard_close && vb_tcp_buffer_size(&connection->out) == 0;
    if (reading.stream == ENDED && is_over && !reading.error)
        vb_tcp_connection_enter(connection, VB_TCP_IDLE);
    else if (reading.stream == ENDED)
        break_at_end(connection);
    else if (is_over)
        shutdown(connection->socket.fd, SHUT_WR);
    return reading.has_read || !vb_tcp_has_stream(connection);
}

void vb_tcp_drain(struct vb_tcp_connection *connection)
{
    for (int turns = 0; turns < TURNS_TO_DRAIN && vb_tcp_has_stream(connection); turns++)
        if (!vb_tcp_receive(connection))
            return;
}

static void serve_stream(struct vb_tcp_socket *socket, uint32_t events)
{
    struct vb_tcp_connection *connection = VB_CONTAINER(socket, struct vb_tcp_connection, socket);
    if (events & EPOLLOUT)
        vb_tcp_flush(connection);
    if (events != EPOLLOUT || connection->has_heard_close)
        vb_tcp_receive(connection);
}

void vb_tcp_begin_stream(struct vb_tcp_connection *connection)
{
    connection->socket.ready = serve_stream;
    vb_tcp_connection_enter(connection, VB_TCP_OPEN);
    vb_tcp_tell_phase(connection);
}
