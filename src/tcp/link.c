#include "tcp/link.h"
#include "tcp/interfaces.h"
#include "tcp/watchdog.h"
#include <stdio.h>

// Less may only lack an acknowledgement that the peer's kernel delays.
#define UNACKNOWLEDGED_BULK (128 * VB_KIB)

struct vb_peer *vb_tcp_still_sends_to(void)
{
    const struct vb_tcp_connection *latest = vb_tcp.latest;
    return latest && vb_tcp_unacknowledged(latest) > UNACKNOWLEDGED_BULK ? latest->peer : NULL;
}

void vb_tcp_describe_link(struct vb_peer *peer, struct vb_link *link)
{
    union vb_tcp_socket_address address = {0};
    if (!peer->tcp ||
        getsockname(peer->tcp->socket.fd, &address.any, &(socklen_t){sizeof address}) != 0)
        return;
    const struct vb_tcp_interface *interface = vb_tcp_interface_with(vb_tcp_ip_of(&address));
    if (!interface)
        return;
    snprintf(link->name, sizeof link->name, "%s", interface->name);
    link->gigabits = vb_tcp_interface_megabits(interface) / 1000.0;
}
