#include "coll/relay.h"
#include "coll/algorithms.h"
#include "coll/errors.h"
#include "coll/spans.h"
#include "util/memory.h"

#define ROUND_PAIRINGS 128        // At a time; or one for each of a host's ranks, if that is more.
#define SERVER_ROOM (16 * VB_MIB) // For each of a server's two buffers.
#define LARGEST_BLOCK (4 * VB_KIB)

// Comes before each block where they vary. Empty ones are left out. Ranks are numbered on their
// hosts, which fits: hosts of over 4,096 ranks relay nothing.
struct block_header {
    uint16_t from, to, bytes;
};

// The bytes of a bundle: all that one rank sends to one host, or receives from it.
struct bundle_sizes {
    int32_t sent, received;
};

struct relay {
    struct vb_team ours, theirs;
    struct vb_hosts hosts, partners;
    struct vb_blocks send, receive;
    bool varies, is_in_place;
    int64_t limit;
    int pairings, per_server;
    // Where blocks vary: ours by server, and those of the pairings that we serve by local rank.
    struct bundle_sizes *own_sizes, *served_sizes;
    // Only a server has `outgoing`. Our own bundles use `incoming` while a server has no need of
    // it.
    struct vb_items outgoing, incoming;
    struct receiver_share {
        char *next, *end;
    } * shares; // By local rank, while varied blocks are sorted.
};

static int64_t largest_relayed_block(const struct vb_exchange *exchange)
{
    int64_t largest = vb_max(exchange->hosts->largest, exchange->their_hosts->largest);
    return vb_min(LARGEST_BLOCK, SERVER_ROOM / (vb_max(largest, ROUND_PAIRINGS) * largest));
}

bool vb_can_relay(const struct vb_exchange *exchange, const struct vb_blocks *send,
                  const struct vb_blocks *receive)
{
    const struct vb_hosts *ours = exchange->hosts, *theirs = exchange->their_hosts;
    if (vb_max(ours->count, theirs->count) == 1 || vb_max(ours->largest, theirs->largest) == 1)
        return false;
    if (receive->counts)
        return true;
    int64_t sent = vb_block_bytes(vb_is_in_place(send) ? receive : send, 0);
    return vb_max(sent, vb_block_bytes(receive, 0)) <= largest_relayed_block(exchange);
}

// The other host, or -1 if that pairing relays nothing of ours.
static int partner_in(const struct relay *relay, int pairing)
{
    int host = pairing - relay->hosts.ours + (pairing < relay->hosts.ours ? relay->pairings : 0);
    bool is_direct = relay->varies && host == relay->partners.ours;
    return host < relay->partners.count && !is_direct ? host : -1;
}

static int server_of(const struct relay *relay, int pairing)
{
    return pairing % relay->hosts.local_size;
}

static bool serves(const struct relay *relay, int pairing)
{
    return server_of(relay, pairing) == relay->hosts.local_rank;
}

static int index_of_sizes(const struct relay *relay, int local_rank, int pairing)
{
    return local_rank * relay->per_server + pairing / relay->hosts.local_size;
}

// Of our own bundles, or of any local rank's in a pairing that we serve.
static struct bundle_sizes sizes_in(const struct relay *relay, int pairing, int local_rank)
{
    if (relay->varies && local_rank == relay->hosts.local_rank)
        return relay->own_sizes[index_of_sizes(relay, server_of(relay, pairing), pairing)];
    int host = partner_in(relay, pairing);
    if (host < 0)
        return (struct bundle_sizes){0};
    if (relay->varies)
        return relay->served_sizes[index_of_sizes(relay, local_rank, pairing)];
    int ranks = vb_host_size(&relay->partners, host);
    return (struct bundle_sizes){(int32_t)vb_blocks_bytes(&relay->send, ranks),
                                 (int32_t)vb_blocks_bytes(&relay->receive, ranks)};
}

static bool is_relayed(const struct relay *relay, int64_t bytes)
{
    return bytes > 0 && bytes <= relay->limit;
}

static char *move_block(struct vb_items block, char *packed, bool packing)
{
    struct vb_cursor cursor = vb_items_cursor(block);
    if (packing)
        vb_cursor_pack(&cursor, packed, cursor.size);
    else
        vb_cursor_unpack(&cursor, packed, cursor.size);
    return packed + cursor.size;
}

