#include "coll/pipeline.h"
#include "coll/errors.h"
#include "coll/spans.h"
#include "util/memory.h"

#define FAN_OUT 16
#define MOST_LEVELS 8
#define SEGMENT (512 * VB_KIB)
#define STAGING (4 * VB_MIB) // How much the root packs at a time, unless one child has more.

// Of the blocks below an edge. Where only the root knows their sizes, this goes up the tree first.
struct stream_summary {
    int64_t bytes;
    uint64_t digest; // Shows wrong sizes that have the right sum.
};

struct pipeline_child {
    int rank;
    int first_host, host_count; // With no hosts, it speaks only for itself.
    struct stream_summary summary;
    struct stream_summary expected; // At the root, as is the next.
    struct vb_items stream;
    bool is_staged;
};

struct vb_pipeline_node {
    struct vb_team members;
    struct vb_team everybody; // Numbered as the schedule's peers.
    struct vb_hosts hosts;
    int parent; // In `everybody`.
    bool scatters, reports_to_root, is_planned_later;
    struct vb_items own;
    struct stream_summary own_summary, total;
    int child_count;
    struct pipeline_child children[]; // In host order.
};

static void add_to_summary(struct stream_summary *summary, int rank, int64_t bytes)
{
    uint64_t weight = (rank + UINT64_C(1)) * UINT64_C(0x9e3779b97f4a7c15);
    summary->bytes += bytes;
    summary->digest += (uint64_t)bytes * ((weight ^ weight >> 29) | 1);
}

static struct vb_items summary_as_items(struct stream_summary *summary)
{
    return (struct vb_items){(char *)summary, sizeof *summary, vb_type_byte};
}

static int compare_children(const void *one, const void *other)
{
    const struct pipeline_child *a = one, *b = other;
    return a->first_host != b->first_host ? a->first_host - b->first_host : a->rank - b->rank;
}

static void add_child(struct vb_pipeline_node *node, int rank, int first_host, int host_count)
{
    node->children[node->child_count++] =
        (struct pipeline_child){.rank = rank, .first_host = first_host, .host_count = host_count};
}

// Goes down the ranges that hold our host. The root's rank is -1 if it is not a member.
static void find_neighbours(struct vb_pipeline_node *node, int root, int root_peer)
{
    const struct vb_hosts *hosts = &node->hosts;
    int rank = node->members.rank, speaker = root, parent = root;
    int root_host = root < 0 ? -1 : vb_host_of(hosts, root);
    for (int first = 0, end = hosts->count; end - first > 1 || speaker < 0;) {
        int width = (end - first - 1) / FAN_OUT + 1;
        for (int part = first; speaker == rank && part < end; part += width)
            if (hosts->ours < part || hosts->ours >= part + width)
                add_child(node, vb_host_leader(hosts, part), part, (int)vb_min(width, end - part));
        if (rank < 0)
            return;
        first += (hosts->ours - first) / width * width;
        end = (int)vb_min(end, first + width);
        parent = speaker == rank ? parent : speaker;
        speaker = root_host >= first && root_host < end ? root : vb_host_leader(hosts, first);
    }
    for (int index = 0; speaker == rank && index < hosts->local_size; index++)
        if (index != hosts->local_rank)
            add_child(node, vb_local_member(hosts, index), hosts->ours, 0);
    qsort(node->children, node->child_count, sizeof *node->children, compare_children);
    parent = speaker == rank ? parent : speaker;
    node->parent = parent == root ? root_peer : node->members.first + parent;
}

static struct vb_pipeline_node *new_node(const struct vb_pipeline *pipeline, bool is_root)
{
    const struct vb_team *members = &pipeline->members;
    const struct vb_hosts *hosts = pipeline->hosts;
    bool may_speak = is_root || hosts->local_rank == 0;
    size_t room = may_speak ? hosts->local_size + FAN_OUT * MOST_LEVELS : 0;
    struct vb_pipeline_node *node =
        vb_schedule_alloc(members->schedule, 1, sizeof *node + room * sizeof *node->children);
    bool lists = is_root || (may_speak && pipeline->sizes && pipeline->sizes->counts);
    *node = (struct vb_pipeline_node){
        .members = *members,
        .everybody = {.schedule = members->schedule, .size = INT32_MAX},
        .hosts = lists ? vb_schedule_list_hosts(members->schedule, hosts) : *hosts,
        .scatters = pipeline->scatters};
    int root = pipeline->root_peer - members->first;
    find_neighbours(node, root >= 0 && root < members->size ? root : -1, pipeline->root_peer);
    return node;
}

