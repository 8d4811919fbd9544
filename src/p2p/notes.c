#include "p2p/notes.h"
#include "p2p/fragments.h"
#include "p2p/unexpected.h"
#include "util/map.h"
#include "util/memory.h"

struct kept_note {
    struct vb_list link;  // Among all.
    struct vb_list ahead; // Among its sender's, until its message comes.
    struct vb_peer *from;
    struct vb_note note; // It runs on past the struct, and ends with a zero byte.
};

struct note_sender {
    struct vb_list ahead;
    struct kept_note *coming; // That of the message whose fragments are arriving, or NULL.
};

_Atomic uint64_t vb_packets_seen[UINT8_MAX + 1];

static vb_note_handler *handler;
static struct vb_list all_notes = VB_LIST_INIT(all_notes);
static struct vb_map senders, queued; // By peer; notes by unexpected message.

static void hand_over(struct kept_note *kept, enum vb_note_event event)
{
    vb_list_remove(&kept->link);
    handler(event, kept->from, &kept->note);
    free(kept);
}

static struct kept_note *take_ahead(struct vb_list *link)
{
    vb_list_remove(link);
    return VB_CONTAINER(link, struct kept_note, ahead);
}

// `head` has no size in an eager packet.
static struct kept_note *take_note_of(struct note_sender *sender, const struct vb_rts *head,
                                      int64_t bytes)
{
    VB_LIST_EACH (link, &sender->ahead) {
        const struct vb_note *note = &VB_CONTAINER(link, struct kept_note, ahead)->note;
        if (vb_envelope_matches(&note->envelope, &head->envelope) && note->message_bytes == bytes)
            return take_ahead(link);
    }
    return NULL;
}

static void begin_message(struct note_sender *sender, uint8_t kind, const void *packet, size_t size)
{
    const struct vb_fragment_header *fragment = packet;
    if (kind == VB_PACKET_BARE_FRAGMENT || (kind == VB_PACKET_FRAGMENT && fragment->position))
        return;
    const struct vb_rts *head = kind == VB_PACKET_FRAGMENT ? &fragment->message : packet;
    if (sender->coming) // It was for a communicator that is gone.
        hand_over(sender->coming, VB_NOTE_DEQUEUED_EAGER);
    sender->coming = take_note_of(sender, head,
                                  kind == VB_PACKET_EAGER ? (int64_t)(size - sizeof head->envelope)
                                                          : head->size);
}

static void message_arrives(struct vb_peer *from, uint8_t kind, const void *packet, size_t size)
{
    vb_lock_process();
    struct note_sender *sender = vb_map_get(&senders, vb_key((uintptr_t)from));
    if (sender)
        begin_message(sender, kind, packet, size);
    struct kept_note *kept = sender ? sender->coming : NULL;
    if (kept && vb_posted_find(from->endpoint, &kept->note.envelope)) {
        hand_over(kept, VB_NOTE_MATCHED);
        kept = sender->coming = NULL;
    }
    const struct vb_list *newest = from->endpoint->unexpected.previous;
    vb_packet_pass_on(from, kind, packet, size);
    if (!kept || from->endpoint->unexpected.previous == newest)
        return;
    vb_lock_process();
    struct vb_unexpected *message =
        VB_CONTAINER(from->endpoint->unexpected.previous, struct vb_unexpected, in_order);
    message->marks |= VB_UNEXPECTED_NOTED;
    vb_map_put(&queued, vb_key((uintptr_t)message), kept);
    sender->coming = NULL;
}

static void dequeued(const struct vb_unexpected *message)
{
    vb_lock_process();
    hand_over(vb_map_remove(&queued, vb_key((uintptr_t)message)),
              message->kind == VB_PACKET_EAGER ? VB_NOTE_DEQUEUED_EAGER : VB_NOTE_DEQUEUED);
}

static void arrive(struct vb_peer *from, uint8_t kind, const void *packet, size_t size)
{
    atomic_fetch_add_explicit(&vb_packets_seen[kind], 1, memory_order_relaxed);
    if (kind == VB_PACKET_EAGER || kind == VB_PACKET_SYNCHRONOUS || kind == VB_PACKET_RTS ||
        kind == VB_PACKET_LEADING_RTS || kind == VB_PACKET_FRAGMENT ||
        kind == VB_PACKET_BARE_FRAGMENT)
        message_arrives(from, kind, packet, size);
    else
        vb_packet_pass_on(from, kind, packet, size);
}

void vb_notes_start(void)
{
    if (vb_noted_message_dequeued)
        return;
    vb_noted_message_dequeued = dequeued;
    vb_packet_interpose(arrive);
}

static struct note_sender *sender_for(struct vb_peer *from)
{
    struct note_sender *sender = vb_map_get(&senders, vb_key((uintptr_t)from));
    if (sender)
        return sender;
    vb_notes_start();
    from->blocked |= VB_BLOCKED_BY_NOTES;
    vb_map_put(&senders, vb_key((uintptr_t)from), sender = VB_NEW(struct note_sender));
    vb_list_init(&sender->ahead);
    return sender;
}

static void take_note(struct vb_peer *from, VB_UNUSED uint8_t kind, const void *bytes, size_t size)
{
    vb_lock_process();
    struct note_sender *sender = sender_for(from);
    struct kept_note *kept = vb_alloc(offsetof(struct kept_note, note) + size + 1);
    char *copy = (char *)kept + offsetof(struct kept_note, note);
    memcpy(copy, bytes, size);
    copy[size] = '\0';
    kept->from = from;
    VB_LIST_EACH (link, &sender->ahead) {
        if (VB_CONTAINER(link, struct kept_note, ahead)->note.batch == kept->note.batch)
            break;
        hand_over(take_ahead(link), VB_NOTE_ORPHANED);
    }
    vb_list_append(&all_notes, &kept->link);
    vb_list_append(&sender->ahead, &kept->ahead);
    handler(VB_NOTE_CAME, from, &kept->note);
}

void vb_notes_listen(vb_note_handler *new_handler, size_t least_size)
{
    handler = new_handler;
    vb_packet_listen(VB_PACKET_NOTE, take_note, least_size);
}

void vb_note_send(struct vb_peer *peer, const struct vb_note *note, size_t size, const char *text,
                  bool urgent)
{
    vb_packet_send(peer, VB_PACKET_NOTE, note, size, text, strnlen(text, VB_PACKET_SMALL - size),
                   urgent);
}

void vb_each_waiting_note(void (*visit)(struct vb_peer *from, struct vb_note *note))
{
    VB_LIST_EACH (link, &all_notes) {
        struct kept_note *kept = VB_CONTAINER(link, struct kept_note, link);
        visit(kept->from, &kept->note);
    }
}
