// Latency and bandwidth, of bare verbs and of the library. One clock times both, and bounds each
// measurement by time, so that a slow link takes little longer than a fast one.
#include "tools/info/check_peer.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <math.h>
#include <stdio.h>
#include <string.h>

#define MOST_TRIPS 1000
#define LATENCY_SECONDS 0.1

// A batch grows until it is long enough to be a sustained transfer, whose start and end hardly
// count.
#define FIRST_BATCH (4 * VB_KIB)
#define LARGEST_BATCH (64 * VB_MIB)
#define BATCH_GROWTH 4
#define LONG_BATCH_SECONDS 0.02
#define LONG_BATCH_TRIPS 8
#define LONG_BATCHES 3
#define BANDWIDTH_SECONDS 0.75 // No batch begins later.

#define MESSAGE_SIZE VB_MIB

// Sends that many bytes and waits until they have arrived; with 0, makes a round trip. False if it
// fails.
typedef bool transfer_function(void *subject, int64_t bytes);

static double seconds_since(int64_t start)
{
    return (double)(vb_now() - start) / VB_SECOND;
}

// 0 after a failure.
static double time_batch(transfer_function *transfer, void *subject, int64_t bytes)
{
    int64_t start = vb_now();
    return transfer(subject, bytes) ? fmax(seconds_since(start), 1e-9) : 0;
}

// The least time one way, as perftest's t_min. 0 after a failure.
static double time_latency(transfer_function *transfer, void *subject)
{
    double best = INFINITY;
    int64_t first = vb_now();
    for (int trip = 0; best > 0 && trip < MOST_TRIPS; trip++) {
        best = fmin(best, time_batch(transfer, subject, 0) / 2);
        if (trip > 0 && seconds_since(first) > LATENCY_SECONDS)
            break;
    }
    return best;
}

// The best rate among the largest batches: a small one might slip through a lossy link. `guess` is
// a rate that spares the smallest batches, or 0. Gives 0 after a failure.
static double time_bandwidth(transfer_function *transfer, void *subject, double guess)
{
    double round_trip = time_batch(transfer, subject, 8);
    if (round_trip > 0)
        round_trip = fmin(round_trip, time_batch(transfer, subject, 8));
    if (round_trip == 0)
        return 0;
    double long_time = LONG_BATCH_SECONDS + LONG_BATCH_TRIPS * round_trip;
    int64_t first = vb_now(), bytes = FIRST_BATCH;
    while (bytes < LARGEST_BATCH &&
           (double)bytes * BATCH_GROWTH < guess * fmin(long_time, BANDWIDTH_SECONDS))
        bytes *= BATCH_GROWTH;
    double expected = INFINITY, best = 0;
    for (int long_batches = 0; long_batches < LONG_BATCHES;) {
        double taken = time_batch(transfer, subject, bytes);
        if (taken == 0)
            return 0;
        best = fmax(best, (double)bytes / taken);
        // One batch that other work has delayed does not end the growth.
        expected = fmin(expected, taken);
        double left = BANDWIDTH_SECONDS - seconds_since(first);
        if (expected < long_time && bytes < LARGEST_BATCH && expected < left) {
            bytes *= BATCH_GROWTH;
            expected *= BATCH_GROWTH;
            best = 0;
        } else {
            long_batches = expected < left ? long_batches + 1 : LONG_BATCHES;
        }
    }
    return best;
}

// Both ends give what they have measured: the lower the latency, and each its own bandwidth.
static void keep_best(const struct peer *peer, struct speed own, struct speed *best)
{
    struct speed theirs;
    if (!peer_exchange(peer, &own, &theirs, sizeof own))
        return;
    double latency = fmax(own.latency, theirs.latency);
    best->latency = best->latency > 0 ? fmin(best->latency, latency) : latency;
    best->bandwidth = fmax(best->bandwidth, fmin(own.bandwidth, theirs.bandwidth));
}

// Bare verbs.

static struct vb_ib_bare_memory memory __attribute__((aligned(4096)));
static int64_t written; // How much of the source.

static bool transfer_bare(void *bare, int64_t bytes)
{
    written = vb_max(written, vb_min(bytes, sizeof memory.source));
    return bytes ? vb_ib_bare_write(bare, bytes) : vb_ib_bare_ping(bare);
}

double time_loopback(const struct vb_ib_facts *facts, int rail, int64_t timeout_ns)
{
    struct vb_ib_bare_address endpoint;
    struct vb_ib_bare *bare =
        vb_ib_bare_open(rail, &facts->rails[rail], &memory, timeout_ns, &endpoint);
    bool works = bare && vb_ib_bare_connect(bare, &endpoint);
    double bandwidth = 0;
    // Twice, since a figure that came out low would excuse any link.
    for (int times = 0; works && times < 2; times++) {
        double figure = time_bandwidth(transfer_bare, bare, bandwidth);
        bandwidth = fmax(bandwidth, figure);
        works = figure > 0;
    }
    if (!works)
        vb_warn("bare verbs fail in loopback: %s", vb_failure());
    vb_ib_bare_close(bare);
    return bandwidth;
}

// Whether a step worked at both ends. If not, both learn why.
static bool rail_worked(const struct peer *peer, struct rail *rail, bool worked)
{
    struct link *link = peer->link;
    char own[sizeof link->cause] = "", theirs[sizeof own];
    if (!worked)
        snprintf(own, sizeof own, "on %s, %.300s",
                 peer->fabric->hosts[link->hosts[peer->own_end]].name, vb_failure());
    if (peer_agrees(peer, worked))
        return true;
    if (peer_exchange(peer, own, theirs, sizeof own)) {
        rail->is_dead = true;
        if (!link->cause[0])
            memcpy(link->cause, worked ? theirs : own, sizeof own);
    }
    return false;
}

