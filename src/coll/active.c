#include "coll/active.h"
#include "p2p/p2p.h"
#include "p2p/packet.h"
#include "p2p/wait.h"
#include "util/map.h"
#include "util/memory.h"

struct packet {
    struct vb_key collective;
    uint64_t is_answer;
};

struct query {
    struct vb_list link;
    struct vb_peer *from;
    struct vb_key collective;
};

// Only packets look a collective up, so a job without failures never fills the index.
static struct vb_list all_active = VB_LIST_INIT(all_active);
static struct vb_map by_collective;

// Those about collectives that have ended. A call on a segment is active only while it waits, so
// they are answered from the next round of progress, unless that finds it waiting again.
static struct vb_list due = VB_LIST_INIT(due);
static bool answer_due(struct vb_task *task);
static struct vb_task answering = {.poll = answer_due};

static struct vb_active_coll *active_of(struct vb_list *link)
{
    return VB_CONTAINER(link, struct vb_active_coll, link);
}

static struct vb_key key_of(const struct vb_active_coll *active)
{
    return (struct vb_key){active->comm->context, active->id};
}

static struct vb_active_coll *find(struct vb_key collective)
{
    for (struct vb_list *link = all_active.previous;
         link != &all_active && !active_of(link)->is_indexed; link = link->previous) {
        struct vb_active_coll *active = active_of(link);
        active->is_indexed = true;
        vb_list_init(&active->queries);
        vb_map_put(&by_collective, key_of(active), active);
    }
    return vb_map_get(&by_collective, collective);
}

void vb_active_begin(struct vb_active_coll *active)
{
    active->asked = NULL;
    active->is_open = true;
    active->is_indexed = false;
    vb_list_append(&all_active, &active->link);
}

static VB_COLD void unindex(struct vb_active_coll *active)
{
    vb_map_remove(&by_collective, key_of(active));
    VB_LIST_EACH (link, &active->queries) {
        if (vb_list_is_empty(&due))
            vb_task_add(&vb_main_endpoint, &answering);
        vb_list_append(&due, link);
    }
}

void vb_active_end(struct vb_active_coll *active)
{
    if (!active->is_open)
        return;
    active->is_open = false;
    vb_list_remove(&active->link);
    if (vb_unlikely(active->is_indexed))
        unindex(active);
}

static void send_packet(struct vb_peer *peer, struct packet packet)
{
    vb_packet_send(peer, VB_PACKET_COLL, &packet, sizeof packet, NULL, 0, true);
}

bool vb_ask_if_absent(struct vb_active_coll *active, struct vb_peer *peer)
{
    if (active->asked == peer)
        return active->has_answer;
    if (vb_comm_failed(active->comm)->size) {
        active->asked = peer;
        active->has_answer = false;
        send_packet(peer, (struct packet){key_of(active), false});
    }
    return false;
}

static void answer_or_keep(struct query *query)
{
    struct vb_active_coll *active = find(query->collective);
    if (active) {
        vb_list_append(&active->queries, &query->link);
        return;
    }
    send_packet(query->from, (struct packet){query->collective, true});
    free(query);
}

static bool answer_due(struct vb_task *task)
{
    VB_LIST_EACH (link, &due) {
        vb_list_remove(link);
        answer_or_keep(VB_CONTAINER(link, struct query, link));
    }
    vb_task_remove(&vb_main_endpoint, task);
    return true;
}

static void receive_packet(struct vb_peer *from, VB_UNUSED uint8_t kind, const void *bytes,
                           VB_UNUSED size_t size)
{
    const struct packet *packet = bytes;
    if (!packet->is_answer) {
        struct query *query = VB_NEW(struct query);
        *query = (struct query){.from = from, .collective = packet->collective};
        answer_or_keep(query);
        return;
    }
    struct vb_active_coll *active = find(packet->collective);
    if (!active || active->asked != from)
        return;
    active->has_answer = true;
    if (active->recheck)
        active->recheck(active);
}
VB_PACKET_RECEIVER(VB_PACKET_COLL, receive_packet);

static void recheck_all(VB_UNUSED struct vb_peer *failed)
{
    VB_LIST_EACH (link, &all_active)
        if (active_of(link)->recheck)
            active_of(link)->recheck(active_of(link));
}

__attribute__((constructor)) static void listen_for_failures(void)
{
    static struct vb_failure_listener listener = {.peer_failed = recheck_all};
    vb_listen_for_failures(&listener);
}
