#include "transport/peer.h"
#include "boot/boot.h"
#include "boot/directory.h"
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

const struct vb_peer_address *vb_peer_address(struct vb_peer *peer)
{
    const struct vb_peer_address *address = vb_directory_address(peer->id);
    if (!address)
        vb_peer_fail(peer, "%s", vb_failure());
    return address;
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
    char cause[VB_MESSAGE_MAX];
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

struct vb_peer_text vb_peer_text(const struct vb_peer *peer)
{
    struct vb_name name = vb_directory_name(peer->id);
    const struct vb_peer_address *card = vb_directory_address(peer->id);
    struct vb_peer_text peer_text;
    snprintf(peer_text.text, sizeof peer_text.text, "rank %d%s on %s", name.rank,
             name.job == vb_boot.job ? "" : " of another job",
             card ? card->host_name : "an unknown host");
    return peer_text;
}
