#include "checker/cycle.h"
#include "boot/boot.h"
#include "boot/deadlock_advice.h"
#include "checker/channel.h"
#include "checker/findings.h"
#include "core/call.h"
#include "util/wait_graph.h"

struct item {
    enum vb_report_item kind;
    struct vb_key name; // A job and a rank; or a lock.
};

#define EACH_ITEM(each, asked)                                                                     \
    for (struct vb_reader reader = vb_bytes_reader(&(asked)->items); next_item(&reader, &(each));)

static bool next_item(struct vb_reader *reader, struct item *item)
{
    if (!vb_wire_has_more(reader))
        return false;
    item->kind = vb_wire_get_below(reader, VB_REPORT_ITEMS);
    item->name.high = (uint64_t)vb_wire_get(reader);
    item->name.low = (uint64_t)vb_wire_get(reader);
    return true;
}

// -1 unless it names one of our job.
static int rank_of(struct item item)
{
    bool is_rank = item.kind == VB_NEEDS_RANK || item.kind == VB_NEEDS_ONE_OF;
    return is_rank && item.name.high == vb_boot.job && item.name.low < (uint64_t)vb_boot.size
               ? (int)item.name.low
               : -1;
}

struct vb_asked_rank *vb_search_asked(const struct vb_search *search, int rank)
{
    intptr_t index = (intptr_t)vb_map_get(&search->indexes, vb_key((uint64_t)rank));
    return index ? &search->ranks[index - 1] : NULL;
}

bool vb_search_may_ask(int rank)
{
    return (uint32_t)rank * 0x9e3779b1U >= (uint32_t)vb_boot.rank * 0x9e3779b1U;
}

// The graph's first nodes are the asked ranks. These follow, and then the locks.
enum { RUNNING, UNASKED, ANYONE, SPECIAL_NODES };

struct builder {
    const struct vb_search *search;
    struct vb_wait_graph graph;
    struct vb_map locks;
};

static void add_edge(struct builder *builder, int from, int to, bool is_alternative)
{
    vb_wait_graph_add(&builder->graph, (struct vb_wait_edge){from, to, is_alternative});
}

static int special(const struct builder *builder, int node)
{
    return builder->search->count + node;
}

static int node_of_lock(struct builder *builder, struct vb_key name)
{
    intptr_t next = builder->graph.node_count;
    int node = (int)(intptr_t)vb_map_get_or_put(&builder->locks, name, (void *)next);
    builder->graph.node_count += node == next;
    if (node == next && builder->search->count < vb_boot.size)
        add_edge(builder, node, special(builder, UNASKED), false);
    return node;
}

// The program's own messages need a call by the partner. A collective's may come from its progress.
static int node_of_partner(const struct builder *builder, const struct vb_asked_rank *waiter,
                           int rank)
{
    if (rank < 0 || !vb_search_may_ask(rank))
        return special(builder, RUNNING);
    const struct vb_asked_rank *partner = vb_search_asked(builder->search, rank);
    if (!partner)
        return special(builder, UNASKED);
    if (partner->state.relays && waiter->state.kind > VB_WAITS_MISMATCHED)
        return special(builder, ANYONE);
    return (int)(partner - builder->search->ranks);
}

// A rank's waits come before its locks. It may hold one kind of a lock while it wants the other.
static void add_rank(struct builder *builder, int node, enum vb_assumption assumption)
{
    const struct vb_asked_rank *waiter = &builder->search->ranks[node];
    if (!waiter->state.is_blocked || (waiter->state.forced && assumption == VB_FORCED_WAITS_END))
        return;
    if (waiter->state.needs_anyone)
        add_edge(builder, node, special(builder, ANYONE), false);
    int wanted_lock = -1;
    struct item item;
    EACH_ITEM (item, waiter)
        if (item.kind == VB_HOLDS_LOCK && node_of_lock(builder, item.name) != wanted_lock)
            add_edge(builder, node_of_lock(builder, item.name), node, false);
        else if (item.kind == VB_HOLDS_LOCK || waiter->state.needs_anyone)
            continue;
        else if (item.kind == VB_NEEDS_LOCK)
            add_edge(builder, node, wanted_lock = node_of_lock(builder, item.name), false);
        else if (item.kind == VB_NEEDS_ANY_RANK)
            add_edge(builder, node, special(builder, ANYONE), true);
        else
            add_edge(builder, node, node_of_partner(builder, waiter, rank_of(item)),
                     item.kind == VB_NEEDS_ONE_OF);
}

static void list_wanted(const struct vb_search *search, bool wants_anyone, void (*want)(int rank))
{
    struct item item;
    for (const struct vb_asked_rank *waiter = search->ranks; waiter < search->ranks + search->count;
         waiter++)
        EACH_ITEM (item, waiter) {
            wants_anyone |= waiter->is_stuck && item.kind == VB_NEEDS_LOCK;
            if (waiter->is_stuck && rank_of(item) >= 0 && vb_search_may_ask(rank_of(item)) &&
                !vb_search_asked(search, rank_of(item)))
                want(rank_of(item));
        }
    if (wants_anyone)
        want(-1);
}

