// The algorithms. Each adds one member's steps to its team's schedule, and ends with none of its
// messages under way. Given VB_AUTO, it chooses for itself.
#pragma once

#include "coll/choose.h"
#include "coll/team.h"
#include "core/topology.h"

void vb_plan_dissemination(const struct vb_team *team);
void vb_plan_bcast(const struct vb_team *team, enum vb_algorithm algorithm, struct vb_items data,
                   int root);

// `all` matters only at the root. The root's `own` may be its own block of `all`.
void vb_plan_gather(const struct vb_team *team, enum vb_algorithm algorithm, struct vb_items own,
                    const struct vb_blocks *all, int root);
void vb_plan_scatter(const struct vb_team *team, enum vb_algorithm algorithm, struct vb_items own,
                     const struct vb_blocks *all, int root);

// Sends a block to, or receives one from, each member but ourselves.
void vb_plan_linear(const struct vb_team *team, const struct vb_blocks *all, bool sending);

// Each member starts with its own chunk in place. If `first_has_all`, member 0 starts
// with every chunk, and only reads them.
void vb_plan_allgather(const struct vb_team *team, enum vb_algorithm algorithm,
                       const struct vb_chunks *chunks, bool first_has_all);

// Blocks as chunks, in host order: in place where they lie so, end to end, and otherwise packed in
// scratch space. Closing adds the steps that unpack them. The hosts' members must be known.
struct vb_chunks vb_chunks_open(const struct vb_team *team, const struct vb_hosts *order,
                                const struct vb_blocks *blocks);
void vb_chunks_pack(const struct vb_team *team, const struct vb_hosts *order,
                    const struct vb_chunks *chunks, const struct vb_blocks *blocks,
                    bool into_chunks);
void vb_chunks_close(const struct vb_team *team, const struct vb_hosts *order,
                     const struct vb_chunks *chunks, const struct vb_blocks *blocks);

void vb_plan_alltoall(const struct vb_team *team, enum vb_algorithm algorithm,
                      const struct vb_blocks *send, const struct vb_blocks *receive);
void vb_plan_alltoall_between(const struct vb_team *ours, const struct vb_team *theirs,
                              const struct vb_blocks *send, const struct vb_blocks *receive);
void vb_plan_neighbors(const struct vb_team *team, const struct vb_topology *topology,
                       const struct vb_coll_call *call);

// In all reductions `own` and `result` are the same buffer or do not overlap. All but VB_RING
// apply an operation that does not commute in the members' order. A reduce's `result` matters only
// at the root.
void vb_plan_reduce(const struct vb_team *team, enum vb_algorithm algorithm, struct vb_items own,
                    struct vb_items result, int root);
void vb_plan_allreduce(const struct vb_team *team, enum vb_algorithm algorithm, struct vb_items own,
                       struct vb_items result);
void vb_plan_reduce_scatter(const struct vb_team *team, enum vb_algorithm algorithm,
                            const struct vb_chunks *own, struct vb_items result);
void vb_plan_scan(const struct vb_team *team, enum vb_algorithm algorithm, struct vb_items own,
                  struct vb_items result, bool exclusive);

// These plan for a whole communicator, and take a barrier only as an allreduce.
bool vb_takes_two_levels(const struct vb_comm_layout *layout, const struct vb_coll_call *call,
                         enum vb_algorithm wanted);
void vb_plan_two_levels(struct vb_schedule *schedule, const struct vb_hosts *hosts,
                        const struct vb_coll_call *call);
void vb_plan_two_level_allgather(struct vb_schedule *schedule, const struct vb_hosts *hosts,
                                 const struct vb_chunks *chunks);
void vb_plan_intergroup(struct vb_schedule *schedule, const struct vb_comm_layout *layout,
                        const struct vb_coll_call *call);

// Whether `size` of the communicator's ranks are too many to talk to one by one.
bool vb_is_large(const struct vb_comm_layout *layout, int size);

// Of VB_BINOMIAL or VB_KNOMIAL.
int vb_radix_of(const struct vb_team *team, enum vb_algorithm algorithm);

// The algorithm that the team takes if that one is wanted. `bytes` is as for vb_choose_algorithm().
enum vb_algorithm vb_resolve_algorithm(enum vb_algorithm wanted, enum vb_coll_kind kind,
                                       const struct vb_team *team, int64_t bytes);