// The step has the pairing, and the bundle.
static int move_bundle(const struct vb_action *step, bool packing)
{
    const struct relay *relay = vb_step_state(step);
    struct vb_spans spans = vb_spans_of(packing ? &relay->send : &relay->receive, &relay->partners,
                                        partner_in(relay, step->peer), 1);
    char *packed = step->from.buffer;
    for (struct vb_items span; !relay->varies && vb_spans_next(&spans, &span);)
        packed = move_block(span, packed, packing);
    for (int index = 0, own = relay->hosts.local_rank; spans.left; index++) {
        int rank = vb_spans_next_rank(&spans);
        struct vb_items block = vb_block(spans.blocks, rank);
        if (!is_relayed(relay, vb_items_bytes(block)))
            continue;
        struct block_header header = {packing ? own : index, packing ? index : own,
                                      vb_items_bytes(block)};
        if (packing)
            memcpy(packed, &header, sizeof header);
        else if (memcmp(packed, &header, sizeof header) != 0)
            return vb_coll_sizes_differ(rank, false);
        packed = move_block(block, packed + sizeof header, packing);
    }
    return MPI_SUCCESS;
}

static int pack_bundle(const struct vb_action *step)
{
    return move_bundle(step, true);
}

static int unpack_bundle(const struct vb_action *step)
{
    return move_bundle(step, false);
}

static void transpose(const struct relay *relay, struct vb_items from, char *to)
{
    int64_t bytes = vb_block_bytes(&relay->receive, 0), receivers = relay->hosts.local_size;
    int64_t senders = from.count / bytes / receivers;
    for (int64_t receiver = 0; receiver < receivers; receiver++)
        for (int64_t sender = 0; sender < senders; sender++, to += bytes)
            memcpy(to, from.buffer + (sender * receivers + receiver) * bytes, bytes);
}

// False if the blocks are not what their receivers expect.
static bool sort_by_header(const struct relay *relay, int pairing, struct vb_items from, char *to)
{
    for (int index = 0; index < relay->hosts.local_size; index++) {
        relay->shares[index].next = to;
        relay->shares[index].end = to += sizes_in(relay, pairing, index).received;
    }
    struct block_header header;
    for (int64_t done = 0, bytes; done < from.count; done += bytes) {
        if (from.count - done < (int64_t)sizeof header)
            return false;
        memcpy(&header, from.buffer + done, sizeof header);
        bytes = (int64_t)sizeof header + header.bytes;
        if (header.to >= relay->hosts.local_size || bytes > from.count - done)
            return false;
        struct receiver_share *share = &relay->shares[header.to];
        if (bytes > share->end - share->next)
            return false;
        memcpy(share->next, from.buffer + done, bytes);
        share->next += bytes;
    }
    return true;
}

static int partners_server(const struct relay *relay, int pairing)
{
    int host = partner_in(relay, pairing);
    return vb_host_member(&relay->partners, host, pairing % vb_host_size(&relay->partners, host));
}

// Turns the senders' bundles, in `incoming`, into the receivers', at the same place in `outgoing`.
static int sort_by_receiver(const struct vb_action *step)
{
    const struct relay *relay = vb_step_state(step);
    char *to = relay->outgoing.buffer + (step->from.buffer - relay->incoming.buffer);
    if (!relay->varies)
        transpose(relay, step->from, to);
    else if (!sort_by_header(relay, step->peer, step->from, to))
        return vb_coll_sizes_differ(partners_server(relay, step->peer), false);
    return MPI_SUCCESS;
}

// A pairing's place in a round's buffers. The bundles of both directions take turns there.
struct pairing_place {
    int pairing;
    struct bundle_sizes own;
    int64_t sent, received; // By the whole host, if we are the server.
    int64_t own_start, served_start;
};

static struct pairing_place next_place(const struct relay *relay, const struct pairing_place *last)
{
    int pairing = last->pairing + 1;
    struct pairing_place place = {
        .pairing = pairing,
        .own_start = last->own_start + vb_max(last->own.sent, last->own.received),
        .served_start = last->served_start + vb_max(last->sent, last->received)};
    if (pairing == relay->pairings)
        return place;
    place.own = sizes_in(relay, pairing, relay->hosts.local_rank);
    for (int index = 0; serves(relay, pairing) && index < relay->hosts.local_size; index++) {
        struct bundle_sizes sizes = sizes_in(relay, pairing, index);
        place.sent += sizes.sent;
        place.received += sizes.received;
    }
    return place;
}

static struct vb_items own_bundle(const struct relay *relay, const struct pairing_place *place,
                                  bool is_sent)
{
    return vb_items_part(relay->incoming, place->own_start,
                         is_sent ? place->own.sent : place->own.received);
}

