#include "p2p/explain.h"
#include "boot/directory.h"
#include "core/call.h"
#include "generated/calls.h"
#include "p2p/progress.h"
#include "p2p/transfer.h"
#include "p2p/unexpected.h"
#include "util/clock.h"
#include <inttypes.h>
#include <stdio.h>

// A receive from any source in a larger communicator counts as one from any rank of the job.
enum { MOST_SOURCES = 64 };

// Of all messages under way. A call may wait for as many requests as there are messages.
enum { MOST_SEARCHES = 16 };

void (*vb_explain_windows)(struct vb_report *report);
static uint64_t sent_at_notice;

void vb_explain_kind(struct vb_report *report, enum vb_wait_kind kind, const struct vb_comm *comm)
{
    if (kind <= report->kind)
        return;
    report->kind = kind;
    report->context = comm ? comm->main->context : 0;
    vb_bytes_free(&report->object);
    vb_bytes_print(&report->object, "%s", comm ? vb_origin_text(comm).text : "");
}

static bool is_users(const struct vb_envelope *envelope)
{
    return envelope->context % VB_CONTEXT_USES == VB_CHANNEL_USER;
}

// Whether an unreceived message has that sender, or else all but its sender as wanted.
static bool has_near_match(const struct vb_peer *from, const struct vb_envelope *wanted)
{
    VB_EACH_ENDPOINT (endpoint)
        VB_LIST_EACH (link, &endpoint->unexpected) {
            const struct vb_unexpected *message =
                VB_CONTAINER(link, struct vb_unexpected, in_order);
            const struct vb_envelope *sent = &message->envelope;
            if (is_users(sent) && is_users(wanted) &&
                (!from || message->from->main == from->main ||
                 (sent->context == wanted->context && sent->tag == wanted->tag)))
                return true;
        }
    return false;
}

// NULL stands for any member.
static void explain_source(struct vb_report *report, const struct vb_peer *from,
                           const struct vb_comm *comm)
{
    bool listed_alternatives = report->lists_alternatives;
    report->lists_alternatives |= !from;
    if (from)
        vb_report_peer(report, from->id);
    else if (!comm || comm->remote->size > MOST_SOURCES)
        vb_report_item(report, VB_NEEDS_ANY_RANK, 0, 0);
    else
        for (int rank = 0; rank < comm->remote->size; rank++)
            if (comm->is_inter || rank != comm->rank || comm->size == 1)
                vb_report_peer(report, vb_comm_peer_id(comm, rank));
    report->lists_alternatives = listed_alternatives;
}

static enum vb_wait_kind kind_of_receive(const struct vb_peer *from,
                                         const struct vb_envelope *wanted)
{
    return has_near_match(from, wanted) ? VB_WAITS_MISMATCHED : VB_WAITS_TO_RECEIVE;
}

// In an exchange, the fault shows at the receive that was posted last.
static enum vb_wait_kind kind_of_send(const struct vb_endpoint *endpoint)
{
    const struct vb_transfer *last =
        VB_CONTAINER(endpoint->posted.previous, struct vb_transfer, entry.in_order);
    return !vb_list_is_empty(&endpoint->posted) && has_near_match(last->peer, &last->entry.envelope)
               ? VB_WAITS_MISMATCHED
               : VB_WAITS_TO_SEND;
}

// A partition has a context of its request's, not of the communicator's.
static bool is_of_collective(const struct vb_transfer *transfer)
{
    const struct vb_envelope *envelope = &transfer->entry.envelope;
    const struct vb_comm *comm = vb_comm_find(envelope->context);
    return comm &&
           (is_users(envelope) ? comm->main->origin.owner == VB_KIND_FILE : envelope->source >= 0);
}

static void explain_transfer(struct vb_report *report, const struct vb_transfer *transfer)
{
    const struct vb_comm *comm = vb_transfer_comm(transfer);
    explain_source(report, transfer->peer, comm);
    vb_explain_kind(report,
                    is_of_collective(transfer)                        ? VB_WAITS_IN_COLLECTIVE
                    : comm && comm->main->origin.owner == VB_KIND_WIN ? VB_WAITS_FOR_EPOCH
                    : transfer->is_send
                        ? kind_of_send(transfer->request.endpoint)
                        : kind_of_receive(transfer->peer, &transfer->entry.envelope),
                    comm);
}

