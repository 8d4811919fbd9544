#include "mpit/arrows.h"
#include "mpit/trace.h"
#include "util/list.h"
#include "util/map.h"
#include "util/memory.h"
#include "util/pool.h"
#include "util/secret.h"

// Added to a context, as a channel would be, and beside the direction.
#define PAIRING 2

struct series {
    struct vb_list ends; // Those without a number yet, in the order of posting.
    struct vb_list held; // Among those whose first end waits for a wildcard; or detached.
    uint64_t next_id;
    bool is_lost;
};

struct vb_arrow_end {
    struct vb_list link; // In its series, or among the wildcards.
    struct series *series;
    struct vb_route route;
    uint64_t sequence;
    struct vb_mark mark;
    enum vb_direction way;
    enum vb_fate fate;
};

static struct vb_map all_series;
static struct vb_list wildcards = VB_LIST_INIT(wildcards), held = VB_LIST_INIT(held);
static struct vb_pool series_pool, end_pool;
static bool has_cancelled[2];

static struct vb_arrow_end *end_of(struct vb_list *link)
{
    return VB_CONTAINER(link, struct vb_arrow_end, link);
}

static uint64_t hash(uint64_t first, uint64_t second, uint64_t third)
{
    uint64_t words[] = {first, second, third};
    return vb_siphash((struct vb_secret){0}, words, sizeof words);
}

// None is ever removed, so one that finds no room is never begun in its middle.
static struct series *series_for(enum vb_direction way, struct vb_route route)
{
    static struct series overflow = {VB_LIST_INIT(overflow.ends), VB_LIST_INIT(overflow.held),
                                     .is_lost = true};
    uint64_t peer = way == VB_OUTGOING ? route.receiver : route.source;
    struct vb_key key = {route.context + way, peer << 32 | route.tag};
    struct series *series = vb_map_get(&all_series, key);
    if (series || (int64_t)all_series.count >= 2 * vb_trace_limit())
        return series ?: &overflow;
    series = vb_pool_get(&series_pool, sizeof *series);
    *series = (struct series){
        VB_LIST_INIT(series->ends), VB_LIST_INIT(series->held),
        .next_id = hash(route.context, route.receiver, (uint64_t)route.source << 32 | route.tag)};
    vb_map_put(&all_series, key, series);
    return series;
}

uint64_t vb_arrow_pair(enum vb_direction way, struct vb_route route)
{
    route.context += PAIRING;
    return hash(series_for(way, route)->next_id++, 0, 0) << 2;
}

struct vb_arrow_end *vb_arrow_post(enum vb_direction way, struct vb_route route)
{
    static uint64_t posted;
    struct vb_arrow_end *end = vb_pool_get(&end_pool, sizeof *end);
    *end = (struct vb_arrow_end){.route = route, .sequence = ++posted, .way = way};
    if (route.source != MPI_ANY_SOURCE && route.tag != MPI_ANY_TAG)
        end->series = series_for(way, route);
    vb_list_append(end->series ? &end->series->ends : &wildcards, &end->link);
    return end;
}

void vb_arrow_mark(struct vb_arrow_end *end, struct vb_mark mark)
{
    end->mark = mark;
}

void vb_arrow_note_cancel(const struct vb_arrow_end *end)
{
    has_cancelled[end->way] = true;
}

// The oldest one that may have taken an earlier message of this end's series, or NULL.
static const struct vb_arrow_end *wildcard_before(const struct vb_arrow_end *end)
{
    VB_LIST_EACH (link, &wildcards) {
        const struct vb_arrow_end *wildcard = end_of(link);
        const struct vb_route *wanted = &wildcard->route;
        if (end->way == VB_OUTGOING || wildcard->sequence > end->sequence)
            break;
        if (wanted->context == end->route.context &&
            (wanted->source == MPI_ANY_SOURCE || wanted->source == end->route.source) &&
            (wanted->tag == MPI_ANY_TAG || wanted->tag == end->route.tag))
            return wildcard;
    }
    return NULL;
}

static void draw(const struct vb_arrow_end *end, uint64_t id)
{
    if (end->mark.time && !end->series->is_lost)
        vb_trace_add(&(struct vb_trace_record){
            .kind = end->way == VB_OUTGOING ? VB_TRACE_ARROW_TAIL : VB_TRACE_ARROW_HEAD,
            .start = end->mark.time,
            .thread = end->mark.thread,
            .id = id});
}

static void number_ends(struct series *series)
{
    vb_list_detach(&series->held);
    VB_LIST_EACH (link, &series->ends) {
        struct vb_arrow_end *end = end_of(link);
        if (end->fate == VB_FATE_OPEN)
            return;
        const struct vb_arrow_end *wildcard = series->is_lost ? NULL : wildcard_before(end);
        if (wildcard && wildcard->fate == VB_FATE_OPEN) {
            vb_list_append(&held, &series->held);
            return;
        }
        series->is_lost |= wildcard || end->fate == VB_FATE_UNKNOWN;
        draw(end, series->next_id++);
        vb_list_remove(link);
        vb_pool_put(&end_pool, end);
    }
}

static void join_series(struct vb_arrow_end *end, const MPI_Status *status)
{
    end->route.source = status->MPI_SOURCE;
    end->route.tag = status->MPI_TAG;
    end->series = series_for(end->way, end->route);
    struct vb_list *before = end->series->ends.previous;
    while (before != &end->series->ends && end_of(before)->sequence > end->sequence)
        before = before->previous;
    vb_list_remove(&end->link);
    vb_list_prepend(before, &end->link);
}

// A wildcard whose fate is unknown stays in its list for good.
void vb_arrow_settle(struct vb_arrow_end *end, enum vb_fate fate, const MPI_Status *status)
{
    bool is_wildcard = !end->series;
    end->fate = is_wildcard && fate == VB_FATE_MATCHED && !status ? VB_FATE_UNKNOWN : fate;
    if (is_wildcard && status && fate == VB_FATE_MATCHED)
        join_series(end, status);
    struct series *series = end->series;
    if (fate == VB_FATE_WITHDRAWN || (series && series->is_lost)) {
        vb_list_remove(&end->link);
        vb_pool_put(&end_pool, end);
    }
    if (series)
        number_ends(series);
    if (!is_wildcard || vb_list_is_empty(&held))
        return;
    struct vb_list waiting;
    vb_list_move(&waiting, &held);
    VB_LIST_EACH (link, &waiting)
        number_ends(VB_CONTAINER(link, struct series, held));
}

// Where the program never cancels, an open end will match, or else no later one of its series does.
void vb_arrows_add_unfinished(void)
{
    size_t position = 0;
    for (struct series *series; (series = vb_map_next(&all_series, &position));) {
        uint64_t id = series->next_id;
        VB_LIST_EACH (link, &series->ends) {
            const struct vb_arrow_end *end = end_of(link);
            if (end->fate == VB_FATE_UNKNOWN || wildcard_before(end) ||
                (end->fate == VB_FATE_OPEN && has_cancelled[end->way]))
                break;
            draw(end, id++);
        }
    }
}
