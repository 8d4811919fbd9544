// Runs the schedules of all of a collective's ranks in one process, and costs them by LogGP.
#pragma once

#include "coll/check.h"
#include "coll/plan.h"
#include "transport/costs.h"

// In nanoseconds. A packet of n bytes takes 2 * overhead + latency + n * per_byte, and a port
// starts a message no sooner than the larger of `gap` and n * per_byte after the last.
// docs/internals/collectives.md tells what the protocols add.
struct network {
    const char *name;
    double latency, overhead, gap, per_byte;
    double per_local_byte; // Of a schedule's copy or arithmetic.
    double per_eager_byte; // Of a copy into a packet, or out of one.
    int64_t eager_limit;
};

struct simulation {
    int size;
    int low_size;       // Of an intercommunicator: the ranks of its first group. Otherwise 0.
    int host_size;      // Ranks on each host, or 0 for one.
    bool hosts_rotate;  // Ranks are dealt to the hosts in turn, and not in runs.
    const int *host_of; // By rank, in place of those two; or NULL.
    bool spans_jobs;
    enum vb_algorithm wanted;
    struct vb_coll_call (*call_of)(int rank);
    void (*plan)(const struct vb_team *team); // Adds a rank's steps, in place of a call.
    const struct network *network; // With one, no data moves and buffers are mere addresses.

    // Results.
    enum vb_algorithm taken;
    double nanoseconds; // Until the last rank is done.
};

// With no network, no message is eager, so a schedule that relies on buffering fails as deadlocked.
void simulate(struct simulation *simulation);

// The most that any one rank needs.
struct load {
    int ranks;                   // How many were measured.
    int64_t peers, remote_peers; // Those that it sends to or receives from; and on other hosts.
    int64_t sent_bytes;
    int64_t memory;     // Of its schedule: the steps, the scratch space and the records.
    uint64_t imbalance; // A digest of all sends, less that of all receives.
};

// Builds the schedules of `count` ranks from `first`, one by one and with no data, and adds them to
// the load. Where ranks tell each other their sizes first, that does run, and only among these.
// With `checks`, the steps are those of VERBATIM_COLL_CHECK.
void measure(struct simulation *simulation, int first, int count, bool checks, struct load *load);
