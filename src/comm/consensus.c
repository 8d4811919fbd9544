// The coordinator is the first member not known to have failed. Each member tells its coordinator
// what it has, a vote or the decision, and tells again whenever either changes. A coordinator that
// has heard from all the living, and no decision, makes one. So a decision that reached any
// survivor is never replaced, given that packets from failed peers are ignored. When all the living
// have the decision, the coordinator lets them forget.
#include "comm/consensus.h"
#include "boot/boot.h"
#include "boot/wire.h"
#include "comm/packets.h"
#include "p2p/p2p.h"
#include "p2p/wait.h"
#include "util/memory.h"
#include <string.h>

enum report { NOTHING, VOTE, DECISION, FORGET };

// A message with a long list of failures takes several packets.
struct header {
    uint64_t context;
    uint32_t number;
    uint16_t report;
    uint16_t continued;
};

#define PIECE_BYTES (VB_PACKET_SMALL - sizeof(struct header))

struct message {
    struct message *next; // Among those that came before their agreement started here.
    struct vb_peer *from;
    struct header header;
    struct vb_bytes bytes;
};

struct agreement {
    struct vb_list link;
    uint64_t context;
    uint32_t number;
    struct vb_group *members;
    vb_decision_receiver *decided;
    void *argument;

    struct vb_decision *vote, *decision;
    int coordinator;
    enum report told; // To the coordinator, or by it to all.

    // For when this process coordinates.
    struct vote_count {
        uint8_t heard; // enum report
        int acknowledgements;
    } * tallies;
    int voters, flags[2];
    int next_unheard; // No living member before it is awaited.
};

static struct vb_list agreements = VB_LIST_INIT(agreements);
static struct vb_map agreements_by_key, early_messages;
static struct vb_map unfinished_messages; // By the sender's id.

static struct vb_key key_of(uint64_t context, uint32_t number)
{
    return (struct vb_key){context, number};
}

static struct vb_peer *peer_of(const struct agreement *agreement, int member)
{
    return vb_peer_get(vb_group_peer_id(agreement->members, member));
}

static bool has_failed(const struct agreement *agreement, int member)
{
    const struct vb_peer *peer = vb_peer_if_known(vb_group_peer_id(agreement->members, member));
    return peer && peer->failure;
}

static void learn_of_failures(struct agreement *agreement, const int32_t *members, int count)
{
    for (int at = 0; at < count; at++) {
        struct vb_peer *peer = peer_of(agreement, members[at]);
        if (!peer->failure && peer->id != vb_boot.rank)
            vb_peer_fail(peer, "another member of a communicator has found it to have failed.");
    }
}

static size_t size_with(int failed_count)
{
    return sizeof(struct vb_decision) + failed_count * sizeof(int32_t);
}

static void tell(const struct agreement *agreement, int member, enum report report)
{
    struct header header = {agreement->context, agreement->number, report, true};
    const struct vb_decision *body = report == VOTE ? agreement->vote : agreement->decision;
    size_t size = report == FORGET ? 0 : size_with(body->failed_count);
    for (size_t sent = 0; header.continued; sent += PIECE_BYTES) {
        header.continued = size - sent > PIECE_BYTES;
        vb_packet_send(peer_of(agreement, member), VB_PACKET_AGREEMENT, &header, sizeof header,
                       (const char *)body + sent, header.continued ? PIECE_BYTES : size - sent,
                       true);
    }
}

static void tell_all(const struct agreement *agreement, enum report report)
{
    for (int member = 0; member < agreement->members->size; member++)
        if (member != agreement->members->rank)
            tell(agreement, member, report);
}

static void count_vote(struct agreement *agreement, int member, const struct vb_decision *vote)
{
    if (agreement->tallies[member].heard != NOTHING)
        return;
    agreement->tallies[member].heard = VOTE;
    agreement->voters++;
    agreement->flags[0] &= vote->flags[0];
    agreement->flags[1] &= vote->flags[1];
    for (int at = 0; at < vote->acknowledged; at++)
        agreement->tallies[vote->failed[at]].acknowledgements++;
    learn_of_failures(agreement, vote->failed, vote->failed_count);
}

