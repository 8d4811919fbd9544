// A partitioned request's rounds, within src/p2p. Each of the sender's partitions travels as an
// ordinary message in a context of the request's own, tagged with its number. The receiver may
// divide its buffer differently.
//
// So that threads mark and test partitions in parallel, those are divided into runs, each on
// another endpoint and under its lock. The request itself is on the main endpoint. Starting a round
// touches no run: whoever first needs one opens it.
#pragma once

#include "p2p/p2p.h"
#include "p2p/progress.h"

// The sender's choices. It travels.
struct vb_partition_plan {
    uint64_t context;
    int64_t parts, part_bytes;
    int32_t runs, endpoint_count; // The second is as in vb_nth_endpoint().
    int64_t lone_endpoint;        // That of a single run.
};

// One of the sender's partitions, at either end.
struct vb_part {
    struct vb_part_run *run;    // For good.
    struct vb_request *message; // While it is under way.
    _Atomic bool is_over; // In this round: marked ready by the sender, or arrived at the receiver.
};

struct vb_part_run {
    _Alignas(VB_CACHE_LINE) _Atomic uint64_t round; // The last for which it was opened.
    struct vb_partitioned *whole;
    struct vb_comm *comm; // The sibling on its endpoint.
    vb_endpoint_set lock;
    _Atomic uint32_t halves_ended; // Of the block of runs whose second half starts here.
    int64_t first, end, parts_left;
};

struct vb_partitioned {
    struct vb_request request;
    _Alignas(VB_CACHE_LINE) _Atomic int holds; // On the round: one for its runs, and one for each
                                               // step that needs it open.
    struct vb_task opening;                    // Of the receiver's runs that nobody asks about.
    bool is_opening, is_freed;
    int64_t retractions; // Of offers, that a cancel waits for. One that is taken stays counted.
    uint64_t cancelled_round;
    struct vb_list link;         // Among the senders.
    struct vb_request *planning; // The plan's message, kept for its outcome.
    struct vb_exclusive_call next_step, cancelling;

    // Within a round, the rest is only read.
    _Alignas(VB_CACHE_LINE) _Atomic uint64_t round; // 0 before the first.
    _Atomic bool is_planned;
    bool is_send;
    struct vb_partition_plan plan;
    struct vb_part *parts;
    struct vb_part_run *runs;
    struct vb_comm *comm;
    struct vb_peer *peer; // The main one; NULL for MPI_PROC_NULL.

    char *buffer;
    int partitions, rank, tag;
    int64_t count; // In each partition.
    struct vb_type *type;
    struct vb_type *layout; // Or NULL. It replaces all the copies of `type`.
    char *staging; // Of a receiver whose data is not contiguous, or a sender with a layout.
};

// Once the plan is known, with all locks.
void vb_partitions_divide(struct vb_partitioned *whole);

// With the main endpoint's lock, for an active request that has been divided.
void vb_partitions_begin_round(struct vb_partitioned *whole);

// It needs no lock.
static inline bool vb_run_is_open(const struct vb_part_run *run)
{
    return run->round == run->whole->round;
}

void vb_run_open_slowly(struct vb_part_run *run);

// With the run's lock. Each does nothing where that has been done in this round.
static inline void vb_run_open(struct vb_part_run *run)
{
    if (vb_unlikely(!vb_run_is_open(run)))
        vb_run_open_slowly(run);
}

void vb_runs_open_all(struct vb_partitioned *whole); // With all locks.

// For an open run.
void vb_part_send(struct vb_part_run *run, int partition);

// With all locks: ends a sender's round without the partitions that are not ready yet.
void vb_partitions_skip_unready(struct vb_partitioned *whole);
