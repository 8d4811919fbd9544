// From a call to its schedule.
#pragma once

#include "coll/algorithms.h"
#include "coll/hosts.h"

// All that planning knows of a communicator.
struct vb_comm_layout {
    int rank, size;
    int remote_size; // 0 in an intracommunicator.
    bool is_low;
    bool on_one_host, spans_jobs;
    const struct vb_hosts *hosts;       // Or NULL.
    const struct vb_topology *topology; // Or NULL.
};

// Adds the call's steps to the schedule. Takes the algorithm that is wanted, unless that is VB_AUTO
// or cannot serve the call, and returns the one it took.
enum vb_algorithm vb_plan(struct vb_schedule *schedule, const struct vb_comm_layout *layout,
                          const struct vb_coll_call *call, enum vb_algorithm wanted);

// The size that a setting's ranges go by: one rank's block, or the mean of them. It is the same on
// all ranks of an intracommunicator.
int64_t vb_message_size(const struct vb_comm_layout *layout, const struct vb_coll_call *call);

enum vb_coll_form { VB_BLOCKING, VB_NONBLOCKING, VB_PERSISTENT };

// Adds steps that end the schedule with an error on all ranks if their calls disagree.
void vb_plan_check(struct vb_schedule *schedule, const struct vb_comm_layout *layout,
                   const struct vb_coll_call *call, enum vb_coll_form form);

// The parts of vb_plan().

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
                            .members = hosts->locals,
                            .on_one_host = true};
}

// What this rank contributes to a reduction.
static inline struct vb_items vb_operand(const struct vb_coll_call *call)
{
    const struct vb_blocks *blocks = vb_is_in_place(&call->send) ? &call->receive : &call->send;
    return (struct vb_items){blocks->buffer, blocks->count, blocks->type};
}

// A barrier, as an allreduce of one byte.
struct vb_coll_call vb_barrier_as_allreduce(struct vb_schedule *schedule);

bool vb_two_levels_serve(const struct vb_comm_layout *layout, const struct vb_coll_call *call);
void vb_plan_two_levels(struct vb_schedule *schedule, const struct vb_hosts *hosts,
                        const struct vb_coll_call *call);
void vb_plan_two_level_allgather(struct vb_schedule *schedule, const struct vb_hosts *hosts,
                                 const struct vb_chunks *chunks);
void vb_plan_intergroup(struct vb_schedule *schedule, const struct vb_comm_layout *layout,
                        const struct vb_coll_call *call);
