// The coordinator is the first member not known to have failed. Each member tells its coordinator
// what it has, a vote or the verdict, and tells again whenever either changes. A coordinator that
// has heard from all the living, and no verdict, makes one. So a verdict that reached any survivor
// is never replaced, given that packets from failed peers are ignored. When all the living have
// the verdict, the coordinator lets them forget.
#include "comm/consensus.h"
#include "boot/boot.h"
#include "boot/wire.h"
#include "comm/packets.h"
#include "p2p/p2p.h"
#include "p2p/wait.h"
#include "util/memory.h"
#include <string.h>

enum word { NOTHING, VOTE, VERDICT, FORGET };

// A word with a long list of failures takes several packets.
struct header {
    uint64_t context;
    uint32_t number;
    uint16_t word;
    uint16_t continued;
};

#define PIECE_BYTES (VB_PACKET_SMALL - sizeof(struct header))

struct letter {
    struct letter *next; // Among those that came before their agreement started here.
    struct vb_peer *from;
    struct header header;
    struct vb_buffer bytes;
};

struct agreement {
    struct vb_list link;
    uint64_t context;
    uint32_t number;
    struct vb_group *members;
    vb_verdict_receiver *decided;
    void *argument;

    struct vb_verdict *vote, *verdict;
    int coordinator;
    enum word told; // To the coordinator, or by it to all.

    // For when this process coordinates.
    struct tally {
        uint8_t heard; // enum word
        int acknowledgements;
    } * tallies;
    int voters, flags[2];
    int next_unheard; // No living member before it is awaited.
};

static struct vb_list agreements = VB_LIST_INIT(agreements);
static struct vb_map agreements_by_key, early_letters;
static struct vb_map unfinished_letters; // By the sender's id.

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

static void send_letter(struct vb_peer *to, struct header header, const void *bytes, size_t size)
{
    size_t sent = 0;
    do {
        size_t piece = vb_min((int64_t)(size - sent), PIECE_BYTES);
        header.continued = sent + piece < size;
        vb_packet_send(to, VB_PACKET_AGREEMENT, &header, sizeof header,
                       piece ? (const char *)bytes + sent : NULL, piece, true);
        sent += piece;
    } while (sent < size);
}

static size_t size_with(int failed_count)
{
    return sizeof(struct vb_verdict) + failed_count * sizeof(int32_t);
}

static void tell(const struct agreement *agreement, int member, enum word word)
{
    struct header header = {agreement->context, agreement->number, word, false};
    const struct vb_verdict *body = word == VOTE ? agreement->vote : agreement->verdict;
    send_letter(peer_of(agreement, member), header, body,
                word == FORGET ? 0 : size_with(body->failed_count));
}

static void tell_all(const struct agreement *agreement, enum word word)
{
    for (int member = 0; member < agreement->members->size; member++)
        if (member != agreement->members->rank)
            tell(agreement, member, word);
}

static void count_vote(struct agreement *agreement, int member, const struct vb_verdict *vote)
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

// Takes the verdict's memory.
static void adopt(struct agreement *agreement, struct vb_verdict *verdict)
{
    agreement->verdict = verdict;
    agreement->tallies[agreement->members->rank].heard = VERDICT;
    agreement->next_unheard = 0;
    learn_of_failures(agreement, verdict->failed, verdict->failed_count);
    struct vb_group_builder builder = {0};
    for (int at = 0; at < verdict->failed_count; at++)
        vb_group_add(&builder, vb_group_peer_id(agreement->members, verdict->failed[at]));
    struct vb_group *failed = vb_group_finish(&builder, NULL);
    agreement->decided(agreement->argument, verdict, failed);
    vb_group_release(failed);
}

static struct vb_verdict *make_verdict(const struct agreement *agreement)
{
    struct vb_verdict *verdict = vb_alloc_zeroed(1, size_with(vb_peers.failures));
    verdict->context = vb_context_new();
    memcpy(verdict->flags, agreement->flags, sizeof verdict->flags);
    for (int member = 0; member < agreement->members->size; member++) {
        if (!has_failed(agreement, member))
            continue;
        verdict->failed[verdict->failed_count++] = member;
        verdict->unacknowledged |= agreement->tallies[member].acknowledgements < agreement->voters;
    }
    return verdict;
}

static bool all_have_said(struct agreement *agreement, enum word word)
{
    int *member = &agreement->next_unheard;
    while (*member < agreement->members->size &&
           (agreement->tallies[*member].heard >= word || has_failed(agreement, *member)))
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
    free(agreement->verdict);
    free(agreement->tallies);
    free(agreement);
}

static void coordinate(struct agreement *agreement)
{
    if (!agreement->verdict && all_have_said(agreement, VOTE))
        adopt(agreement, make_verdict(agreement));
    if (!agreement->verdict)
        return;
    if (agreement->told != VERDICT)
        tell_all(agreement, agreement->told = VERDICT);
    if (all_have_said(agreement, VERDICT))
        forget(agreement);
}

