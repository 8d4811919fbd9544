#include "tcp/watchdog.h"
#include "tcp/interfaces.h"
#include "tcp/send.h"
#include "util/clock.h"
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#define SHORTEST_STEP (100 * VB_MILLISECOND)
#define LONGEST_STEP (2 * VB_SECOND) // Of a longer time we know nothing: we may have been stopped.

size_t vb_tcp_unacknowledged(const struct vb_tcp_connection *connection)
{
    int queued = 0;
    ioctl(connection->socket.fd, SIOCOUTQ, &queued);
    return queued + vb_tcp_buffer_size(&connection->out);
}

static void give_up(struct vb_tcp_connection *connection)
{
    union vb_tcp_socket_address address = {0};
    getpeername(connection->socket.fd, &address.any, &(socklen_t){sizeof address});
    vb_failure_set("its host has not answered at %s for %d s. Check that host and the network. "
                   "VERBATIM_TCP_TIMEOUT sets how long to wait.",
                   vb_tcp_ip_text(vb_tcp_ip_of(&address)).text,
                   (int)(connection->silence / VB_SECOND));
    vb_tcp_connection_break(connection);
}

void vb_tcp_watch_over(struct vb_tcp_connection *connection)
{
    int64_t now = vb_now(), step = vb_min(now - connection->looked_at, LONGEST_STEP);
    struct tcp_info info;
    if (step < SHORTEST_STEP ||
        getsockopt(connection->socket.fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}))
        return;
    connection->looked_at = now;
    // A host whose buffers are full is asked ever more rarely, but answers each time.
    bool is_unanswered = info.tcpi_probes ||
                         (info.tcpi_unacked && info.tcpi_last_ack_recv > info.tcpi_last_data_sent);
    int64_t quiet = info.tcpi_last_ack_recv * VB_MILLISECOND;
    connection->silence = is_unanswered && quiet >= step ? connection->silence + step : 0;
    if (connection->silence >= vb_tcp.timeout)
        give_up(connection);
    else if (quiet >= vb_tcp.timeout / 8 && vb_tcp_unacknowledged(connection) == 0)
        vb_tcp_notify(connection, VB_TCP_PING);
}
