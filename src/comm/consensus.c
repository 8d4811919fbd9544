// Runs comm/agreement.h over packets. An announcement is an agreement that starts decided.
#include "comm/consensus.h"
#include "boot/wire.h"
#include "comm/agreement.h"
#include "comm/packets.h"
#include "p2p/p2p.h"
#include "p2p/wait.h"
#include "util/memory.h"

#define RADIX 8

// In place of an agreement's number, which has 32 bits.
#define ANNOUNCEMENT (UINT64_C(1) << 32)

// A long message takes several packets.
struct header {
    struct vb_key key; // The context and the number.
    uint64_t continued;
};

#define PIECE_BYTES (VB_PACKET_SMALL - sizeof(struct header))

struct message {
    struct message *next; // Among those that came before their agreement started here.
    struct vb_peer *from;
    struct vb_bytes bytes;
};

struct consensus {
    struct vb_agreement agreement;
    struct vb_list link;
    struct vb_key key;
    struct vb_group *members;
    vb_decision_receiver *decided;
    void *argument;
};

static struct vb_list agreements = VB_LIST_INIT(agreements);
static struct vb_list announcements = VB_LIST_INIT(announcements);
static struct vb_map by_key, early_messages;
static struct vb_map unfinished_messages; // By the sender's id.
static vb_announcement_handler *announcement_handler;

static struct consensus *consensus_of(struct vb_agreement *agreement)
{
    return VB_CONTAINER(agreement, struct consensus, agreement);
}

static struct vb_peer *peer_of(const struct consensus *consensus, int member)
{
    return vb_peer_get(vb_group_peer_id(consensus->members, member));
}

static void send_pieces(struct vb_peer *peer, struct vb_key key, const void *bytes, size_t size)
{
    struct header header = {key, true};
    for (size_t sent = 0; header.continued; sent += PIECE_BYTES) {
        header.continued = size - sent > PIECE_BYTES;
        vb_packet_send(peer, VB_PACKET_AGREEMENT, &header, sizeof header,
                       (const char *)bytes + sent, header.continued ? PIECE_BYTES : size - sent,
                       true);
    }
}

static void send_message(struct vb_agreement *agreement, int member,
                         const struct vb_agreement_message *message, size_t size)
{
    const struct consensus *consensus = consensus_of(agreement);
    send_pieces(peer_of(consensus, member), consensus->key, message, size);
}

static size_t size_with(int failed_count)
{
    return sizeof(struct vb_decision) + failed_count * sizeof(int32_t);
}

static void decide(struct vb_agreement *agreement)
{
    const struct vb_member_set *failed = &agreement->failed;
    struct vb_decision *decision = vb_alloc(size_with(failed->count));
    *decision = (struct vb_decision){.context = vb_context_new(),
                                     .flags = {agreement->flags[0], agreement->flags[1]},
                                     .failed_count = failed->count};
    for (int at = 0; at < failed->count; at++) {
        decision->failed[at] = failed->members[at];
        decision->unacknowledged |=
            !vb_member_set_has(&agreement->acknowledged, failed->members[at]);
    }
    vb_agreement_adopt(agreement, decision, size_with(failed->count));
    free(decision);
}

static void pass_decision_on(struct vb_agreement *agreement)
{
    const struct consensus *consensus = consensus_of(agreement);
    const struct vb_decision *decision = agreement->decision;
    struct vb_group_builder builder = {0};
    for (int at = 0; at < decision->failed_count; at++)
        vb_group_add(&builder, vb_group_peer_id(consensus->members, decision->failed[at]));
    struct vb_group *failed = vb_group_finish(&builder, NULL);
    consensus->decided(consensus->argument, decision, failed);
    vb_group_release(failed);
}

static void fail_peer(struct vb_agreement *agreement, int member)
{
    vb_peer_fail(peer_of(consensus_of(agreement), member),
                 "another member of a communicator has found it to have failed.");
}

static void advance(struct consensus *consensus)
{
    vb_agreement_advance(&consensus->agreement);
    if (!consensus->agreement.is_over)
        return;
    vb_list_remove(&consensus->link);
    vb_map_remove(&by_key, consensus->key);
    vb_group_release(consensus->members);
    vb_agreement_clear(&consensus->agreement);
    free(consensus);
}

static const struct vb_agreement_message *body_of(const struct message *message)
{
    return (const void *)vb_bytes_front(&message->bytes);
}

