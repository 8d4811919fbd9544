#include "coll/attendance.h"
#include "p2p/p2p.h"
#include "p2p/packet.h"
#include "p2p/wait.h"
#include "util/map.h"
#include "util/memory.h"

struct packet {
    struct vb_key collective;
    uint64_t is_answer;
};

struct question {
    struct vb_list link;
    struct vb_peer *from;
    struct vb_key collective;
};

// Only packets look an attendance up, so a job without failures never fills the index.
static struct vb_list attendances = VB_LIST_INIT(attendances);
static struct vb_map by_collective;

// Those about attendances that have ended. A call on a board attends only while it waits, so they
// are answered from the next round of progress, unless that finds it waiting again.
static struct vb_list due = VB_LIST_INIT(due);
static bool answer_due(struct vb_task *task);
static struct vb_task answering = {.poll = answer_due};

static struct vb_attendance *attendance_of(struct vb_list *link)
{
    return VB_CONTAINER(link, struct vb_attendance, link);
}

static struct vb_key key_of(const struct vb_attendance *attendance)
{
    return (struct vb_key){attendance->comm->context, attendance->name};
}

static struct vb_attendance *find(struct vb_key collective)
{
    for (struct vb_list *link = attendances.previous;
         link != &attendances && !attendance_of(link)->is_indexed; link = link->previous) {
        struct vb_attendance *attendance = attendance_of(link);
        attendance->is_indexed = true;
        vb_list_init(&attendance->questions);
        vb_map_put(&by_collective, key_of(attendance), attendance);
    }
    return vb_map_get(&by_collective, collective);
}

void vb_attendance_begin(struct vb_attendance *attendance)
{
    attendance->asked = NULL;
    attendance->is_open = true;
    attendance->is_indexed = false;
    vb_list_append(&attendances, &attendance->link);
}

static VB_COLD void unindex(struct vb_attendance *attendance)
{
    vb_map_remove(&by_collective, key_of(attendance));
    VB_LIST_EACH (link, &attendance->questions) {
        if (vb_list_is_empty(&due))
            vb_task_add(&vb_main_endpoint, &answering);
        vb_list_append(&due, link);
    }
}

void vb_attendance_end(struct vb_attendance *attendance)
{
    if (!attendance->is_open)
        return;
    attendance->is_open = false;
    vb_list_remove(&attendance->link);
    if (vb_unlikely(attendance->is_indexed))
        unindex(attendance);
}

static void tell(struct vb_peer *peer, struct packet packet)
{
    vb_packet_send(peer, VB_PACKET_COLL, &packet, sizeof packet, NULL, 0, true);
}

bool vb_ask_if_absent(struct vb_attendance *attendance, struct vb_peer *peer)
{
    if (attendance->asked == peer)
        return attendance->has_answer;
    if (vb_comm_failed(attendance->comm)->size) {
        attendance->asked = peer;
        attendance->has_answer = false;
        tell(peer, (struct packet){key_of(attendance), false});
    }
    return false;
}

static void answer_or_keep(struct question *question)
{
    struct vb_attendance *attendance = find(question->collective);
    if (attendance) {
        vb_list_append(&attendance->questions, &question->link);
        return;
    }
    tell(question->from, (struct packet){question->collective, true});
    free(question);
}

static bool answer_due(struct vb_task *task)
{
    VB_LIST_EACH (link, &due) {
        vb_list_remove(link);
        answer_or_keep(VB_CONTAINER(link, struct question, link));
    }
    vb_task_remove(&vb_main_endpoint, task);
    return true;
}

static void receive_packet(struct vb_peer *from, VB_UNUSED uint8_t kind, const void *bytes,
                           VB_UNUSED size_t size)
{
    const struct packet *packet = bytes;
    if (!packet->is_answer) {
        struct question *question = VB_NEW(struct question);
        *question = (struct question){.from = from, .collective = packet->collective};
        answer_or_keep(question);
        return;
    }
    struct vb_attendance *attendance = find(packet->collective);
    if (!attendance || attendance->asked != from)
        return;
    attendance->has_answer = true;
    if (attendance->reconsider)
        attendance->reconsider(attendance);
}
VB_PACKET_RECEIVER(VB_PACKET_COLL, receive_packet);

static void reconsider_all(VB_UNUSED struct vb_peer *failed)
{
    VB_LIST_EACH (link, &attendances)
        if (attendance_of(link)->reconsider)
            attendance_of(link)->reconsider(attendance_of(link));
}

__attribute__((constructor)) static void listen_for_failures(void)
{
    static struct vb_failure_listener listener = {.peer_failed = reconsider_all};
    vb_listen_for_failures(&listener);
}
