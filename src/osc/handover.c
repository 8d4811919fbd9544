#include "osc/handover.h"
#include "util/memory.h"

#define PROBE_INTERVAL VB_SECOND

struct vb_handover {
    struct vb_map holders; // By id, the peers that may still have a lease.
    struct vb_list requests;
    struct vb_timer probing; // No call of ours waits for the holders, so none would probe them.
};

struct held_request {
    struct vb_list link;
    struct vb_peer *from;
    size_t size;
    _Alignas(8) char bytes[];
};

static uint64_t handovers, recalls;
VB_COUNTER(handovers, "osc_handovers", VB_EVENTS,
           "Windows in which this rank's 64-bit integers passed from its adapter to processors.");
VB_COUNTER(recalls, "osc_lease_recalls", VB_EVENTS,
           "Origins that those handovers asked to stop using the adapter's atomics.");

static void probe_holders(struct vb_timer *timer)
{
    struct vb_handover *handover = VB_CONTAINER(timer, struct vb_handover, probing);
    size_t position = 0;
    for (struct vb_peer *holder; (holder = vb_map_next(&handover->holders, &position));)
        vb_peer_probe(holder);
    vb_timer_set(timer, PROBE_INTERVAL);
}

// Whoever has set a mark is connected to us, so others that share the mark are left in peace.
static struct vb_peer *as_holder(const struct vb_win *win, struct vb_peer *peer)
{
    if (peer->is_closed || !(vb_peer_is_connected(peer) || vb_peer_is_self(peer)))
        return NULL;
    int rank = vb_group_rank_of(win->comm->group, peer->id);
    bool is_marked =
        rank != MPI_UNDEFINED && atomic_load(&win->sync->fields[vb_lease_mark_of(rank)]);
    return is_marked ? vb_win_peer(win, rank) : NULL;
}

void vb_handover_begin(struct vb_win *win)
{
    _Atomic uint64_t *is_closed = &win->sync->fields[VB_SYNC_LEASES_CLOSED];
    if (!win->pinned_sync || atomic_load(is_closed))
        return;
    vb_lock_process();
    atomic_store(is_closed, true);
    handovers += win->nic_atomics;
    struct vb_map holders = {0};
    VB_EACH_PEER (peer) {
        struct vb_peer *holder = as_holder(win, peer);
        if (!holder)
            continue;
        vb_map_put(&holders, vb_key(holder->id), holder);
        vb_lease_send(holder, win->comm->context, VB_LEASE_RECALL);
        recalls++;
    }
    if (holders.count == 0)
        return;
    win->handover = VB_NEW(struct vb_handover);
    *win->handover = (struct vb_handover){.holders = holders, .probing.expired = probe_holders};
    vb_list_init(&win->handover->requests);
    vb_timer_set(&win->handover->probing, PROBE_INTERVAL);
}

void vb_handover_hold(struct vb_handover *handover, struct vb_peer *from, const void *request,
                      size_t size)
{
    struct held_request *held = vb_alloc(sizeof *held + size);
    *held = (struct held_request){.from = from, .size = size};
    memcpy(held->bytes, request, size);
    vb_list_append(&handover->requests, &held->link);
}

void vb_handover_end(struct vb_win *win)
{
    struct vb_handover *handover = win->handover;
    win->handover = NULL;
    VB_LIST_EACH (link, &handover->requests) {
        struct held_request *held = VB_CONTAINER(link, struct held_request, link);
        vb_packet_deliver(held->from, VB_PACKET_OSC_REQUEST, held->bytes, held->size);
        free(held);
    }
    vb_lock_process();
    vb_timer_cancel(&handover->probing);
    vb_map_clear(&handover->holders);
    free(handover);
}

static bool awaits(const struct vb_win *win, const struct vb_peer *peer)
{
    return win->handover && vb_map_get(&win->handover->holders, vb_key(peer->id));
}

static void take_back(struct vb_win *win, const struct vb_peer *holder)
{
    vb_map_remove(&win->handover->holders, vb_key(holder->id));
    if (win->handover->holders.count == 0)
        vb_handover_end(win);
}

void vb_handover_receive(struct vb_peer *from, uint8_t kind VB_UNUSED, const void *bytes,
                         size_t size VB_UNUSED)
{
    const struct vb_lease_packet *packet = bytes;
    struct vb_win *win = vb_win_named_by(from, packet->window);
    if (packet->step == VB_LEASE_RECALL)
        vb_lease_answer(win, from, packet->window);
    else if (packet->step > VB_LEASE_RETURN || (win && !awaits(win, from)))
        vb_peer_reject(from, "a one-sided lease that was not asked for");
    else if (win && packet->step == VB_LEASE_IN_USE)
        vb_lease_send(from, packet->window, VB_LEASE_RECALL);
    else if (win)
        take_back(win, from);
}

void vb_handovers_handle_failure(struct vb_peer *peer)
{
    size_t position = 0;
    for (struct vb_win *win; (win = vb_map_next(&vb_windows, &position));)
        if (awaits(win, peer))
            take_back(win, peer);
}