static struct vb_spans spans_below(const struct vb_pipeline_node *node,
                                   const struct pipeline_child *child,
                                   const struct vb_blocks *blocks)
{
    if (child->host_count)
        return vb_spans_of(blocks, &node->hosts, child->first_host, child->host_count);
    int index = vb_local_rank_of(&node->hosts, child->rank);
    return (struct vb_spans){blocks, &node->hosts, child->first_host, index, 1};
}

// Blocks of equal size get no digest: theirs is never compared.
static struct stream_summary summarize(struct vb_spans spans)
{
    struct stream_summary summary = {0};
    if (!spans.blocks->counts)
        return (struct stream_summary){.bytes = vb_blocks_bytes(spans.blocks, spans.left)};
    while (spans.left) {
        int rank = vb_spans_next_rank(&spans);
        add_to_summary(&summary, rank, vb_block_bytes(spans.blocks, rank));
    }
    return summary;
}

static struct vb_items segment_of(struct vb_items stream, int64_t start)
{
    return vb_items_part(stream, start, vb_max(0, vb_min(SEGMENT, stream.count - start)));
}

static void receive_summaries(struct vb_pipeline_node *node)
{
    for (struct pipeline_child *child = node->children; child < node->children + node->child_count;
         child++)
        vb_team_receive(&node->members, child->rank, summary_as_items(&child->summary));
    vb_schedule_wait(node->members.schedule);
}

static int compare_summaries(const struct vb_action *step)
{
    const struct vb_pipeline_node *node = vb_step_state(step);
    for (int at = 0; at < node->child_count; at++) {
        const struct pipeline_child *child = &node->children[at];
        int64_t excess = child->summary.bytes - child->expected.bytes;
        if (excess || child->summary.digest != child->expected.digest)
            return vb_coll_sizes_differ(child->rank, node->scatters ? excess < 0 : excess > 0);
    }
    return MPI_SUCCESS;
}

// A child's stream is the user's buffer where that is one run of bytes. Returns room for the
// others.
static struct vb_items find_streams(struct vb_pipeline_node *node, const struct vb_blocks *all)
{
    int64_t largest = 0, total = 0;
    for (struct pipeline_child *child = node->children; child < node->children + node->child_count;
         child++) {
        struct vb_spans spans = spans_below(node, child, all);
        struct vb_items span = {.type = vb_type_byte};
        child->expected = summarize(spans);
        int64_t bytes = child->expected.bytes;
        child->is_staged = vb_spans_next(&spans, &span) &&
                           (vb_items_bytes(span) < bytes || !vb_type_is_run(span.type, span.count));
        child->stream = vb_run_as_bytes(span);
        largest = vb_max(largest, child->is_staged ? bytes : 0);
        total += child->is_staged ? bytes : 0;
    }
    return vb_team_bytes(&node->members, vb_max(largest, vb_min(total, STAGING)));
}

static void pack_staged(const struct vb_pipeline_node *node, const struct vb_blocks *all, int first,
                        int end)
{
    for (const struct pipeline_child *child = node->children + first; child < node->children + end;
         child++)
        if (child->is_staged)
            vb_plan_packing(node->members.schedule, spans_below(node, child, all), child->stream,
                            node->scatters);
}

// Moves the streams of as many children as `staging` serves, side by side. Returns the next child.
static int move_streams(struct vb_pipeline_node *node, const struct vb_blocks *all,
                        struct vb_items staging, int first)
{
    int end = first;
    int64_t longest = 0;
    for (int64_t used = 0; end < node->child_count; end++) {
        struct pipeline_child *child = &node->children[end];
        if (child->is_staged) {
            child->stream = vb_items_part(staging, used, child->expected.bytes);
            if ((used += child->expected.bytes) > staging.count)
                break;
        }
        longest = vb_max(longest, child->expected.bytes);
    }
    if (node->scatters)
        pack_staged(node, all, first, end);
    for (int64_t start = 0; start < longest; start += SEGMENT) {
        for (const struct pipeline_child *child = node->children + first;
             child < node->children + end; child++)
            (node->scatters ? vb_team_send : vb_team_receive)(&node->members, child->rank,
                                                              segment_of(child->stream, start));
        vb_schedule_wait(node->members.schedule);
    }
    if (!node->scatters)
        pack_staged(node, all, first, end);
    return end;
}

