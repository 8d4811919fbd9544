#include "checker/messages.h"
#include "boot/boot.h"
#include "checker/findings.h"
#include "checker/forced_wait.h"
#include "dt/signature.h"
#include "generated/calls.h"
#include "p2p/explain.h"
#include "p2p/notes.h"
#include "p2p/wait.h"
#include "util/clock.h"

enum { PACKET_ANSWER = VB_PACKET_CHECKER + 1, PACKET_WAKE };

// A receiver that computes does not see a small message until it is woken.
#define TIME_TO_WAKE (200 * VB_MICROSECOND)

// One that makes so many other calls in so much time is busy, and its senders need wait no longer.
#define CALLS_OF_BUSY 8
#define TIME_OF_BUSY (50 * VB_MILLISECOND)

struct message_note {
    struct vb_note head;
    struct vb_signature signature;
    uint64_t number; // For the answer; 0 if none is due.
    int32_t function;
    bool is_early, is_reported; // The receiver's, as is the next.
    uint64_t calls_before;
    char place[];
};

// The library says which message has matched, and this says with which of the program's receives.
struct vb_checked_receive {
    struct vb_list alike; // With the same envelope, in order; a ring with no head.
    struct vb_envelope envelope;
    uint64_t sequence;
    const struct vb_site *site;
    int64_t count;
    struct vb_type *type;
    struct vb_checked_receive **owner; // Or NULL.
};

// One that a matched probe has taken.
struct probed_message {
    struct vb_peer *from;
    const struct vb_site *probe;
    struct message_note *note;
};

static struct vb_map oldest_receives;                                // By envelope.
static struct vb_list spent_receives = VB_LIST_INIT(spent_receives); // Freeing needs all locks.
static struct vb_map unanswered, probed_messages; // Operations by number; by handle.
static struct vb_bytes held_answers;              // Ids and numbers.
static int64_t answers_due;
static bool is_closing;

static void unpost(struct vb_checked_receive *receive)
{
    struct vb_key key = vb_envelope_key(&receive->envelope);
    if (vb_list_is_empty(&receive->alike))
        vb_map_remove(&oldest_receives, key);
    else if (vb_map_get(&oldest_receives, key) == receive)
        vb_map_put(&oldest_receives, key,
                   VB_CONTAINER(receive->alike.next, struct vb_checked_receive, alike));
    vb_list_remove(&receive->alike);
    vb_list_append(&spent_receives, &receive->alike);
    if (receive->owner)
        *receive->owner = NULL;
}

static struct vb_checked_receive *receive_for(struct vb_envelope sent)
{
    struct vb_checked_receive *oldest = NULL;
    for (int pattern = 0; pattern < 4; pattern++) {
        struct vb_envelope wanted = {sent.context, pattern & 1 ? MPI_ANY_SOURCE : sent.source,
                                     pattern & 2 ? MPI_ANY_TAG : sent.tag};
        struct vb_checked_receive *receive = vb_map_get(&oldest_receives, vb_envelope_key(&wanted));
        if (receive && (!oldest || receive->sequence < oldest->sequence))
            oldest = receive;
    }
    return oldest;
}

static struct vb_party sender_of(const struct vb_peer *from, const struct message_note *note)
{
    const struct vb_comm *comm = vb_comm_find(note->head.envelope.context);
    return vb_party(from->id, vb_site_named(note->function, note->place),
                    "sends %s with tag %d on %s", vb_signature_text(note->signature).text,
                    note->head.envelope.tag,
                    comm ? vb_origin_text(comm->main).text : "a communicator that is freed");
}

static void check_match(const struct vb_peer *from, const struct message_note *note,
                        const struct vb_site *site, int64_t count, struct vb_type *type)
{
    if (note->is_early)
        vb_found(VB_FOUND_EARLY_READY_SEND,
                 .parties = {sender_of(from, note),
                             vb_party(vb_boot.rank, site, "is called only after that has come")});
    enum vb_likeness likeness = vb_signature_fits(&note->signature, count, type);
    if (likeness != VB_SAME_TYPES)
        vb_found(
            vb_finding_of_likeness(likeness),
            .parties = {sender_of(from, note),
                        vb_party(vb_boot.rank, site, "receives that as %s%s",
                                 vb_signature_text(vb_signature_of(count, type)).text,
                                 note->signature.bytes > count * type->size ? ", which is too short"
                                                                            : "")});
}

