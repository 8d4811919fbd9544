#include "mpit/traffic.h"
#include "boot/boot.h"
#include "core/comm.h"
#include "util/clock.h"
#include "util/memory.h"

// A link is slow if the host's ranks, each at this one's rate, would leave the port nine tenths
// idle. Less time than this says little: connections are made in it, and time slices lost.
#define SLOW_LINK_FACTOR 10
#define SLOW_LINK_TIME (250 * VB_MILLISECOND)

struct pair {
    // While it runs, less what the peer had counted by the last resume. Only sums matter, so they
    // may wrap.
    struct vb_sent sent;
    int64_t link_time;
};

static struct vb_map pairs; // By id.
static bool has_started, is_running;
static uint64_t link_time, received_by_link;

static struct pair *pair_with(int id)
{
    struct pair *pair = vb_map_get(&pairs, vb_key(id));
    if (!pair)
        vb_map_put(&pairs, vb_key(id), pair = VB_NEW(struct pair));
    return pair;
}

uint64_t vb_traffic_sent_to(const struct vb_comm *comm, int rank)
{
    return vb_peer_sent(vb_peer_if_known(vb_comm_peer_id(comm, rank))).bytes;
}

void vb_traffic_pause(bool pauses)
{
    has_started = true;
    is_running = !pauses;
    VB_EACH_PEER (peer) {
        struct vb_sent counted = vb_peer_sent(peer), *sent = &pair_with(peer->id)->sent;
        sent->messages += pauses ? counted.messages : -counted.messages;
        sent->bytes += pauses ? counted.bytes : -counted.bytes;
    }
}

static struct vb_sent sent_to(const struct vb_peer *main)
{
    const struct pair *pair = vb_map_get(&pairs, vb_key(main->id));
    struct vb_sent sent = vb_peer_sent(is_running ? main : NULL);
    return pair ? (struct vb_sent){sent.messages + pair->sent.messages,
                                   sent.bytes + pair->sent.bytes}
                : sent;
}

void vb_traffic_add_access(const struct vb_observation *call, int64_t bytes)
{
    int id = vb_window_peer_id(call->owner, call->ranks[VB_OUTGOING]);
    if (id < 0)
        return;
    struct pair *pair = pair_with(vb_peer_get(id)->id);
    pair->sent.messages++;
    pair->sent.bytes += bytes;
}

void vb_traffic_add_link_time(const struct vb_peer *peer, int64_t time)
{
    pair_with(peer->id)->link_time += time;
    link_time += time;
}

void vb_traffic_add_match(const struct vb_transfer *receive)
{
    if (!receive->peer->main->transport->is_local)
        received_by_link += receive->size;
}

// Of this job's other ranks: ids beyond those mean nothing to the rank that prints.
static bool is_other_rank(const struct vb_peer *peer)
{
    return peer->id < vb_boot.size && !vb_peer_is_self(peer);
}

static uint64_t link_bytes(void)
{
    uint64_t bytes = received_by_link;
    VB_EACH_PEER (peer)
        bytes += !peer->transport->is_local ? sent_to(peer).bytes : 0;
    return bytes;
}

static const struct vb_peer *heaviest(void)
{
    const struct vb_peer *found = NULL;
    VB_EACH_PEER (peer)
        if (has_started && is_other_rank(peer) &&
            sent_to(peer).bytes > (found ? sent_to(found).bytes : 0))
            found = peer;
    return found;
}

static uint64_t heaviest_rank(void)
{
    const struct vb_peer *peer = heaviest();
    return peer ? peer->id : 0;
}

static uint64_t heaviest_bytes(void)
{
    const struct vb_peer *peer = heaviest();
    return peer ? sent_to(peer).bytes : 0;
}

VB_COMPUTED_COUNTER(heaviest_rank, "stats_heaviest_peer", VB_LEVEL,
                    "The rank in MPI_COMM_WORLD to which this one has sent the most bytes. Needs "
                    "VERBATIM_STATS=1.");
VB_COMPUTED_COUNTER(heaviest_bytes, "stats_heaviest_peer_bytes", VB_LEVEL,
                    "The bytes sent to the heaviest peer. Needs VERBATIM_STATS=1.");
VB_COUNTER(link_time, "stats_link_time", VB_NANOSECONDS,
           "Time in MPI with nothing to do while bulk data crossed the network. Needs "
           "VERBATIM_STATS=1.");
VB_COMPUTED_COUNTER(link_bytes, "stats_link_bytes", VB_BYTES,
                    "Bytes sent over the network, and those of rendezvous messages received from "
                    "it. Needs VERBATIM_STATS=1.");

// All bytes are set against only that time, so the rate is never too low.
static void judge_link(struct vb_stats *own, struct vb_peer *peer)
{
    if (link_time < SLOW_LINK_TIME)
        peer = NULL;
    struct vb_link link = {.gigabits = 0};
    if (peer && peer->transport->describe_link)
        peer->transport->describe_link(peer, &link);
    double gigabits = 8 * (double)link_bytes() / (double)link_time;
    if (peer && gigabits * vb_boot.local_size * SLOW_LINK_FACTOR < link.gigabits)
        vb_ranking_add(&own->links,
                       (struct vb_entry){vb_format("%s on %s", link.name, vb_host_name()),
                                         {vb_boot.rank, peer->id},
                                         (double)link_time,
                                         {gigabits, link.gigabits}});
    else
        own->of_ranks->good_links.sum = 1;
}

void vb_traffic_rank(struct vb_stats *own)
{
    struct vb_peer *slowest = NULL;
    VB_EACH_PEER (peer) {
        if (!is_other_rank(peer))
            continue;
        const struct pair *pair = pair_with(peer->id);
        if (pair->sent.bytes > 0)
            vb_ranking_add(&own->pairs, (struct vb_entry){vb_format("%s", peer->transport->name),
                                                          {vb_boot.rank, peer->id},
                                                          (double)pair->sent.bytes,
                                                          {(double)pair->sent.messages}});
        if (pair->link_time > (slowest ? pair_with(slowest->id)->link_time : 0))
            slowest = peer;
    }
    judge_link(own, slowest);
}
