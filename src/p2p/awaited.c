#include "p2p/awaited.h"
#include "boot/directory.h"
#include "boot/events.h"
#include "core/call.h"
#include "p2p/progress.h"
#include "p2p/transfer.h"
#include "p2p/unexpected.h"
#include <inttypes.h>
#include <stdio.h>

struct vb_peer vb_any_peer;
_Atomic int vb_sleeping_call;

static pthread_mutex_t blocked_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct vb_list blocked_threads = VB_LIST_INIT(blocked_threads);
static _Thread_local struct blocked_thread {
    struct vb_list link;
    int function;
    struct vb_blocked_call call;
} own_thread;

void vb_blocked_call_begin(struct vb_blocked_call call)
{
    pthread_mutex_lock(&blocked_mutex);
    if (!own_thread.link.next)
        vb_list_append(&blocked_threads, &own_thread.link);
    own_thread.function = vb_current_call();
    own_thread.call = call;
    pthread_mutex_unlock(&blocked_mutex);
}

void vb_blocked_call_end(void)
{
    pthread_mutex_lock(&blocked_mutex);
    if (own_thread.link.next)
        vb_list_remove(&own_thread.link);
    own_thread.link.next = NULL;
    pthread_mutex_unlock(&blocked_mutex);
}

typedef void peer_visitor(struct vb_peer *peer, void *context);

// A wildcard receive is visited as NULL.
static void each_awaited(struct vb_endpoint *endpoint, peer_visitor *visit, void *context)
{
    VB_LIST_EACH (link, &endpoint->posted)
        visit(VB_CONTAINER(link, struct vb_transfer, entry.in_order)->peer, context);
    VB_LIST_EACH (link, &endpoint->transfers)
        visit(VB_CONTAINER(link, struct vb_transfer, in_flight)->peer, context);
    VB_EACH_PEER_ON (peer, endpoint->index)
        if (peer->sleepers || !vb_list_is_empty(&peer->backlog))
            visit(peer, context);
}

static void collect(struct vb_peer *peer, void *peers)
{
    vb_map_put(peers, vb_key(peer ? (uintptr_t)peer->main : 0), peer ? peer : peers);
}

bool vb_probe_awaited_peers(struct vb_peer *also)
{
    vb_unlock_process();
    vb_endpoint_set own = vb_locks_held();
    if (!vb_lock_try_all())
        return false;
    struct vb_map awaited = {0};
    VB_EACH_ENDPOINT (endpoint)
        each_awaited(endpoint, collect, &awaited);
    // For any source, those we are connected to stand in: probing all would connect to all.
    bool any = also == &vb_any_peer || vb_any_peer.sleepers || vb_map_get(&awaited, vb_key(0));
    VB_EACH_PEER (peer)
        if ((also && peer == also->main) ||
            (any && vb_peer_is_connected(peer) && !peer->has_finalized) ||
            vb_map_get(&awaited, vb_key((uintptr_t)peer)))
            vb_peer_probe(peer);
    vb_map_clear(&awaited);
    vb_unlock_but(own);
    return true;
}

static void report_peer(struct vb_peer *peer, void *report)
{
    vb_report_awaits(report, peer ? peer->id : -1);
}

static void report_message(struct vb_report *report, const char *what, const char *direction,
                           const struct vb_peer *peer, const struct vb_envelope *envelope,
                           int64_t bytes)
{
    char who[32] = "any rank", tag[40] = "any tag";
    if (peer)
        snprintf(who, sizeof who, "rank %d", vb_directory_name(peer->id).rank);
    const struct vb_comm *comm = vb_comm_find(envelope->context);
    if (envelope->context % VB_CONTEXT_USES != VB_CHANNEL_USER)
        snprintf(tag, sizeof tag,
                 comm ? "part of a collective" : "a partition or part of a collective");
    else if (envelope->tag != MPI_ANY_TAG)
        snprintf(tag, sizeof tag, "tag %d", envelope->tag);
    vb_report_line(report, "%s of %" PRId64 " bytes %s %s, %s, on %s", what, bytes, direction, who,
                   tag, comm ? vb_comm_text(comm).text : "no communicator of this rank's");
}

static void describe_messages(struct vb_report *report, struct vb_endpoint *endpoint)
{
    VB_LIST_EACH (link, &endpoint->posted) {
        struct vb_transfer *receive = VB_CONTAINER(link, struct vb_transfer, entry.in_order);
        report_message(report, "unmatched receive", "from", receive->peer, &receive->entry.envelope,
                       receive->cursor.size);
    }
    VB_LIST_EACH (link, &endpoint->transfers) {
        struct vb_transfer *send = VB_CONTAINER(link, struct vb_transfer, in_flight);
        if (send->stage == VB_STAGE_REQUESTED || send->stage == VB_STAGE_QUEUED)
            report_message(report, "unmatched send", "to", send->peer, &send->entry.envelope,
                           send->size);
    }
    VB_LIST_EACH (link, &endpoint->unexpected) {
        struct vb_unexpected *message = VB_CONTAINER(link, struct vb_unexpected, in_order);
        report_message(report, "unreceived message", "from", message->from, &message->envelope,
                       vb_unexpected_bytes(message));
    }
}

void vb_describe_awaited(struct vb_report *report)
{
    // Progress on the application's own thread is made within its call.
    int call = vb_on_progress_thread() || vb_sleeping_call ? vb_sleeping_call : vb_current_call();
    if (call)
        vb_report_call(report, vb_call_name(call));
    VB_EACH_ENDPOINT (endpoint)
        each_awaited(endpoint, report_peer, report);
    if (vb_any_peer.sleepers)
        report_peer(NULL, report);
    VB_EACH_ENDPOINT (endpoint)
        describe_messages(report, endpoint);
}
