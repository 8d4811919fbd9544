#include "transport/peer.h"
#include "boot/boot.h"
#include "boot/directory.h"
#include "util/clock.h"
#include "util/event.h"
#include "util/memory.h"
#include <stdio.h>

struct vb_peers vb_peers;

VB_EVENT(failed, "peer_failed", "A peer was found to have failed.", "peer");

struct vb_peer *vb_peer_make(int id)
{
    struct vb_peer *peer = VB_NEW(struct vb_peer);
    *peer = (struct vb_peer){.transport = vb_transport_to(id),
                             .endpoint = vb_transports.endpoint,
                             .next = vb_peers.first,
                             .id = id};
    vb_list_init(&peer->backlog);
    vb_rank_table_put(&vb_peers.by_id, vb_boot.size, id, peer);
    return vb_peers.first = peer;
}

bool vb_peer_open_transport(struct vb_peer *peer)
{
    if (!vb_transport_open(peer->transport))
        vb_peer_fail(peer, "%s", vb_failure());
    return peer->transport->is_open;
}

static void take_address(int id, const char *failure)
{
    struct vb_peer *peer = vb_peer_get(id);
    if (failure)
        vb_peer_fail(peer, "%s", failure);
    VB_EACH_OPEN_TRANSPORT (transport)
        if (transport->address_arrived)
            transport->address_arrived(peer);
}

const struct vb_peer_address *vb_peer_address(struct vb_peer *peer)
{
    if (!peer->failure && !vb_directory_request(peer->id, take_address))
        vb_peer_fail(peer, "%s", vb_failure());
    return vb_directory_known_address(peer->id);
}

void vb_peer_probe(struct vb_peer *peer)
{
    if (!peer->failure && peer->transport->probe && vb_peer_open_transport(peer))
        peer->transport->probe(peer);
}

void vb_peer_fail(struct vb_peer *peer, const char *format, ...)
{
    if (peer->failure)
        return;
    char cause[VB_DIAGNOSTIC_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    peer->failure = vb_format("%s", cause);
    peer->blocked |= VB_BLOCKED_BY_FAILURE;
    vb_peers.failures++;
    vb_event_raise(failed, peer->id);
    vb_watch_note_work();
}

void vb_peer_reject(struct vb_peer *peer, const char *what_it_sent)
{
    vb_peer_fail(peer,
                 "it sent %s. Look for a stray write in the program, or else please report this.",
                 what_it_sent);
}

// A message is worth a short wait, as for a peer that has failed before we ever spoke to it.
static const char *host_name_of(int id)
{
    if (vb_directory_is_local(id))
        return vb_own_address.host_name;
    if (!vb_directory_known_address(id) && vb_directory_request(id, NULL))
        vb_directory_await(250 * VB_MILLISECOND);
    const struct vb_peer_address *address = vb_directory_known_address(id);
    return address ? address->host_name : "an unknown host";
}

struct vb_peer_text vb_peer_text(const struct vb_peer *peer)
{
    struct vb_name name = vb_directory_name(peer->id);
    struct vb_peer_text peer_text;
    snprintf(peer_text.text, sizeof peer_text.text, "rank %d%s on %s", name.rank,
             name.job == vb_boot.job ? "" : " of another job", host_name_of(peer->id));
    return peer_text;
}