static bool explain_if_on(struct vb_report *report, const struct vb_transfer *transfer,
                          const struct vb_comm *comm, bool of_collective)
{
    const struct vb_comm *its = vb_transfer_comm(transfer);
    bool is_on = !comm || (its && (its->main == comm->main || its->main == comm->local));
    if (!is_on || (comm && is_of_collective(transfer) != of_collective))
        return false;
    explain_transfer(report, transfer);
    return true;
}

bool vb_explain_messages(struct vb_report *report, const struct vb_comm *comm)
{
    bool has_found = false;
    if (report->guesses++ >= MOST_SEARCHES)
        return true;
    for (int of_collective = 1; of_collective >= 0 && !has_found; of_collective--)
        VB_EACH_ENDPOINT (endpoint) {
            VB_LIST_EACH (link, &endpoint->posted)
                has_found |=
                    explain_if_on(report, VB_CONTAINER(link, struct vb_transfer, entry.in_order),
                                  comm, of_collective);
            VB_LIST_EACH (link, &endpoint->transfers)
                has_found |= explain_if_on(
                    report, VB_CONTAINER(link, struct vb_transfer, in_flight), comm, of_collective);
        }
    return has_found;
}

static void explain_request(struct vb_report *report, const struct vb_request *request)
{
    if (request->kind->inner)
        request = request->kind->inner(request) ?: request;
    if (request->state != VB_REQUEST_ACTIVE)
        return;
    const struct vb_object *owner = request->owner;
    if (request->kind == &vb_transfer_kind)
        explain_transfer(report, (const struct vb_transfer *)request);
    else if (request->kind->explain)
        request->kind->explain(request, report);
    else
        vb_explain_messages(report,
                            owner && owner->kind == VB_KIND_COMM ? (struct vb_comm *)owner : NULL);
}

void vb_explain_collective(const void *comm, struct vb_report *report)
{
    vb_explain_kind(report, VB_WAITS_IN_COLLECTIVE, comm);
}

void vb_explain_probe(const void *subject, struct vb_report *report)
{
    const struct vb_envelope *wanted = subject;
    struct vb_comm *comm = vb_comm_find(wanted->context);
    struct vb_peer *from = comm && wanted->source >= 0 ? vb_comm_peer(comm, wanted->source) : NULL;
    explain_source(report, from, comm);
    vb_explain_kind(report, kind_of_receive(from, wanted), comm);
    if (wanted->tag != MPI_ANY_TAG)
        vb_report_line(report, "probe for tag %d", wanted->tag);
}

void vb_explain_handles(const void *subject, struct vb_report *report)
{
    const struct vb_awaited_handles *awaited = subject;
    report->lists_alternatives = awaited->needs_one;
    for (int index = 0; index < awaited->count; index++)
        if (awaited->handles[index] != MPI_REQUEST_NULL)
            explain_request(report, (const struct vb_request *)awaited->handles[index]);
    report->lists_alternatives = false;
}

void vb_explain_by_text(const void *text, struct vb_report *report)
{
    report->awaited = text;
}

// With no more to go by, any message or packet that is held up may be the cause.
static void explain_all_under_way(struct vb_report *report)
{
    report->lists_alternatives = true;
    vb_explain_messages(report, NULL);
    VB_EACH_ENDPOINT (endpoint)
        VB_EACH_PEER_ON (peer, endpoint->index)
            if (!vb_list_is_empty(&peer->backlog))
                vb_report_peer(report, peer->id);
    report->lists_alternatives = false;
}