// Takes the decision's memory.
static void adopt(struct agreement *agreement, struct vb_decision *decision)
{
    agreement->decision = decision;
    agreement->tallies[agreement->members->rank].heard = DECISION;
    agreement->next_unheard = 0;
    learn_of_failures(agreement, decision->failed, decision->failed_count);
    struct vb_group_builder builder = {0};
    for (int at = 0; at < decision->failed_count; at++)
        vb_group_add(&builder, vb_group_peer_id(agreement->members, decision->failed[at]));
    struct vb_group *failed = vb_group_finish(&builder, NULL);
    agreement->decided(agreement->argument, decision, failed);
    vb_group_release(failed);
}

static struct vb_decision *make_decision(const struct agreement *agreement)
{
    struct vb_decision *decision = vb_alloc_zeroed(1, size_with(vb_peers.failures));
    decision->context = vb_context_new();
    memcpy(decision->flags, agreement->flags, sizeof decision->flags);
    for (int member = 0; member < agreement->members->size; member++) {
        if (!has_failed(agreement, member))
            continue;
        decision->failed[decision->failed_count++] = member;
        decision->unacknowledged |= agreement->tallies[member].acknowledgements < agreement->voters;
    }
    return decision;
}

static bool all_have_said(struct agreement *agreement, enum report report)
{
    int *member = &agreement->next_unheard;
    while (*member < agreement->members->size &&
           (agreement->tallies[*member].heard >= report || has_failed(agreement, *member)))
        ++*member;
    return *member == agreement->members->size;
}

static void forget(struct agreement *agreement)
{
    if (agreement->coordinator == agreement->members->rank)
        tell_all(agreement, FORGET);
    vb_list_remove(&agreement->link);
    vb_map_remove(&agreements_by_key, key_of(agreement->context, agreement->number));
    vb_group_release(agreement->members);
    free(agreement->vote);
    free(agreement->decision);
    free(agreement->tallies);
    free(agreement);
}

static void coordinate(struct agreement *agreement)
{
    if (!agreement->decision && all_have_said(agreement, VOTE))
        adopt(agreement, make_decision(agreement));
    if (!agreement->decision)
        return;
    if (agreement->told != DECISION)
        tell_all(agreement, agreement->told = DECISION);
    if (all_have_said(agreement, DECISION))
        forget(agreement);
}

static void advance(struct agreement *agreement)
{
    for (; has_failed(agreement, agreement->coordinator); agreement->coordinator++)
        agreement->told = NOTHING;
    enum report report = agreement->decision ? DECISION : VOTE;
    if (agreement->coordinator == agreement->members->rank)
        coordinate(agreement);
    else if (agreement->told != report)
        tell(agreement, agreement->coordinator, agreement->told = report);
}

static void discard(struct message *message)
{
    vb_bytes_free(&message->bytes);
    free(message);
}

static bool is_well_formed(const struct vb_decision *body, size_t size, int member_count)
{
    if (size < sizeof *body || body->failed_count < 0 || size != size_with(body->failed_count))
        return false;
    for (int at = 0; at < body->failed_count; at++)
        if (body->failed[at] < 0 || body->failed[at] >= member_count)
            return false;
    return body->acknowledged <= body->failed_count;
}

static void read_message(struct agreement *agreement, const struct message *message)
{
    int member = vb_group_rank_of(agreement->members, message->from->id);
    const struct vb_decision *body = (const void *)vb_bytes_front(&message->bytes);
    size_t size = vb_bytes_size(&message->bytes);
    if (member == MPI_UNDEFINED || !is_well_formed(body, size, agreement->members->size)) {
        vb_peer_reject(message->from, "a vote that does not fit its communicator");
    } else if (message->header.report == VOTE) {
        count_vote(agreement, member, body);
    } else {
        agreement->tallies[member].heard = DECISION;
        if (!agreement->decision)
            adopt(agreement, vb_duplicate(body, size));
    }
}