static void send_answers(void)
{
    for (struct vb_reader due = vb_bytes_reader(&held_answers); vb_wire_has_more(&due);) {
        struct vb_peer *to = vb_peer_get((int)vb_wire_get(&due));
        vb_packet_send(to, PACKET_ANSWER, &(uint64_t){vb_wire_get(&due)}, sizeof(uint64_t), NULL, 0,
                       false);
    }
    vb_bytes_free(&held_answers);
}

// A sender that went on might end the job before a report is out.
static void answer(struct vb_peer *from, struct vb_note *head)
{
    struct message_note *note = (struct message_note *)head;
    if (note->number && vb_findings_are_printed()) {
        vb_packet_send(from, PACKET_ANSWER, &note->number, sizeof note->number, NULL, 0, false);
    } else if (note->number) {
        vb_wire_put(&held_answers, from->id);
        vb_wire_put(&held_answers, (int64_t)note->number);
        vb_after_findings = send_answers;
    }
    note->number = 0;
}

// After a failure or a revocation, messages are lost by right.
static void report_unreceived(struct vb_peer *from, struct message_note *note,
                              const struct vb_site *probe)
{
    const struct vb_comm *comm = vb_comm_find(note->head.envelope.context);
    if (!note->is_reported && !vb_job_has_failure() && !(comm && comm->revoked))
        vb_found(VB_FOUND_UNRECEIVED,
                 .parties = {sender_of(from, note),
                             vb_party(vb_boot.rank, probe,
                                      probe ? "matches it, but no MPI_Mrecv follows"
                                            : "posts no receive for it")});
    note->is_reported = true;
}

static void free_probed(struct probed_message *probed)
{
    if (probed)
        free(probed->note);
    free(probed);
}

static bool is_taken_by_probe(struct vb_peer *from, const struct message_note *note)
{
    struct vb_checked_call *call = vb_innermost_call();
    if (!call || !call->handles.message || !call->comm)
        return false;
    struct vb_envelope wanted = {call->comm->context, call->facts.ranks[VB_INCOMING],
                                 call->facts.tags[VB_INCOMING]};
    if (!vb_envelope_matches(&wanted, &note->head.envelope))
        return false;
    free_probed(call->probed);
    struct probed_message probed = {
        from, call->site,
        vb_duplicate(note, offsetof(struct message_note, place) + strlen(note->place) + 1)};
    call->probed = vb_duplicate(&probed, sizeof probed);
    return true;
}

static void settle(enum vb_note_event event, struct vb_peer *from, struct message_note *note)
{
    if (event == VB_NOTE_ORPHANED || (event != VB_NOTE_MATCHED && is_taken_by_probe(from, note)))
        return;
    struct vb_checked_receive *receive = receive_for(note->head.envelope);
    if (receive) {
        unpost(receive);
        check_match(from, note, receive->site, receive->count, receive->type);
    } else if (event == VB_NOTE_DEQUEUED_EAGER) {
        report_unreceived(from, note, NULL);
    }
}

static void take_note(enum vb_note_event event, struct vb_peer *from, struct vb_note *head)
{
    struct message_note *note = (struct message_note *)head;
    if (event == VB_NOTE_CAME) {
        note->is_early = vb_call_sends_ready(note->function) && !receive_for(head->envelope);
        note->calls_before = vb_checked_calls;
    } else {
        settle(event, from, note);
    }
    if (event != VB_NOTE_CAME || is_closing)
        answer(from, head);
}

static void take_answer(VB_UNUSED struct vb_peer *from, VB_UNUSED uint8_t kind, const void *number,
                        VB_UNUSED size_t size)
{
    vb_lock_process();
    struct vb_checked_operation *operation =
        vb_map_remove(&unanswered, vb_key(*(const uint64_t *)number));
    if (operation)
        operation->unanswered_send = 0;
    answers_due--;
}

static void wake(VB_UNUSED struct vb_peer *from, VB_UNUSED uint8_t kind,
                 VB_UNUSED const void *bytes, VB_UNUSED size_t size)
{
}