void vb_plan_pipeline_root(const struct vb_pipeline *pipeline, const struct vb_blocks *all)
{
    struct vb_pipeline_node *node = new_node(pipeline, true);
    struct vb_items staging = find_streams(node, all);
    if (!pipeline->sizes) {
        receive_summaries(node);
        vb_schedule_call(node->members.schedule, compare_summaries, node, 0, (struct vb_items){0});
    }
    for (int next = 0; next < node->child_count;)
        next = move_streams(node, all, staging, next);
}

// Between our parent's segments and those of our children, which are cut at other places. One of
// the two buffers is filled while the other is emptied.
struct window {
    struct vb_pipeline_node *node;
    struct vb_items buffers[2];
    int turn;
    int64_t start, end; // What we hold, in the buffer whose turn it is.
    // In a scatter: where segments land, behind room for the rest of the one before; and how much
    // of the stream has landed.
    int64_t landing, landed;
};

// These two take a segment of our own block or, by its size alone, of a child's stream.
static void gather_segment(struct window *window, const struct pipeline_child *child,
                           struct vb_items segment)
{
    const struct vb_pipeline_node *node = window->node;
    struct vb_schedule *schedule = node->members.schedule;
    struct vb_items buffer = window->buffers[window->turn];
    if (child)
        vb_team_receive(&node->members, child->rank,
                        vb_items_part(buffer, window->end, segment.count));
    else
        vb_schedule_copy(schedule, vb_items_part(buffer, window->end, segment.count), segment);
    if ((window->end += segment.count) < SEGMENT)
        return;
    vb_schedule_wait(schedule);
    vb_team_send(&node->everybody, node->parent, segment_of(buffer, 0));
    window->end -= SEGMENT;
    window->turn = !window->turn;
    vb_schedule_copy(schedule, vb_items_part(window->buffers[window->turn], 0, window->end),
                     vb_items_part(buffer, SEGMENT, window->end));
}

static int64_t next_from_parent(const struct window *window)
{
    return vb_min(SEGMENT, window->node->total.bytes - window->landed);
}

static void receive_ahead(const struct window *window)
{
    vb_team_receive(
        &window->node->everybody, window->node->parent,
        vb_items_part(window->buffers[!window->turn], window->landing, next_from_parent(window)));
}

static void scatter_segment(struct window *window, const struct pipeline_child *child,
                            struct vb_items segment)
{
    const struct vb_pipeline_node *node = window->node;
    struct vb_schedule *schedule = node->members.schedule;
    int64_t held = window->end - window->start;
    if (held < segment.count) {
        struct vb_items rest = vb_items_part(window->buffers[window->turn], window->start, held);
        window->turn = !window->turn;
        window->start = window->landing - held;
        window->end = window->landing + next_from_parent(window);
        window->landed += next_from_parent(window);
        vb_schedule_wait(schedule);
        vb_schedule_copy(schedule,
                         vb_items_part(window->buffers[window->turn], window->start, held), rest);
        receive_ahead(window);
    }
    struct vb_items place =
        vb_items_part(window->buffers[window->turn], window->start, segment.count);
    if (child)
        vb_team_send(&node->members, child->rank, place);
    else
        vb_schedule_copy(schedule, segment, place);
    window->start += segment.count;
}