static void discard(struct message *message)
{
    vb_bytes_free(&message->bytes);
    free(message);
}

static bool is_decision(const struct vb_decision *decision, size_t size, int member_count)
{
    if (size < sizeof *decision || decision->failed_count < 0 ||
        size != size_with(decision->failed_count))
        return false;
    for (int at = 0; at < decision->failed_count; at++)
        if (decision->failed[at] < 0 || decision->failed[at] >= member_count)
            return false;
    return true;
}

static void read_message(struct consensus *consensus, struct message *message)
{
    const struct vb_agreement_message *body = body_of(message);
    int size = consensus->members->size;
    int member = vb_group_rank_of(consensus->members, message->from->id);
    if (member != MPI_UNDEFINED &&
        vb_agreement_message_fits(body, vb_bytes_size(&message->bytes), size) &&
        (consensus->agreement.decision || body->step != VB_AGREE_DECISION ||
         is_decision((const void *)(body + 1), body->decision_bytes, size)))
        vb_agreement_receive(&consensus->agreement, member, body);
    else
        vb_peer_reject(message->from, "a vote that does not fit its communicator");
    discard(message);
}

static void keep_early(struct vb_key key, struct message *message)
{
    message->next = vb_map_get(&early_messages, key);
    vb_map_put(&early_messages, key, message);
}

// Of one that is not under way here. A decision needed our vote, so it has started.
static bool is_early(struct vb_key key, enum vb_agreement_step step)
{
    if (key.low == ANNOUNCEMENT || (step != VB_AGREE_ASK && step != VB_AGREE_VOTE))
        return false;
    const struct vb_comm *comm = vb_comm_find(key.high);
    return comm ? (int32_t)((uint32_t)key.low - comm->agreements) >= 0
                : !vb_context_is_retired(key.high);
}

static void deliver(struct vb_key key, struct message *message)
{
    struct consensus *consensus = vb_map_get(&by_key, key);
    const struct vb_agreement_message *body = body_of(message);
    size_t size = vb_bytes_size(&message->bytes);
    if (consensus) {
        read_message(consensus, message);
        advance(consensus);
        return;
    }
    if (!vb_agreement_message_fits(body, size, INT32_MAX)) {
        vb_peer_reject(message->from, "a vote that does not fit its communicator");
    } else if (is_early(key, body->step)) {
        keep_early(key, message);
        return;
    } else if (body->step != VB_AGREE_FORGET) {
        if (key.low == ANNOUNCEMENT && body->step == VB_AGREE_DECISION) {
            keep_early(key, message);
            announcement_handler(message->from, key.high, body + 1, body->decision_bytes);
            if (!vb_map_remove(&early_messages, key))
                return;
        }
        struct vb_agreement_message answer = {.step = VB_AGREE_FORGET};
        send_pieces(message->from, key, &answer, sizeof answer);
    }
    discard(message);
}

static void receive_piece(struct vb_peer *from, uint8_t kind VB_UNUSED, const void *bytes,
                          size_t size)
{
    const struct header *header = bytes;
    struct message *message = vb_map_remove(&unfinished_messages, vb_key(from->id));
    if (!message)
        message = vb_duplicate(&(struct message){.from = from}, sizeof *message);
    vb_bytes_append(&message->bytes, header + 1, size - sizeof *header);
    if (header->continued)
        vb_map_put(&unfinished_messages, vb_key(from->id), message);
    else if (from->failure && header->key.low != ANNOUNCEMENT)
        discard(message);
    else
        deliver(header->key, message);
}

static void note_failure(struct consensus *consensus, const struct vb_peer *peer)
{
    int member = vb_group_rank_of(consensus->members, peer->id);
    if (member != MPI_UNDEFINED && member != consensus->members->rank)
        vb_member_set_add(&consensus->agreement.failed, member);
}

static void advance_all(struct vb_peer *failed)
{
    struct vb_list *lists[] = {&announcements, &agreements};
    for (size_t at = 0; at < VB_LENGTH(lists); at++)
        VB_LIST_EACH (link, lists[at]) {
            note_failure(VB_CONTAINER(link, struct consensus, link), failed);
            advance(VB_CONTAINER(link, struct consensus, link));
        }
}