static bool has_right_sink(const struct peer *peer, uint64_t key)
{
    int64_t written_there;
    if (!peer_exchange(peer, &written, &written_there, sizeof written))
        return true;
    char *expected = vb_alloc(sizeof memory.sink);
    fill_pattern(expected, sizeof memory.sink, key);
    bool is_right = memcmp(memory.sink, expected, written_there) == 0;
    free(expected);
    return is_right;
}

static void time_connected_rail(const struct peer *peer, struct rail *rail, struct vb_ib_bare *bare)
{
    struct speed speed = {0};
    for (int end = 0; end < 2; end++) {
        if (end == peer->own_end)
            speed.bandwidth = time_bandwidth(transfer_bare, bare, rail->bare.bandwidth);
        if (!rail_worked(peer, rail, end != peer->own_end || speed.bandwidth > 0))
            return;
    }
    if (peer->own_end == 0)
        speed.latency = time_latency(transfer_bare, bare);
    if (!rail_worked(peer, rail,
                     peer->own_end == 0 ? speed.latency > 0 && vb_ib_bare_end_pings(bare)
                                        : vb_ib_bare_echo(bare)))
        return;
    keep_best(peer, speed, &rail->bare);
    if (!peer_agrees(peer, has_right_sink(peer, !peer->own_end)))
        rail->has_wrong_bytes = !peer->link->is_dead;
}

static void time_rail(const struct peer *peer, struct rail *rail, int64_t timeout_ns)
{
    fill_pattern(memory.source, sizeof memory.source, peer->own_end);
    memset(memory.sink, 0, sizeof memory.sink);
    written = 0;
    struct vb_ib_bare_address own, theirs;
    const struct vb_ib_port_facts *port = port_of(peer->fabric, peer->link, rail, !peer->own_end);
    struct vb_ib_bare *bare =
        vb_ib_bare_open(rail->ports[peer->own_end], port, &memory, timeout_ns, &own);
    if (rail_worked(peer, rail, bare) && peer_exchange(peer, &own, &theirs, sizeof own) &&
        rail_worked(peer, rail, vb_ib_bare_connect(bare, &theirs)))
        time_connected_rail(peer, rail, bare);
    vb_ib_bare_close(bare);
}

// The library. A batch is its size in 8 bytes, then its messages, and 8 bytes back.

#define NO_MORE_BATCHES (-1)

static bool send_size(const struct peer *peer, int64_t bytes)
{
    return peer_worked(peer,
                       MPI_Send(&bytes, 1, MPI_INT64_T, peer->rank, EXCHANGE_TAG, MPI_COMM_WORLD));
}

static bool receive_size(const struct peer *peer, int64_t *bytes)
{
    return peer_worked(peer, MPI_Recv(bytes, 1, MPI_INT64_T, peer->rank, EXCHANGE_TAG,
                                      MPI_COMM_WORLD, MPI_STATUS_IGNORE));
}

// All messages share one buffer, as in perftest and in OSU's benchmarks.
static bool move_messages(const struct peer *peer, int64_t bytes, bool is_sender)
{
    static char *buffer;
    if (!buffer)
        buffer = memset(vb_alloc_aligned(4096, MESSAGE_SIZE), 1, MESSAGE_SIZE);
    MPI_Request requests[LARGEST_BATCH / MESSAGE_SIZE];
    int count = 0, size = (int)vb_min(bytes, MESSAGE_SIZE), rank = peer->rank;
    for (; bytes > 0; bytes -= size) {
        MPI_Request *request = &requests[count++];
        *request = MPI_REQUEST_NULL;
        peer_worked(
            peer, is_sender
                      ? MPI_Isend(buffer, size, MPI_BYTE, rank, DATA_TAG, MPI_COMM_WORLD, request)
                      : MPI_Irecv(buffer, size, MPI_BYTE, rank, DATA_TAG, MPI_COMM_WORLD, request));
    }
    for (int at = 0; at < count; at++)
        peer_worked(peer, MPI_Wait(&requests[at], MPI_STATUS_IGNORE));
    return !peer->link->is_dead;
}

static bool transfer_ours(void *peer, int64_t bytes)
{
    return send_size(peer, bytes) && move_messages(peer, bytes, true) && receive_size(peer, &bytes);
}

static void time_ours(struct peer peer, double guess)
{
    struct speed speed = {0};
    for (int end = 0; end < 2 && !peer.link->is_dead; end++) {
        if (end == peer.own_end) {
            speed.latency = end == 0 ? time_latency(transfer_ours, &peer) : 0;
            speed.bandwidth = time_bandwidth(transfer_ours, &peer, guess);
            send_size(&peer, NO_MORE_BATCHES);
            continue;
        }
        int64_t bytes;
        while (receive_size(&peer, &bytes) && bytes != NO_MORE_BATCHES &&
               move_messages(&peer, bytes, false))
            send_size(&peer, bytes);
    }
    keep_best(&peer, speed, &peer.link->ours);
}

void time_link(const struct peer *peer, int64_t timeout_ns)
{
    struct link *link = peer->link;
    double slowest = INFINITY;
    for (struct rail *rail = link->rails; rail < link->rails + link->rail_count; rail++) {
        if (!rail->is_dead && !link->is_dead)
            time_rail(peer, rail, timeout_ns);
        slowest = fmin(slowest, rail->bare.bandwidth);
    }
    time_ours(*peer, link->is_tcp ? 0 : slowest);
}