static void advance(struct agreement *agreement)
{
    for (; has_failed(agreement, agreement->coordinator); agreement->coordinator++)
        agreement->told = NOTHING;
    enum word word = agreement->verdict ? VERDICT : VOTE;
    if (agreement->coordinator == agreement->members->rank)
        coordinate(agreement);
    else if (agreement->told != word)
        tell(agreement, agreement->coordinator, agreement->told = word);
}

static void discard(struct letter *letter)
{
    vb_buffer_free(&letter->bytes);
    free(letter);
}

static bool is_well_formed(const struct vb_verdict *body, size_t size, int member_count)
{
    if (size < sizeof *body || body->failed_count < 0 || size != size_with(body->failed_count))
        return false;
    for (int at = 0; at < body->failed_count; at++)
        if (body->failed[at] < 0 || body->failed[at] >= member_count)
            return false;
    return body->acknowledged <= body->failed_count;
}

static void read_letter(struct agreement *agreement, const struct letter *letter)
{
    int member = vb_group_rank_of(agreement->members, letter->from->id);
    const struct vb_verdict *body = (const void *)vb_buffer_front(&letter->bytes);
    size_t size = vb_buffer_size(&letter->bytes);
    if (member == MPI_UNDEFINED || !is_well_formed(body, size, agreement->members->size)) {
        vb_peer_reject(letter->from, "a vote that does not fit its communicator");
    } else if (letter->header.word == VOTE) {
        count_vote(agreement, member, body);
    } else {
        agreement->tallies[member].heard = VERDICT;
        if (!agreement->verdict)
            adopt(agreement, vb_duplicate(body, size));
    }
}

static void deliver(struct letter *letter)
{
    struct header header = letter->header;
    struct vb_key key = key_of(header.context, header.number);
    struct agreement *agreement = vb_map_get(&agreements_by_key, key);
    if (!agreement && header.word == VOTE) {
        letter->next = vb_map_get(&early_letters, key);
        vb_map_put(&early_letters, key, letter);
        return;
    }
    if (!agreement && header.word == VERDICT) { // It needed our vote, so we have forgotten it.
        header.word = FORGET;
        send_letter(letter->from, header, NULL, 0);
    } else if (agreement && header.word == FORGET && agreement->verdict) {
        forget(agreement);
    } else if (agreement && header.word != FORGET) {
        read_letter(agreement, letter);
        advance(agreement);
    }
    discard(letter);
}

static void receive_piece(struct vb_peer *from, uint8_t kind VB_UNUSED, const void *bytes,
                          size_t size)
{
    if (from->failure)
        return;
    const struct header *header = bytes;
    struct letter *letter = vb_map_remove(&unfinished_letters, vb_key(from->id));
    if (!letter)
        letter = vb_duplicate(&(struct letter){.from = from, .header = *header}, sizeof *letter);
    vb_buffer_append(&letter->bytes, header + 1, size - sizeof *header);
    if (header->continued)
        vb_map_put(&unfinished_letters, vb_key(from->id), letter);
    else
        deliver(letter);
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
    vb_packet_listen(VB_PACKET_AGREEMENT, receive_piece, sizeof(struct header));
}

static struct vb_verdict *make_vote(struct vb_comm *comm, struct vb_group *members, int flag)
{
    const struct vb_group *failed = vb_comm_failed(comm);
    struct vb_verdict *vote = vb_alloc_zeroed(1, size_with(failed->size));
    *vote = (struct vb_verdict){
        .flags = {-1, -1}, .acknowledged = comm->acknowledged, .failed_count = failed->size};
    vote->flags[comm->is_inter && !comm->is_low] = flag;
    for (int at = 0; at < failed->size; at++)
        vote->failed[at] = vb_group_rank_of(members, vb_group_peer_id(failed, at));
    return vote;
}

void vb_consensus_start(struct vb_comm *comm, int flag, vb_verdict_receiver *decided,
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
        .tallies = vb_alloc_zeroed(members->size, sizeof(struct tally)),
        .flags = {-1, -1},
    };
    vb_list_append(&agreements, &agreement->link);
    struct vb_key key = key_of(agreement->context, agreement->number);
    vb_map_put(&agreements_by_key, key, agreement);
    count_vote(agreement, members->rank, agreement->vote);
    for (struct letter *next = vb_map_remove(&early_letters, key), *letter; (letter = next);) {
        next = letter->next;
        read_letter(agreement, letter);
        discard(letter);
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

void vb_consensus_settle(struct vb_endpoint *endpoint)
{
    VB_WAIT_UNTIL(endpoint, vb_list_is_empty(&agreements) ||
                                !(vb_waiter.peer = awaited_in(
                                      VB_CONTAINER(agreements.next, struct agreement, link))));
}