void vb_messages_listen(void)
{
    vb_notes_listen(take_note, offsetof(struct message_note, place));
    vb_packet_listen(PACKET_ANSWER, take_answer, sizeof(uint64_t));
    vb_packet_listen(PACKET_WAKE, wake, 0);
}

static void describe(struct vb_checked_message *message, const struct vb_checked_call *call,
                     enum vb_direction way, const struct vb_buffer_argument *buffer)
{
    int rank = call->facts.ranks[way], tag = call->facts.tags[way];
    if (rank == MPI_PROC_NULL)
        return;
    *message = (struct vb_checked_message){vb_comm_retain(vb_comm_for_tag(call->comm, tag)), rank,
                                           tag, buffer->count, buffer->type};
    vb_type_retain(message->type);
}

void vb_messages_describe(struct vb_checked_call *call, struct vb_checked_operation *operation)
{
    int function = call->facts.function;
    const struct vb_buffer_argument *buffers = call->details.buffers;
    if (vb_call_sends(function))
        describe(&operation->messages[VB_OUTGOING], call, VB_OUTGOING, buffers);
    if (!vb_call_receives(function))
        return;
    if (!call->handles.message)
        return describe(&operation->messages[VB_INCOMING], call, VB_INCOMING,
                        buffers + (buffers[1].name != NULL));
    struct probed_message *probed =
        vb_map_remove(&probed_messages, vb_key((uintptr_t)*call->handles.message));
    if (probed)
        check_match(probed->from, probed->note, operation->site, buffers->count, buffers->type);
    free_probed(probed);
}

static void post(struct vb_checked_operation *operation, const struct vb_checked_message *message)
{
    static uint64_t sequence;
    struct vb_checked_receive *receive = operation->posted = vb_alloc(sizeof *receive);
    *receive = (struct vb_checked_receive){
        .envelope = vb_envelope_from(message->comm, VB_CHANNEL_USER, message->rank, message->tag),
        .sequence = ++sequence,
        .site = operation->site,
        .count = message->count,
        .type = message->type,
        .owner = &operation->posted};
    vb_type_retain(receive->type);
    vb_list_init(&receive->alike);
    struct vb_checked_receive *oldest =
        vb_map_get_or_put(&oldest_receives, vb_envelope_key(&receive->envelope), receive);
    if (oldest != receive)
        vb_list_append(&oldest->alike, &receive->alike);
}

static void forget_send(struct vb_checked_operation *operation)
{
    if (operation->unanswered_send)
        vb_map_remove(&unanswered, vb_key(operation->unanswered_send));
    operation->unanswered_send = 0;
}

// Deadlocks are looked for only within the job, so others' answers would be of no use.
static void send_note(struct vb_checked_operation *operation,
                      const struct vb_checked_message *message)
{
    static uint64_t numbers;
    struct vb_comm *comm = message->comm;
    forget_send(operation);
    if (comm->revoked || !vb_is_checked(vb_comm_peer_id(comm, message->rank)))
        return;
    struct vb_peer *peer = vb_comm_peer(comm, message->rank);
    struct message_note note = {
        .head = {vb_envelope_from(comm, VB_CHANNEL_USER, comm->rank, message->tag),
                 message->count * message->type->size, vb_innermost_call()->number},
        .signature = vb_signature_of(message->count, message->type),
        .number = peer->id < vb_boot.size ? ++numbers : 0,
        .function = operation->site->function};
    if ((operation->unanswered_send = note.number)) {
        vb_map_put(&unanswered, vb_key(note.number), operation);
        answers_due++;
    }
    vb_note_send(peer, &note.head, offsetof(struct message_note, place), operation->site->place,
                 vb_call_sends_ready(note.function));
}

void vb_messages_begin(struct vb_checked_operation *operation)
{
    if (operation->messages[VB_INCOMING].comm)
        post(operation, &operation->messages[VB_INCOMING]);
    if (operation->messages[VB_OUTGOING].comm)
        send_note(operation, &operation->messages[VB_OUTGOING]);
}

void vb_messages_withdraw(struct vb_checked_operation *operation)
{
    if (operation->posted)
        unpost(operation->posted);
}

void vb_messages_abandon(struct vb_checked_operation *operation)
{
    if (operation->posted)
        operation->posted->owner = NULL;
    operation->posted = NULL;
}

struct held_send {
    const struct vb_checked_operation *operation;
    bool has_woken;
};

