// An endpoint is what threads must take turns at: the queues and pools under one lock
// (util/lock.h). Each communicator, request and peer names one. Threads on different ones run in
// parallel.
#pragma once

#include "util/counter.h"
#include "util/id_table.h"
#include "util/list.h"
#include "util/map.h"
#include "util/pool.h"

// The four ways to ask for a message: bit 0 is any source, bit 1 any tag.
#define VB_PATTERNS 4

struct vb_endpoint {
    _Alignas(2 * VB_CACHE_LINE) int index;

    // p2p/match.h
    struct vb_list posted, unexpected;
    struct vb_map posted_index, unexpected_index;
    size_t indexed_by_pattern[VB_PATTERNS]; // Of the posted receives.
    struct vb_list *last_passed; // An indexed receive, up to which none takes `series`; or NULL.
    struct vb_key series;
    uint64_t last_sequence, ring_receives;
    struct vb_map unexpected_rts; // By sender and id, once a cancel has had to search.
    struct vb_gauge posted_length, unexpected_length, unexpected_bytes;

    // p2p/unexpected.c
    int64_t unreported_spending; // Of the budget; it may be negative.

    // p2p/transfer.h: all sends that have not ended, and matched receives that await more packets.
    struct vb_list transfers;
    struct vb_id_table transfer_ids;

    // p2p/packet.h and p2p/progress.h
    struct vb_list backlogged; // Of peers.
    struct vb_list tasks, deferred_calls;
    struct vb_list *next_task; // The next to poll in this round, which any task may remove.
    _Atomic uint32_t rounds;   // By its own users, once several endpoints are in use.
    uint32_t rounds_seen[VB_ENDPOINTS], idle_rounds;

    // p2p/wait.c
    uint32_t idle_tests;
    int64_t next_probe;

    struct vb_io_queue *file_accesses; // io/access.h; made for the first nonblocking one.

    struct vb_coll_queues *coll; // coll/queues.h; made on first use.

    struct {
        struct vb_pool transfers, zero_copy, unexpected, messages;
        struct vb_pool exchanges, persistent, partitioned, generalized, buffer_flushes;
        struct vb_pool collectives, window_operations, window_requests, file_accesses;
    } pools;
};

VB_EXTERN struct vb_endpoint vb_endpoints[VB_ENDPOINTS];

// That of the predefined communicators, of files, and of all that belongs to no communicator.
#define vb_main_endpoint (vb_endpoints[0])

#define VB_EACH_ENDPOINT(each)                                                                     \
    for (struct vb_endpoint * (each) = vb_endpoints; (each) < vb_endpoints + VB_ENDPOINTS; (each)++)

// Declares one of the gauges above, as VB_GAUGE does.
#define VB_ENDPOINT_GAUGE(field, name, help)                                                       \
    VB_DECLARE_COUNTER(field, name, VB_LEVEL, help, .gauge = &vb_main_endpoint.field)

static inline vb_endpoint_set vb_bit_of(const struct vb_endpoint *endpoint)
{
    return vb_endpoint_bit(endpoint->index);
}

// Over how many this process spreads what it makes. It serves any that another process chooses.
VB_EXTERN int vb_endpoint_count;

// Where the nth of several things goes that are spread over `count` endpoints: the main one last.
static inline int vb_nth_endpoint(uint64_t n, int count)
{
    return (int)((n + 1) % count);
}

// A call that needs all locks, for code that may hold fewer and cannot let go.
struct vb_exclusive_call {
    struct vb_list link;
    void (*run)(struct vb_exclusive_call *call);
};

// Runs it now if this thread holds them, and otherwise in a coming round of progress. The calls
// keep their order.
void vb_run_exclusively(struct vb_exclusive_call *call, void (*run)(struct vb_exclusive_call *));

// What the next round of progress is to take all locks for.
enum vb_exclusive_work {
    VB_EXCLUSIVE_CALLS = 1,
    VB_EXCLUSIVE_REARMING = 2, // The progress thread cannot get the locks to arm the transports.
};
VB_EXTERN _Atomic unsigned vb_exclusive_work;

static inline bool vb_has_exclusive_work(unsigned kinds)
{
    return vb_unlikely(atomic_load_explicit(&vb_exclusive_work, memory_order_relaxed) & kinds);
}

// Runs those that wait. It needs all locks.
void vb_run_exclusive_calls(void);