// Our stream is our own block, and then our children's streams.
static void pass_on(struct vb_pipeline_node *node, struct vb_items own)
{
    int64_t total = node->total.bytes;
    struct window window = {.node = node, .landing = total > SEGMENT ? SEGMENT : 0};
    window.buffers[0] = vb_team_bytes(&node->members, total > SEGMENT ? 2 * SEGMENT : total);
    window.buffers[1] = total > SEGMENT ? vb_team_scratch_like(&node->members, window.buffers[0])
                                        : window.buffers[0];
    if (node->scatters)
        receive_ahead(&window);
    for (int at = -1; at < node->child_count; at++) {
        const struct pipeline_child *child = at < 0 ? NULL : &node->children[at];
        struct vb_items stream =
            child ? (struct vb_items){NULL, child->summary.bytes, vb_type_byte} : own;
        for (int64_t start = 0; start < stream.count; start += SEGMENT)
            (node->scatters ? scatter_segment : gather_segment)(&window, child,
                                                                segment_of(stream, start));
    }
    vb_schedule_wait(node->members.schedule);
    if (!node->scatters)
        vb_team_send(&node->everybody, node->parent,
                     vb_items_part(window.buffers[window.turn], 0, window.end));
}

static void move_own(const struct vb_pipeline_node *node, struct vb_items own)
{
    for (int64_t start = 0; start < own.count; start += SEGMENT) {
        (node->scatters ? vb_team_receive : vb_team_send)(&node->everybody, node->parent,
                                                          segment_of(own, start));
        vb_team_throttle(&node->members, (int)(start / SEGMENT));
    }
}

static void flow(struct vb_pipeline_node *node)
{
    struct vb_schedule *schedule = node->members.schedule;
    bool is_run = vb_type_is_run(node->own.type, node->own.count);
    struct vb_items own = is_run ? vb_run_as_bytes(node->own)
                                 : vb_team_bytes(&node->members, vb_items_bytes(node->own));
    if (node->reports_to_root)
        vb_team_send(&node->everybody, node->parent, summary_as_items(&node->total));
    if (!is_run && !node->scatters)
        vb_schedule_copy(schedule, own, node->own);
    if (node->total.bytes > own.count)
        pass_on(node, own);
    else
        move_own(node, own);
    vb_schedule_wait(schedule);
    if (!is_run && node->scatters)
        vb_schedule_copy(schedule, node->own, own);
}

static void add_up(struct vb_pipeline_node *node)
{
    node->total = node->own_summary;
    for (int at = 0; at < node->child_count; at++) {
        node->total.bytes += node->children[at].summary.bytes;
        node->total.digest += node->children[at].summary.digest;
    }
}

static int add_up_step(const struct vb_action *step)
{
    add_up(vb_step_state(step));
    return MPI_SUCCESS;
}

static void flow_later(void *state, bool has_sizes)
{
    struct vb_pipeline_node *node = state;
    for (int at = 0; !has_sizes && at < node->child_count; at++)
        node->children[at].summary.bytes = 1;
    add_up(node);
    flow(node);
}

// The root needs no sizes, so its summaries wait for the data: nothing here depends on the root.
static void exchange_sizes(struct vb_pipeline_node *node, int root_peer)
{
    struct vb_schedule *schedule = node->members.schedule;
    node->reports_to_root = node->parent == root_peer;
    node->is_planned_later = node->child_count > 0;
    vb_schedule_hold(schedule, node->own.type);
    receive_summaries(node);
    vb_schedule_call(schedule, add_up_step, node, 0, (struct vb_items){0});
    if (!node->reports_to_root)
        vb_team_send(&node->everybody, node->parent, summary_as_items(&node->total));
    vb_schedule_plan_later(schedule, node->is_planned_later ? flow_later : NULL, node);
}

struct vb_pipeline_node *vb_pipeline_join(const struct vb_pipeline *pipeline, struct vb_items own)
{
    struct vb_pipeline_node *node = new_node(pipeline, false);
    node->own = own;
    add_to_summary(&node->own_summary, node->members.rank, vb_items_bytes(own));
    for (int at = 0; pipeline->sizes && at < node->child_count; at++)
        node->children[at].summary =
            summarize(spans_below(node, &node->children[at], pipeline->sizes));
    add_up(node);
    if (!pipeline->sizes)
        exchange_sizes(node, pipeline->root_peer);
    return node;
}

void vb_pipeline_flow(struct vb_pipeline_node *node)
{
    if (!node->is_planned_later)
        flow(node);
}

void vb_plan_pipeline_member(const struct vb_pipeline *pipeline, struct vb_items own)
{
    vb_pipeline_flow(vb_pipeline_join(pipeline, own));
}