static void deliver(struct message *message)
{
    struct header header = message->header;
    struct vb_key key = key_of(header.context, header.number);
    struct agreement *agreement = vb_map_get(&agreements_by_key, key);
    if (!agreement && header.report == VOTE) {
        message->next = vb_map_get(&early_messages, key);
        vb_map_put(&early_messages, key, message);
        return;
    }
    if (!agreement && header.report == DECISION) { // It needed our vote, so we have forgotten it.
        header.report = FORGET;
        header.continued = false;
        vb_packet_send(message->from, VB_PACKET_AGREEMENT, &header, sizeof header, NULL, 0, true);
    } else if (agreement && header.report == FORGET && agreement->decision) {
        forget(agreement);
    } else if (agreement && header.report != FORGET) {
        read_message(agreement, message);
        advance(agreement);
    }
    discard(message);
}

static void receive_piece(struct vb_peer *from, uint8_t kind VB_UNUSED, const void *bytes,
                          size_t size)
{
    if (from->failure)
        return;
    const struct header *header = bytes;
    struct message *message = vb_map_remove(&unfinished_messages, vb_key(from->id));
    if (!message)
        message = vb_duplicate(&(struct message){.from = from, .header = *header}, sizeof *message);
    vb_bytes_append(&message->bytes, header + 1, size - sizeof *header);
    if (header->continued)
        vb_map_put(&unfinished_messages, vb_key(from->id), message);
    else
        deliver(message);
}

static void advance_all(struct vb_peer *failed VB_UNUSED)
{
    VB_LIST_EACH (link, &agreements)
        advance(VB_CONTAINER(link, struct agreement, link));
}

void vb_consensus_listen(void)
{
    static struct vb_failure_listener listener = {.peer_failed = advance_all};
    vb_listen_for_failures(&listener);
    vb_packet_listen_exclusively(VB_PACKET_AGREEMENT, receive_piece, sizeof(struct header));
}

static struct vb_decision *make_vote(struct vb_comm *comm, struct vb_group *members, int flag)
{
    const struct vb_group *failed = vb_comm_failed(comm);
    struct vb_decision *vote = vb_alloc_zeroed(1, size_with(failed->size));
    *vote = (struct vb_decision){
        .flags = {-1, -1}, .acknowledged = comm->acknowledged, .failed_count = failed->size};
    vote->flags[comm->is_inter && !comm->is_low] = flag;
    for (int at = 0; at < failed->size; at++)
        vote->failed[at] = vb_group_rank_of(members, vb_group_peer_id(failed, at));
    return vote;
}

void vb_consensus_start(struct vb_comm *comm, int flag, vb_decision_receiver *decided,
                        void *argument)
{
    struct vb_group *low = comm->is_low ? comm->group : comm->remote;
    struct vb_group *high = comm->is_low ? comm->remote : comm->group;
    struct vb_group *members = comm->is_inter ? vb_group_union(low, high) : vb_group_retain(low);
    struct agreement *agreement = VB_NEW(struct agreement);
    *agreement = (struct agreement){
        .context = comm->context,
        .number = comm->agreements++,
        .members = members,
        .decided = decided,
        .argument = argument,
        .vote = make_vote(comm, members, flag),
        .tallies = vb_alloc_zeroed(members->size, sizeof(struct vote_count)),
        .flags = {-1, -1},
    };
    vb_list_append(&agreements, &agreement->link);
    struct vb_key key = key_of(agreement->context, agreement->number);
    vb_map_put(&agreements_by_key, key, agreement);
    count_vote(agreement, members->rank, agreement->vote);
    for (struct message *next = vb_map_remove(&early_messages, key), *message; (message = next);) {
        next = message->next;
        read_message(agreement, message);
        discard(message);
    }
    advance(agreement);
}

static struct vb_peer *awaited_in(const struct agreement *agreement)
{
    bool coordinating = agreement->coordinator == agreement->members->rank;
    return peer_of(agreement, coordinating ? agreement->next_unheard : agreement->coordinator);
}

struct vb_peer *vb_consensus_awaited(const struct vb_comm *comm, uint32_t number)
{
    const struct agreement *agreement =
        vb_map_get(&agreements_by_key, key_of(comm->context, number));
    return agreement ? awaited_in(agreement) : NULL;
}

void vb_consensus_settle(void)
{
    VB_WAIT_UNTIL(
        &vb_main_endpoint,
        vb_list_is_empty(&agreements) ||
            !(vb_waiter.peer = awaited_in(VB_CONTAINER(agreements.next, struct agreement, link))));
}
