// From the ranks' answers to who waits for whom. What many wait for together is one node of the
// graph, so that it grows no faster than the job: a lock, a job's start, or any rank at all.
#include "tools/mpirun/hang.h"
#include "util/memory.h"
#include "util/wait_graph.h"

enum { JOBS_START = -2 }; // As a lock's target, with the job's id. Late ranks hold it.

struct lock {
    int node;
    struct rank_set holders;
};

static struct vb_wait_graph graph;
static struct rank_set ranks_by_node; // Theirs are the first nodes, and any rank's the next.
static struct vb_map locks;

bool rank_is_starting(const struct rank *rank)
{
    return rank->has_entered_init ? !rank->job->is_initialized
                                  : rank->in_use && !rank->has_published;
}

static struct rank *rank_named(struct vb_key name)
{
    for (int index = 0; index < job_count; index++)
        if (jobs[index]->id == name.high && name.low < (uint64_t)jobs[index]->size)
            return &jobs[index]->ranks[name.low];
    return NULL;
}

static struct lock *lock_named(struct vb_key name)
{
    struct lock *lock = vb_map_get(&locks, name);
    if (!lock) {
        vb_map_put(&locks, name, lock = VB_NEW(struct lock));
        lock->node = graph.node_count++;
    }
    return lock;
}

static void add_edge(const struct hang_report *from, int to, bool is_alternative)
{
    if (from->is_lasting)
        vb_wait_graph_add(&graph, (struct vb_wait_edge){from->node, to, is_alternative});
}

// One that has ended is in no cycle, and is no way out of one.
static void add_peer(struct hang_report *report, struct rank *peer, bool is_alternative)
{
    report->needs_other_job |= !peer;
    if (!peer || (peer->has_ended && is_alternative))
        return;
    rank_set_add(is_alternative ? &report->alternatives : &report->needs, peer);
    if (peer->report && !peer->has_ended) {
        peer->report->is_awaited |= report->is_lasting;
        add_edge(report, peer->report->node, is_alternative);
    }
}

static void want_lock(struct hang_report *report, const struct lock *lock)
{
    report->holders = &lock->holders;
    add_edge(report, lock->node, false);
}

// A rank's waits come before its locks. It may hold one kind of a lock while it wants the other.
static void hold_lock(struct rank *rank, struct lock *lock)
{
    if (rank->report->holders == &lock->holders)
        return;
    rank_set_add(&lock->holders, rank);
    vb_wait_graph_add(&graph, (struct vb_wait_edge){lock->node, rank->report->node, false});
}

static void connect_rank(struct rank *rank)
{
    struct hang_report *report = rank->report;
    for (struct vb_reader items = vb_bytes_reader(&report->items); vb_wire_has_more(&items);) {
        enum vb_report_item item = vb_wire_get_below(&items, VB_REPORT_ITEMS);
        struct vb_key name = {.high = (uint64_t)vb_wire_get(&items)};
        name.low = (uint64_t)vb_wire_get(&items);
        if (item == VB_NEEDS_LOCK)
            want_lock(report, lock_named(name));
        else if (item == VB_HOLDS_LOCK)
            hold_lock(rank, lock_named(name));
        else if (item == VB_NEEDS_ANY_RANK)
            report->needs_any_rank = true;
        else
            add_peer(report, rank_named(name), item == VB_NEEDS_ONE_OF);
    }
    if (report->needs_any_rank)
        add_edge(report, ranks_by_node.count, true);
    if (report->needs_other_job && report->is_lasting) // Which may well go on.
        add_edge(report, graph.node_count++, true);
    vb_wait_graph_add(&graph, (struct vb_wait_edge){ranks_by_node.count, report->node, true});
}

// Only mpirun knows who has yet to come to MPI_Init.
static void connect_start(struct job *job)
{
    struct lock *start = lock_named((struct vb_key){job->id, (uint64_t)JOBS_START});
    if (job->request_id && job->parent && job->parent->report)
        want_lock(job->parent->report, start);
    for (struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++) {
        if (!rank->report || rank->has_ended)
            continue;
        rank->report->is_lasting |= rank->has_entered_init;
        if (rank->has_entered_init)
            want_lock(rank->report, start);
        else
            hold_lock(rank, start);
    }
}

static struct rank *next_rank(const int *blockers, int node)
{
    while ((node = blockers[node]) >= ranks_by_node.count)
        continue;
    return ranks_by_node.ranks[node];
}

// After as many steps as there are ranks, a walk is within its cycle.
static struct rank *mark_cycle(const int *blockers)
{
    struct rank *rank = NULL;
    for (int node = 0; !rank && node < ranks_by_node.count; node++)
        rank = blockers[node] >= 0 ? ranks_by_node.ranks[node] : NULL;
    for (int steps = 0; rank && steps < ranks_by_node.count; steps++)
        rank = next_rank(blockers, rank->report->node);
    struct rank *lowest = rank;
    while (rank && !rank->report->next_in_cycle) {
        rank = rank->report->next_in_cycle = next_rank(blockers, rank->report->node);
        lowest = rank->report->node < lowest->report->node ? rank : lowest;
    }
    return lowest;
}

static void mark_awaited_holders(void)
{
    struct vb_map marked = {0};
    EACH_REPORTED_RANK (rank) {
        const struct rank_set *holders = rank->report->holders;
        if (!holders || !rank->report->is_lasting ||
            vb_map_get(&marked, vb_key((uintptr_t)holders)))
            continue;
        vb_map_put(&marked, vb_key((uintptr_t)holders), rank);
        for (int index = 0; index < holders->count; index++)
            holders->ranks[index]->report->is_awaited = true;
    }
    vb_map_clear(&marked);
}

struct rank *hang_waits_connect(void)
{
    EACH_REPORTED_RANK (rank) {
        rank->report->node = ranks_by_node.count;
        rank_set_add(&ranks_by_node, rank);
    }
    graph.node_count = ranks_by_node.count + 1;
    EACH_REPORTED_RANK (rank)
        connect_rank(rank);
    for (int number = 0; number < job_count; number++)
        if (!jobs[number]->is_initialized)
            connect_start(jobs[number]);
    mark_awaited_holders();
    int *blockers = vb_wait_graph_blockers(&graph);
    struct rank *in_cycle = mark_cycle(blockers);
    free(blockers);
    return in_cycle;
}

void hang_waits_forget(void)
{
    size_t position = 0;
    for (struct lock *lock; (lock = vb_map_next(&locks, &position));) {
        free(lock->holders.ranks);
        free(lock);
    }
    vb_map_clear(&locks);
    free(graph.edges);
    free(ranks_by_node.ranks);
    graph = (struct vb_wait_graph){0};
    ranks_by_node = (struct rank_set){0};
}
