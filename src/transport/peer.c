#include "transport/peer.h"
#include "boot/boot.h"
#include "boot/directory.h"
#include "util/event.h"
#include "util/memory.h"
#include "util/setting.h"
#include "util/watch.h"
#include <stdio.h>
#include <string.h>

struct vb_peers vb_peers;

int64_t vb_forced_transport = VB_TRANSPORT_AUTO;
VB_SETTING(vb_forced_transport, "TRANSPORT", VB_CHOICE,
           .choices = (const char *const[]){"auto", "shm", "ib", NULL},
           .help = "How ranks reach each other: auto (shared memory within a host, verbs between "
                   "hosts), shm (one host only) or ib (verbs between all ranks).");

VB_EVENT(failed, "peer_failed", "A peer was found to have failed.", "peer");

enum vb_route vb_route_to(int id)
{
    if (id == vb_boot.rank)
        return VB_ROUTE_SELF;
    if (vb_forced_transport != VB_TRANSPORT_IB && vb_directory_is_local(id))
        return VB_ROUTE_SHM;
    return VB_ROUTE_IB;
}

struct vb_peer *vb_peer_make(int id)
{
    if (id >= vb_peers.capacity) {
        int capacity = (int)vb_max(vb_boot.size, id < vb_boot.size ? 0 : 2 * (int64_t)id);
        vb_peers.by_id = vb_realloc(vb_peers.by_id, capacity, sizeof(void *));
        memset(vb_peers.by_id + vb_peers.capacity, 0,
               (capacity - vb_peers.capacity) * sizeof(void *));
        vb_peers.capacity = capacity;
    }
    struct vb_peer *peer = VB_NEW(struct vb_peer);
    peer->id = id;
    peer->route = vb_route_to(id);
    vb_list_init(&peer->backlog);
    return vb_peers.by_id[id] = peer;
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