// Between the host's ranks and a pairing's server, whichever we are.
static void move_bundles(const struct relay *relay, const struct pairing_place *place,
                         bool to_server)
{
    const struct vb_hosts *hosts = &relay->hosts;
    struct vb_items own = own_bundle(relay, place, to_server);
    if (!serves(relay, place->pairing)) {
        int server = vb_local_member(hosts, server_of(relay, place->pairing));
        (to_server ? vb_team_send : vb_team_receive)(&relay->ours, server, own);
        return;
    }
    int64_t start = place->served_start;
    for (int index = 0; index < hosts->local_size; index++) {
        struct bundle_sizes sizes = sizes_in(relay, place->pairing, index);
        struct vb_items bundle =
            vb_items_part(relay->outgoing, start, to_server ? sizes.sent : sizes.received);
        if (index == hosts->local_rank)
            vb_schedule_copy(relay->ours.schedule, to_server ? bundle : own,
                             to_server ? own : bundle);
        else
            (to_server ? vb_team_receive : vb_team_send)(&relay->ours,
                                                         vb_local_member(hosts, index), bundle);
        start += bundle.count;
    }
}

static void add_call(struct relay *relay, vb_step_function *function,
                     const struct pairing_place *place, struct vb_items data)
{
    if (data.count)
        vb_schedule_call(relay->ours.schedule, function, relay, place->pairing, data);
}

static void collect(struct relay *relay, const struct pairing_place *place)
{
    add_call(relay, pack_bundle, place, own_bundle(relay, place, true));
    move_bundles(relay, place, true);
}

static void trade(struct relay *relay, const struct pairing_place *place)
{
    struct vb_items sent = vb_items_part(relay->outgoing, place->served_start, place->sent);
    struct vb_items received = vb_items_part(relay->incoming, place->served_start, place->received);
    if (!place->sent && !place->received)
        return;
    if (partner_in(relay, place->pairing) == relay->partners.ours) {
        vb_schedule_add(relay->ours.schedule,
                        (struct vb_action){.kind = VB_DO_COPY, .from = sent, .to = received});
    } else {
        vb_team_receive(&relay->theirs, partners_server(relay, place->pairing), received);
        vb_team_send(&relay->theirs, partners_server(relay, place->pairing), sent);
    }
}

static void sort(struct relay *relay, const struct pairing_place *place)
{
    add_call(relay, sort_by_receiver, place,
             vb_items_part(relay->incoming, place->served_start, place->received));
}

static void deal(struct relay *relay, const struct pairing_place *place)
{
    move_bundles(relay, place, false);
}

static void unpack(struct relay *relay, const struct pairing_place *place)
{
    add_call(relay, unpack_bundle, place, own_bundle(relay, place, false));
}

// Fills in `count` places, and one more for their end.
static void lay_out_round(const struct relay *relay, int first, int count,
                          struct pairing_place *places)
{
    struct pairing_place last = {.pairing = first - 1};
    for (int at = 0; at <= count; at++)
        last = places[at] = next_place(relay, &last);
}

// Hosts of unlike sizes have unlike rounds. None waits for ever, since the lowest pairing that is
// not done is in the present round of both its hosts.
static void plan_rounds(struct relay *relay)
{
    static void (*const phases[])(struct relay *, const struct pairing_place *) = {
        collect, trade, sort, deal, unpack};
    int local_size = relay->hosts.local_size;
    int width = local_size * (int)vb_max(1, ROUND_PAIRINGS / local_size);
    struct pairing_place *places = vb_alloc((width + 1) * sizeof *places);
    int64_t own_room = 0, served_room = 0;
    for (int first = 0; first < relay->pairings; first += width) {
        int count = (int)vb_min(width, relay->pairings - first);
        lay_out_round(relay, first, count, places);
        own_room = vb_max(own_room, places[count].own_start);
        served_room = vb_max(served_room, places[count].served_start);
    }
    relay->outgoing = vb_team_bytes(&relay->ours, served_room);
    relay->incoming = vb_team_bytes(&relay->ours, vb_max(own_room, served_room));
    for (int first = 0; first < relay->pairings; first += width) {
        int count = (int)vb_min(width, relay->pairings - first);
        lay_out_round(relay, first, count, places);
        for (size_t phase = 0; phase < VB_LENGTH(phases); phase++) {
            for (int at = 0; at < count; at++)
                phases[phase](relay, &places[at]);
            vb_schedule_wait(relay->ours.schedule);
        }
    }
    free(places);
}

