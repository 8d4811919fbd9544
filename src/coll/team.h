// What algorithms are built from: who takes part, and how ranks and buffers are divided.
#pragma once

#include "coll/hosts.h"
#include "coll/schedule.h"

// All that planning knows of a communicator.
struct vb_comm_layout {
    int rank, size;
    int remote_size; // 0 in an intracommunicator.
    bool is_low;
    bool on_one_host, spans_jobs;
    struct vb_hosts hosts, remote_hosts;
    const struct vb_topology *topology; // Or NULL.
};

// Whether the group's ranks are known to share hosts, and to have several.
static inline bool vb_has_two_levels(const struct vb_comm_layout *layout)
{
    return vb_hosts_have_levels(&layout->hosts) && !layout->hosts.are_assumed;
}

// Those who run an algorithm together: a group, one host's ranks, or the hosts' leaders.
struct vb_team {
    struct vb_schedule *schedule;
    int rank, size;
    // Once m is rotated by `shift`, member m is the schedule's peer `first + m`. With `hosts`, it
    // is our host's rank number m if the team is on one host, and otherwise the leader of host m.
    int first, shift;
    const struct vb_hosts *hosts;
    bool on_one_host;
};

static inline struct vb_team vb_group_team(struct vb_schedule *schedule,
                                           const struct vb_comm_layout *layout)
{
    return (struct vb_team){.schedule = schedule,
                            .rank = layout->rank,
                            .size = layout->size,
                            .on_one_host = layout->on_one_host};
}

static inline struct vb_team vb_host_team(struct vb_schedule *schedule,
                                          const struct vb_hosts *hosts)
{
    return (struct vb_team){.schedule = schedule,
                            .rank = hosts->local_rank,
                            .size = hosts->local_size,
                            .hosts = hosts,
                            .on_one_host = true};
}

// The same team, numbered from `root`.
struct vb_team vb_team_rooted(const struct vb_team *team, int root);

// The member `distance` above us, around the end. The distance may be down to -size.
static inline int vb_team_around(const struct vb_team *team, int distance)
{
    return (int)(((int64_t)team->rank + team->size + distance) % team->size);
}

// These two add nothing for empty data.
void vb_team_send(const struct vb_team *team, int member, struct vb_items data);
void vb_team_receive(const struct vb_team *team, int member, struct vb_items data);

// The same, followed by a wait.
void vb_team_send_now(const struct vb_team *team, int member, struct vb_items data);
void vb_team_receive_now(const struct vb_team *team, int member, struct vb_items data);

// For a loop with a message for every member: waits now and then, to bound those under way.
void vb_team_throttle(const struct vb_team *team, int iteration);

static inline struct vb_items vb_team_bytes(const struct vb_team *team, int64_t bytes)
{
    return vb_schedule_scratch(team->schedule, bytes, vb_type_byte);
}

static inline struct vb_items vb_team_scratch_like(const struct vb_team *team, struct vb_items data)
{
    return vb_schedule_scratch(team->schedule, data.count, data.type);
}

#define VB_RADIX_MAX 16

// Our place in a k-nomial tree with member 0 at its root. A subtree is a run of consecutive
// members that starts with its root.
struct vb_tree {
    int parent; // -1 at the root.
    int size;   // Of our subtree.
    int child_count;
    struct vb_branch {
        int member, size;
    } children[(VB_RADIX_MAX - 1) * 8]; // In ascending order.
};

void vb_tree_init(struct vb_tree *tree, int rank, int size, int radix);

// A team cut down to a power of two: the first members pair up, and one of each pair stands in for
// both. Positions keep the members' order.
struct vb_fold {
    int size;
    int position; // Ours, or -1 if our partner stands in.
    int partner;  // The other of our pair, or -1.
    int pairs;
    int kept; // A member who is sure to have a position.
};

struct vb_fold vb_fold(const struct vb_team *team, int kept);
int vb_fold_member(const struct vb_fold *fold, int position);

static inline int vb_fold_position(const struct vb_fold *fold, int member)
{
    return member < 2 * fold->pairs ? member / 2 : member - fold->pairs;
}

// The lowest of the members that a position stands for.
static inline int vb_fold_first(const struct vb_fold *fold, int position)
{
    return position + (int)vb_min(position, fold->pairs);
}

// A buffer cut into consecutive parts.
struct vb_chunks {
    struct vb_items data;
    int parts;
    const int64_t *starts; // One more than there are parts, or NULL for equal parts.
};

static inline int64_t vb_chunk_start(const struct vb_chunks *chunks, int part)
{
    if (chunks->starts)
        return chunks->starts[part];
    return chunks->data.count / chunks->parts * part +
           vb_min(part, chunks->data.count % chunks->parts);
}

static inline struct vb_items vb_chunks_at(const struct vb_chunks *chunks, int first, int count)
{
    int64_t start = vb_chunk_start(chunks, first);
    return vb_items_part(chunks->data, start, vb_chunk_start(chunks, first + count) - start);
}

// The starts of `count` blocks laid end to end. Free them.
int64_t *vb_chunk_starts(const struct vb_blocks *blocks, int count);