bool vb_search_judge(struct vb_search *search, enum vb_assumption assumption,
                     void (*want)(int rank))
{
    struct builder builder = {search, {.node_count = search->count + SPECIAL_NODES}, {0}};
    int anyone = special(&builder, ANYONE), unasked = special(&builder, UNASKED);
    for (int node = 0; node < search->count; node++)
        add_rank(&builder, node, assumption);
    bool is_anyone_needed = false;
    for (int at = 0; at < builder.graph.edge_count; at++)
        is_anyone_needed |= builder.graph.edges[at].to == anyone;
    for (int node = 0; vb_boot.rank == 0 && node < search->count; node++)
        add_edge(&builder, anyone, node, true);
    if (vb_boot.rank == 0 && search->count < vb_boot.size)
        add_edge(&builder, anyone, unasked, true);
    if (assumption == VB_UNASKED_WAIT)
        add_edge(&builder, unasked, unasked, false);
    int *blockers = vb_wait_graph_blockers(&builder.graph);
    bool is_any_stuck = false;
    for (int node = 0; node < search->count; node++)
        is_any_stuck |= search->ranks[node].is_stuck = blockers[node] >= 0;
    if (want)
        list_wanted(search, is_anyone_needed && blockers[anyone] >= 0, want);
    free(blockers);
    free(builder.graph.edges);
    vb_map_clear(&builder.locks);
    return is_any_stuck;
}

static struct vb_asked_rank *stuck_holder(const struct vb_search *search,
                                          const struct vb_asked_rank *waiter, struct vb_key lock)
{
    struct item item;
    for (struct vb_asked_rank *holder = search->ranks; holder < search->ranks + search->count;
         holder++)
        EACH_ITEM (item, holder) {
            if (item.name.high != lock.high || item.name.low != lock.low || rank_of(item) >= 0)
                continue;
            if (item.kind == VB_HOLDS_LOCK && holder->is_stuck && holder != waiter)
                return holder;
            break;
        }
    return NULL;
}

// The first stuck rank that it names; or, if it needs anyone, any other.
static struct vb_asked_rank *next_of(const struct vb_search *search, struct vb_asked_rank *waiter)
{
    struct item item;
    EACH_ITEM (item, waiter) {
        struct vb_asked_rank *next = item.kind == VB_NEEDS_LOCK
                                         ? stuck_holder(search, waiter, item.name)
                                         : vb_search_asked(search, rank_of(item));
        if (next && next->is_stuck)
            return next;
    }
    for (int step = 1; step < search->count; step++) {
        struct vb_asked_rank *next =
            &search->ranks[(waiter - search->ranks + step) % search->count];
        if (next->is_stuck)
            return next;
    }
    return waiter;
}

// Waits that lead to a cycle, and the cycle: the last waits for the one at `loop`.
struct path {
    struct vb_asked_rank **steps;
    int length, loop;
};

static struct path follow(const struct vb_search *search, struct vb_asked_rank *first)
{
    struct path path = {.steps = vb_alloc_zeroed((size_t)search->count + 1, sizeof(void *))};
    int *places = vb_alloc_zeroed((size_t)search->count, sizeof *places); // From 1.
    struct vb_asked_rank *step = first;
    for (; !places[step - search->ranks]; step = next_of(search, step)) {
        path.steps[path.length++] = step;
        places[step - search->ranks] = path.length;
    }
    path.steps[path.length] = step;
    path.loop = places[step - search->ranks] - 1;
    free(places);
    return path;
}

static struct vb_wait wait_of(const struct vb_asked_rank *rank)
{
    return (struct vb_wait){vb_call_name(rank->site->function), rank->state.kind,
                            rank->state.context};
}

static const char *advice_for(const struct path *path)
{
    int chosen = path->loop;
    for (int at = path->loop, differing = 0; at < path->length; at++)
        if (!vb_waits_are_alike(wait_of(path->steps[at]), wait_of(path->steps[at + 1])) &&
            (!differing++ || path->steps[at]->state.kind > path->steps[chosen]->state.kind))
            chosen = at;
    return vb_deadlock_advice(wait_of(path->steps[chosen]), wait_of(path->steps[chosen + 1]));
}

// In a long cycle, ranks that follow each other at one site share a line.
static void list_parties(struct vb_finding *finding, const struct path *path, int first)
{
    int most = VB_LENGTH(finding->parties), count = 0;
    for (int at = first, last; at < path->length && count < most; at = last + 1) {
        const struct vb_asked_rank *step = path->steps[at];
        for (last = at; path->length - first > most && last + 1 < path->length &&
                        (path->steps[last + 1]->site == step->site || count == most - 1);)
            last++;
        finding->parties[count++] =
            last > at ? vb_party(step->rank, step->site,
                                 "waits through %d more rank%s for rank %d%s", last - at,
                                 last - at > 1 ? "s" : "", path->steps[last + 1]->rank, step->text)
                      : vb_party(step->rank, step->site, "waits for rank %d%s",
                                 path->steps[last + 1]->rank, step->text);
    }
}

void vb_search_report(struct vb_search *search)
{
    bool is_real = vb_search_judge(search, VB_FORCED_WAITS_END, NULL);
    if (!is_real)
        vb_search_judge(search, VB_UNASKED_RUN, NULL);
    struct vb_asked_rank *start = search->ranks;
    while (!start->is_stuck || !(is_real || start->state.forced))
        start++;
    struct path path = follow(search, start);
    int first = path.loop, held = path.length - 1;
    while (!is_real && !path.steps[held]->state.forced)
        held--;
    first = (int)vb_min(first, held);
    struct vb_finding finding = {.kind = is_real ? VB_FOUND_DEADLOCK
                                         : path.steps[held]->state.forced == VB_FORCED_SEND
                                             ? VB_FOUND_NEED_OF_BUFFERING
                                             : VB_FOUND_NEED_OF_NO_BARRIER,
                                 .is_fatal = is_real,
                                 .advice = is_real ? advice_for(&path) : NULL};
    list_parties(&finding, &path, first);
    vb_finding_report(&finding);
    for (int at = first; !is_real && at < path.length; at++)
        if (path.steps[at]->state.forced) {
            struct vb_bytes message = vb_wire_begin(VB_TOPIC_RELEASE);
            vb_channel_send(vb_peer_get(path.steps[at]->rank), &message);
        }
    free((void *)path.steps);
}