// The blocks, with those that are relayed made empty. The caller frees the counts.
static struct vb_blocks direct_blocks(const struct relay *relay, struct vb_blocks blocks)
{
    const struct vb_hosts *partners = &relay->partners;
    int64_t *counts = vb_duplicate(blocks.counts, partners->size * sizeof *counts);
    for (int rank = 0; rank < partners->size; rank++)
        if (is_relayed(relay, vb_block_bytes(&blocks, rank)) &&
            vb_host_of(partners, rank) != partners->ours)
            counts[rank] = 0;
    blocks.counts = counts;
    return blocks;
}

static void plan_varied(void *state, bool has_sizes)
{
    struct relay *relay = state;
    for (int at = 0; !has_sizes && at < relay->hosts.local_size * relay->per_server; at++)
        relay->served_sizes[at] = (struct bundle_sizes){1, 1};
    plan_rounds(relay);
    struct vb_blocks send = direct_blocks(relay, relay->send);
    struct vb_blocks receive = direct_blocks(relay, relay->receive);
    if (relay->is_in_place)
        send.buffer = MPI_IN_PLACE;
    if (relay->theirs.rank < 0)
        vb_plan_alltoall_between(&relay->ours, &relay->theirs, &send, &receive);
    else
        vb_plan_alltoall(&relay->ours, VB_LINEAR, &send, &receive);
    free((void *)send.counts);
    free((void *)receive.counts);
}

static int32_t bundle_bytes(const struct relay *relay, const struct vb_blocks *blocks, int host)
{
    int64_t total = 0;
    for (int index = vb_host_size(&relay->partners, host); index-- > 0;) {
        int64_t bytes = vb_block_bytes(blocks, vb_host_member(&relay->partners, host, index));
        total += is_relayed(relay, bytes) ? (int64_t)sizeof(struct block_header) + bytes : 0;
    }
    return (int32_t)total;
}

// Each rank tells the servers of its host what it sends and what it expects. So both servers of a
// pairing know its sizes without a word between them, and one with no data takes no contact.
static void exchange_sizes(struct relay *relay)
{
    struct vb_schedule *schedule = relay->ours.schedule;
    int local_size = relay->hosts.local_size;
    relay->per_server = (relay->pairings - 1) / local_size + 1;
    size_t each = relay->per_server * sizeof(struct bundle_sizes);
    relay->own_sizes = memset(vb_schedule_alloc(schedule, local_size, each), 0, local_size * each);
    relay->served_sizes = vb_schedule_alloc(schedule, local_size, each);
    relay->shares = vb_schedule_alloc(schedule, local_size, sizeof *relay->shares);
    for (int pairing = 0; pairing < relay->pairings; pairing++) {
        int host = partner_in(relay, pairing);
        if (host >= 0)
            relay->own_sizes[index_of_sizes(relay, server_of(relay, pairing), pairing)] =
                (struct bundle_sizes){bundle_bytes(relay, &relay->send, host),
                                      bundle_bytes(relay, &relay->receive, host)};
    }
    struct vb_team host = vb_host_team(schedule, &relay->hosts);
    struct vb_blocks own = vb_blocks(relay->own_sizes, (int64_t)each, vb_type_byte);
    struct vb_blocks served = vb_blocks(relay->served_sizes, (int64_t)each, vb_type_byte);
    schedule->is_bookkeeping = true;
    vb_plan_alltoall(&host, VB_BRUCK, &own, &served);
    schedule->is_bookkeeping = false;
    vb_schedule_plan_later(schedule, plan_varied, relay);
}

void vb_plan_relayed(const struct vb_exchange *exchange, const struct vb_blocks *send,
                     const struct vb_blocks *receive)
{
    struct vb_schedule *schedule = exchange->ours.schedule;
    struct relay *relay = vb_schedule_alloc(schedule, 1, sizeof *relay);
    *relay = (struct relay){
        .ours = exchange->ours,
        .theirs = exchange->theirs,
        .hosts = *exchange->hosts,
        .partners = vb_schedule_list_hosts(schedule, exchange->their_hosts),
        .receive = vb_schedule_keep_blocks(schedule, receive, exchange->theirs.size),
        .varies = receive->counts != NULL,
        .is_in_place = vb_is_in_place(send),
        .limit = largest_relayed_block(exchange),
        .pairings = (int)vb_max(exchange->hosts->count, exchange->their_hosts->count)};
    // In place, our bundle for a host is packed before its bundle for us is unpacked.
    relay->send = relay->is_in_place
                      ? relay->receive
                      : vb_schedule_keep_blocks(schedule, send, exchange->theirs.size);
    if (relay->varies)
        exchange_sizes(relay);
    else
        plan_rounds(relay);
}