void vb_consensus_listen(void)
{
    static struct vb_failure_listener listener = {.peer_failed = advance_all};
    vb_listen_for_failures(&listener);
    vb_packet_listen_exclusively(VB_PACKET_AGREEMENT, receive_piece, sizeof(struct header));
}

void vb_listen_for_announcements(vb_announcement_handler *handler)
{
    announcement_handler = handler;
}

struct vb_group *vb_comm_members(struct vb_comm *comm)
{
    struct vb_group *low = comm->is_low ? comm->group : comm->remote;
    struct vb_group *high = comm->is_low ? comm->remote : comm->group;
    return comm->is_inter ? vb_group_union(low, high) : vb_group_retain(low);
}

// Takes the reference to `members`.
static struct consensus *new_consensus(struct vb_key key, struct vb_group *members,
                                       const struct vb_agreement_calls *calls)
{
    struct consensus *consensus = VB_NEW(struct consensus);
    *consensus = (struct consensus){
        .agreement = {calls, members->rank, members->size, RADIX, .flags = {-1, -1}},
        .key = key,
        .members = members};
    vb_list_append(key.low == ANNOUNCEMENT ? &announcements : &agreements, &consensus->link);
    vb_map_put(&by_key, key, consensus);
    if (vb_peers.failures)
        VB_EACH_PEER (peer)
            if (peer->failure)
                note_failure(consensus, peer);
    return consensus;
}

static void read_early_messages(struct consensus *consensus)
{
    for (struct message *next = vb_map_remove(&early_messages, consensus->key), *message;
         (message = next);) {
        next = message->next;
        read_message(consensus, message);
    }
}

void vb_consensus_start(struct vb_comm *comm, int flag, vb_decision_receiver *decided,
                        void *argument)
{
    static const struct vb_agreement_calls calls = {send_message, decide, pass_decision_on,
                                                    fail_peer};
    struct consensus *consensus = new_consensus((struct vb_key){comm->context, comm->agreements++},
                                                vb_comm_members(comm), &calls);
    consensus->decided = decided;
    consensus->argument = argument;
    consensus->agreement.flags[comm->is_inter && !comm->is_low] = flag;
    for (int at = 0; at < comm->acknowledged; at++)
        vb_member_set_add(&consensus->agreement.acknowledged,
                          vb_group_rank_of(consensus->members, vb_group_peer_id(comm->failed, at)));
    read_early_messages(consensus);
    advance(consensus);
}

// The nearest member in the direction, which is 1 or -1, that we have not found to have failed.
static void inform_next(struct consensus *consensus, int direction)
{
    const struct vb_group *members = consensus->members;
    for (int step = 1; step < members->size; step++) {
        int member = (members->rank + direction * step + members->size) % members->size;
        if (!peer_of(consensus, member)->failure) {
            vb_agreement_inform(&consensus->agreement, member);
            return;
        }
    }
}

// The tree passes by a member whose connection to its parent is down, but that one must hear too:
// so each also tells the two next to it, and takes nobody's word that a peer has failed.
void vb_announce(uint64_t context, struct vb_group *members, const void *bytes, size_t size)
{
    static const struct vb_agreement_calls calls = {.send = send_message};
    struct consensus *consensus =
        new_consensus((struct vb_key){context, ANNOUNCEMENT}, vb_group_retain(members), &calls);
    vb_agreement_adopt(&consensus->agreement, bytes, size);
    read_early_messages(consensus);
    inform_next(consensus, 1);
    inform_next(consensus, -1);
    advance(consensus);
}

static struct vb_peer *awaited_in(const struct consensus *consensus)
{
    return peer_of(consensus, vb_agreement_awaited(&consensus->agreement));
}

struct vb_peer *vb_consensus_awaited(const struct vb_comm *comm, uint32_t number)
{
    const struct consensus *consensus = vb_map_get(&by_key, (struct vb_key){comm->context, number});
    return consensus ? awaited_in(consensus) : NULL;
}

static void settle(struct vb_list *list)
{
    VB_WAIT_UNTIL(&vb_main_endpoint, vb_list_is_empty(list) ||
                                         !(vb_waiter.peer = awaited_in(
                                               VB_CONTAINER(list->next, struct consensus, link))));
}

void vb_announcements_settle(void)
{
    settle(&announcements);
}

void vb_consensus_settle(void)
{
    settle(&agreements);
    settle(&announcements);
}
