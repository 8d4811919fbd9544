#include "p2p/awaited.h"
#include "core/call.h"
#include "p2p/transfer.h"
#include "util/clock.h"
#include <unistd.h>

struct vb_peer vb_any_peer;
_Atomic int vb_sleeping_call;

struct vb_last_probe vb_last_probe;

static pthread_mutex_t threads_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct vb_list threads = VB_LIST_INIT(threads);
static _Thread_local struct vb_waiting_thread own_thread;
static pthread_key_t exit_key;

static void forget_thread(VB_UNUSED void *thread)
{
    pthread_mutex_lock(&threads_mutex);
    vb_list_remove(&own_thread.link);
    own_thread.is_listed = false;
    pthread_mutex_unlock(&threads_mutex);
}

static void remember_thread(void)
{
    static bool has_key;
    own_thread.id = gettid();
    pthread_mutex_lock(&threads_mutex);
    has_key = has_key || pthread_key_create(&exit_key, forget_thread) == 0;
    own_thread.is_listed = has_key && pthread_setspecific(exit_key, &own_thread) == 0;
    if (own_thread.is_listed)
        vb_list_append(&threads, &own_thread.link);
    pthread_mutex_unlock(&threads_mutex);
}

void vb_blocked_call_begin(struct vb_blocked_call call)
{
    if (own_thread.is_in_outer_wait)
        return;
    if (vb_unlikely(!own_thread.is_listed))
        remember_thread();
    own_thread.function = vb_current_call();
    own_thread.since = vb_now_roughly();
    own_thread.waits++;
    own_thread.call = call;
}

void vb_blocked_call_end(void)
{
    if (!own_thread.is_in_outer_wait)
        own_thread.function = 0;
}

void vb_outer_wait_begin(vb_explainer *explain, const void *subject)
{
    vb_blocked_call_begin((struct vb_blocked_call){.explain = explain, .subject = subject});
    own_thread.is_in_outer_wait = true;
}

void vb_outer_wait_end(void)
{
    own_thread.is_in_outer_wait = false;
    vb_blocked_call_end();
}

void vb_each_waiting_thread(void (*visit)(const struct vb_waiting_thread *, struct vb_report *),
                            struct vb_report *report)
{
    pthread_mutex_lock(&threads_mutex);
    VB_LIST_EACH (link, &threads)
        if (VB_CONTAINER(link, struct vb_waiting_thread, link)->function)
            visit(VB_CONTAINER(link, struct vb_waiting_thread, link), report);
    pthread_mutex_unlock(&threads_mutex);
}

uint64_t vb_messages_sent(void)
{
    uint64_t sum = 0;
    VB_EACH_PEER (main)
        sum += vb_peer_sent(main).messages;
    return sum;
}

static void note_probe(struct vb_peer *also)
{
    struct vb_last_probe now = {vb_current_call(), also, vb_messages_sent(), vb_now_roughly()};
    if (now.function == vb_last_probe.function && now.messages_sent == vb_last_probe.messages_sent)
        now.quiet_since = vb_last_probe.quiet_since;
    vb_last_probe = now;
}

// A wildcard receive has NULL for its peer.
static void collect(struct vb_map *awaited, const struct vb_peer *peer)
{
    vb_map_put(awaited, vb_key(peer ? (uintptr_t)peer->main : 0), awaited);
}

static void collect_all(struct vb_map *awaited, struct vb_endpoint *endpoint)
{
    VB_LIST_EACH (link, &endpoint->posted)
        collect(awaited, VB_CONTAINER(link, struct vb_transfer, entry.in_order)->peer);
    VB_LIST_EACH (link, &endpoint->transfers)
        collect(awaited, VB_CONTAINER(link, struct vb_transfer, in_flight)->peer);
    VB_EACH_PEER_ON (peer, endpoint->index)
        if (peer->sleepers || !vb_list_is_empty(&peer->backlog))
            collect(awaited, peer);
}

bool vb_probe_awaited_peers(struct vb_peer *also)
{
    vb_unlock_process();
    vb_endpoint_set own = vb_locks_held();
    if (!vb_lock_try_all())
        return false;
    struct vb_map awaited = {0};
    VB_EACH_ENDPOINT (endpoint)
        collect_all(&awaited, endpoint);
    // For any source, those we are connected to stand in: probing all would connect to all.
    bool any = also == &vb_any_peer || vb_any_peer.sleepers || vb_map_get(&awaited, vb_key(0));
    VB_EACH_PEER (peer)
        if ((also && peer == also->main) ||
            (any && vb_peer_is_connected(peer) && !peer->has_finalized) ||
            vb_map_get(&awaited, vb_key((uintptr_t)peer)))
            vb_peer_probe(peer);
    vb_map_clear(&awaited);
    note_probe(also);
    vb_unlock_but(own);
    return true;
}