static void explain_thread(const struct vb_waiting_thread *thread, struct vb_report *report)
{
    const struct vb_blocked_call *call = &thread->call;
    const struct vb_peer *peer = call->peer ? *call->peer : NULL;
    enum vb_wait_kind kind = report->kind;
    if (peer && peer != &vb_any_peer)
        vb_report_peer(report, peer->id);
    report->is_moving |= call->awaits_data;
    if (call->request)
        explain_request(report, call->request);
    if (call->explain)
        call->explain(call->subject, report);
    if (!peer && !call->request && !call->explain)
        explain_all_under_way(report);
    if (thread->function == VB_MPI_Finalize || thread->function == VB_MPI_Session_finalize)
        vb_explain_kind(report, VB_WAITS_TO_FINALIZE, NULL);
    int64_t waited = vb_now_roughly() - thread->since;
    report->waited = report->call ? vb_min(report->waited, waited) : waited;
    if (!report->call || report->kind != kind)
        report->call = vb_call_name(thread->function);
}

// It may poll for anything that is under way, or be about to do other work.
static void explain_poll(struct vb_report *report, int function)
{
    const struct vb_last_probe *last = &vb_last_probe;
    bool is_same = last->function == function;
    report->lists_alternatives = report->may_go_on = true;
    if (is_same && last->peer)
        explain_source(report, last->peer == &vb_any_peer ? NULL : last->peer, NULL);
    explain_all_under_way(report);
    if (is_same && last->messages_sent == vb_messages_sent())
        report->waited = vb_now_roughly() - last->quiet_since;
}

// The library's own messages would tell users nothing.
static void list_message(struct vb_report *report, const char *what, const char *direction,
                         const struct vb_peer *peer, const struct vb_envelope *envelope,
                         int64_t bytes)
{
    const struct vb_comm *comm = vb_comm_find(envelope->context);
    if (!is_users(envelope) || (comm && !comm->main->name && !comm->main->origin.ordinal) ||
        (comm && comm->main->origin.ordinal && comm->main->origin.owner != VB_KIND_COMM))
        return;
    if (vb_report_skips_line(report))
        return;
    char who[32] = "any rank", tag[24] = "any tag";
    if (peer)
        snprintf(who, sizeof who, "rank %d", vb_directory_name(peer->id).rank);
    if (envelope->tag != MPI_ANY_TAG)
        snprintf(tag, sizeof tag, "tag %d", envelope->tag);
    vb_report_line(report, "%s of %" PRId64 " bytes %s %s, %s, on %s", what, bytes, direction, who,
                   tag, comm ? vb_origin_text(comm).text : "no communicator of this rank's");
}

static void list_messages(struct vb_report *report, struct vb_endpoint *endpoint)
{
    VB_LIST_EACH (link, &endpoint->posted) {
        struct vb_transfer *receive = VB_CONTAINER(link, struct vb_transfer, entry.in_order);
        list_message(report, "unmatched receive", "from", receive->peer, &receive->entry.envelope,
                     receive->cursor.size);
    }
    VB_LIST_EACH (link, &endpoint->transfers) {
        struct vb_transfer *send = VB_CONTAINER(link, struct vb_transfer, in_flight);
        if (send->stage == VB_STAGE_REQUESTED || send->stage == VB_STAGE_QUEUED)
            list_message(report, "unmatched send", "to", send->peer, &send->entry.envelope,
                         send->size);
        else
            report->is_moving = true;
    }
    VB_LIST_EACH (link, &endpoint->unexpected) {
        struct vb_unexpected *message = VB_CONTAINER(link, struct vb_unexpected, in_order);
        list_message(report, "unreceived message", "from", message->from, &message->envelope,
                     vb_unexpected_bytes(message));
    }
}

void vb_explain_take_notice(void)
{
    sent_at_notice = vb_messages_sent();
}

void vb_explain_waits(struct vb_report *report)
{
    report->may_go_on = vb_is_threaded();
    vb_each_waiting_thread(explain_thread, report);
    // Progress on the application's own thread is made within its call.
    int function =
        vb_on_progress_thread() || vb_sleeping_call ? vb_sleeping_call : vb_current_call();
    if (!report->call && function) {
        report->call = vb_call_name(function);
        if (vb_call_polls(function))
            explain_poll(report, function);
    }
    if (vb_explain_windows)
        vb_explain_windows(report);
    VB_EACH_ENDPOINT (endpoint)
        list_messages(report, endpoint);
}

void vb_explain_rank(struct vb_report *report)
{
    report->is_moving = vb_messages_sent() != sent_at_notice;
    vb_explain_waits(report);
}