static bool is_answered(struct vb_forced_wait *wait, int64_t waited)
{
    struct held_send *send = wait->subject;
    if (!send->operation->unanswered_send || send->operation->messages[VB_OUTGOING].comm->revoked)
        return true;
    if (waited >= TIME_TO_WAKE && !send->has_woken)
        vb_packet_send(wait->peer, PACKET_WAKE, NULL, 0, NULL, 0, send->has_woken = true);
    return false;
}

static void explain_send(const void *subject, struct vb_report *report)
{
    const struct held_send *send = subject;
    vb_explain_kind(report, VB_WAITS_TO_SEND, send->operation->messages[VB_OUTGOING].comm->main);
}

void vb_messages_hold(struct vb_checked_operation *operation)
{
    const struct vb_checked_message *message = &operation->messages[VB_OUTGOING];
    if (operation->unanswered_send && !message->comm->revoked &&
        vb_call_sends_standard(operation->site->function))
        vb_force_wait(&(struct vb_forced_wait){.kind = VB_FORCED_SEND,
                                               .site = operation->site,
                                               .is_met = is_answered,
                                               .subject = &(struct held_send){operation, false},
                                               .explain = explain_send,
                                               .peer = vb_comm_peer(message->comm, message->rank)});
}

void vb_messages_free(struct vb_checked_operation *operation)
{
    forget_send(operation);
    vb_messages_abandon(operation);
    for (int way = 0; way < 2; way++)
        if (operation->messages[way].comm) {
            vb_type_release(operation->messages[way].type);
            vb_comm_release(operation->messages[way].comm);
        }
}

static uint64_t calls_at_sweep;

static void answer_if_passed_over(struct vb_peer *from, struct vb_note *note)
{
    if (((struct message_note *)note)->calls_before < calls_at_sweep)
        answer(from, note);
}

// Those that have waited since before the last sweep.
static void let_senders_go(void)
{
    static int64_t next_sweep;
    if (vb_checked_calls - calls_at_sweep < CALLS_OF_BUSY || vb_now_roughly() < next_sweep)
        return;
    vb_each_waiting_note(answer_if_passed_over);
    calls_at_sweep = vb_checked_calls;
    next_sweep = vb_now_roughly() + TIME_OF_BUSY;
}

void vb_messages_leave(struct vb_checked_call *call)
{
    let_senders_go();
    if (call->probed && !call->error && !vb_handle_is_predefined(*call->handles.message))
        vb_map_put(&probed_messages, vb_key((uintptr_t)*call->handles.message), call->probed);
    else
        free_probed(call->probed);
    VB_LIST_EACH (link, &spent_receives) {
        struct vb_checked_receive *receive = VB_CONTAINER(link, struct vb_checked_receive, alike);
        vb_type_release(receive->type);
        free(receive);
    }
    vb_list_init(&spent_receives);
}

void vb_messages_begin_closing(void)
{
    is_closing = true;
    vb_each_waiting_note(answer);
    VB_WAIT_EVERYWHERE_UNTIL(answers_due == 0 || vb_job_has_failure());
}

void vb_messages_end_closing(void)
{
    is_closing = false;
}

// A note alone may be of a send that failed, or that was cancelled before it left.
static void report_if_queued(struct vb_peer *from, struct vb_note *note)
{
    if (vb_unexpected_find(from->endpoint, note->envelope))
        report_unreceived(from, (struct message_note *)note, NULL);
}

void vb_messages_report_unmatched(void)
{
    vb_each_waiting_note(report_if_queued);
    size_t position = 0;
    for (struct probed_message *probed; (probed = vb_map_next(&probed_messages, &position));)
        report_unreceived(probed->from, probed->note, probed->probe);
    position = 0;
    for (const struct vb_checked_receive *receive;
         (receive = vb_map_next(&oldest_receives, &position));) {
        const struct vb_comm *comm = vb_comm_find(receive->envelope.context);
        if (!vb_job_has_failure() && comm && !comm->revoked)
            vb_found(VB_FOUND_UNCOMPLETED,
                     .advice = "Send its message, or cancel it before freeing its request.",
                     .parties = {vb_party(vb_boot.rank, receive->site,
                                          "posts a receive that has not matched as MPI ends")});
    }
}
