#include "coll/active.h"
#include "coll/coll.h"
#include "coll/queues.h"
#include "p2p/p2p.h"
#include "p2p/packet.h"

enum query_kind { QUESTION, ANSWER, WARNING };

struct query_packet {
    struct vb_key collective;
    uint64_t kind;
};

_Atomic bool vb_has_been_warned;

// It waits among its collective's queries until that ends. A call on a segment is active only while
// it waits, so the answer comes from the next round of progress, unless that finds it waiting
// again.
struct query {
    struct vb_task task;
    struct vb_peer *from;
    struct vb_key collective;
};

static struct vb_active_coll *active_of(struct vb_list *link)
{
    return VB_CONTAINER(link, struct vb_active_coll, link);
}

static struct vb_key key_of(const struct vb_active_coll *active)
{
    return (struct vb_key){active->comm->context, active->id};
}

// Only packets look a collective up, so a job without failures never fills the index.
static struct vb_active_coll *find(struct vb_endpoint *endpoint, struct vb_key collective)
{
    struct vb_coll_queues *queues = vb_coll_queues_of(endpoint);
    for (struct vb_list *link = queues->active.previous;
         link != &queues->active && !active_of(link)->is_indexed; link = link->previous) {
        struct vb_active_coll *active = active_of(link);
        active->is_indexed = true;
        vb_list_init(&active->queries);
        vb_map_put(&queues->active_index, key_of(active), active);
    }
    return vb_map_get(&queues->active_index, collective);
}

void vb_active_begin(struct vb_active_coll *active)
{
    active->asked = NULL;
    active->is_open = true;
    active->is_indexed = false;
    vb_list_append(&vb_coll_queues_of(active->comm->endpoint)->active, &active->link);
}

void vb_active_end(struct vb_active_coll *active)
{
    if (!active->is_open)
        return;
    active->is_open = false;
    vb_list_remove(&active->link);
    if (vb_likely(!active->is_indexed))
        return;
    struct vb_endpoint *endpoint = active->comm->endpoint;
    vb_map_remove(&endpoint->coll->active_index, key_of(active));
    VB_LIST_EACH (link, &active->queries)
        vb_task_add(endpoint, VB_CONTAINER(link, struct vb_task, link));
}

static void send_packet(struct vb_peer *peer, struct query_packet packet)
{
    vb_packet_send(peer, VB_PACKET_COLL, &packet, sizeof packet, NULL, 0, true);
}

void vb_active_warn(const struct vb_active_coll *active, struct vb_peer *partner)
{
    send_packet(partner, (struct query_packet){key_of(active), WARNING});
}

bool vb_ask_if_absent(struct vb_active_coll *active, struct vb_peer *peer)
{
    if (active->asked == peer)
        return active->has_answer;
    struct vb_comm *comm = active->comm;
    if (vb_comm_failed(comm)->size ||
        vb_map_get(&comm->endpoint->coll->warnings, vb_key(comm->context))) {
        active->asked = peer;
        active->has_answer = false;
        send_packet(peer, (struct query_packet){key_of(active), QUESTION});
    }
    return false;
}

static bool answer_or_keep(struct vb_task *task)
{
    struct query *query = VB_CONTAINER(task, struct query, task);
    vb_task_remove(query->from->endpoint, task);
    struct vb_active_coll *active = find(query->from->endpoint, query->collective);
    if (active) {
        vb_list_append(&active->queries, &task->link);
    } else {
        send_packet(query->from, (struct query_packet){query->collective, ANSWER});
        free(query);
    }
    return true;
}

static void recheck_all(struct vb_peer *cause)
{
    VB_LIST_EACH (link, &vb_coll_queues_of(cause->endpoint)->active)
        if (active_of(link)->recheck)
            active_of(link)->recheck(active_of(link));
}

// The key is only looked up, and an answer counts only from the peer that was asked.
static void receive_packet(struct vb_peer *from, VB_UNUSED uint8_t kind, const void *bytes,
                           VB_UNUSED size_t size)
{
    const struct query_packet *packet = bytes;
    if (packet->kind == WARNING) {
        vb_map_put(&vb_coll_queues_of(from->endpoint)->warnings, vb_key(packet->collective.high),
                   from);
        vb_has_been_warned = true;
        recheck_all(from);
        return;
    }
    if (packet->kind == QUESTION) {
        struct query *query = VB_NEW(struct query);
        *query = (struct query){{.poll = answer_or_keep}, from, packet->collective};
        vb_task_add(from->endpoint, &query->task);
        return;
    }
    struct vb_active_coll *active = find(from->endpoint, packet->collective);
    if (!active || active->asked != from)
        return;
    active->has_answer = true;
    if (active->recheck)
        active->recheck(active);
}

void vb_coll_listen(void)
{
    static struct vb_failure_listener listener = {.peer_failed = recheck_all};
    vb_listen_for_failures(&listener);
    vb_packet_listen(VB_PACKET_COLL, receive_packet, sizeof(struct query_packet));
}
