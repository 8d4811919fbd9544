// Making communicators from communicators and groups. All of these are collective and return an
// error class. `*made` is NULL for a process that is left out, and inherits the error handler.
#pragma once

#include "core/comm.h"
#include "core/info.h"
#include "core/request.h"

// The same groups, and no topology, hints or attributes: what a window or a file needs.
int vb_comm_clone(struct vb_comm *comm, bool stays_on_main, struct vb_comm **made);

int vb_comm_dup(struct vb_comm *comm, struct vb_comm **made);
int vb_comm_dup_with_hints(struct vb_comm *comm, const struct vb_info *hints,
                           struct vb_comm **made);
int vb_comm_idup(struct vb_comm *comm, const struct vb_info *hints, struct vb_comm **made,
                 struct vb_request **request);

// The most members that split by gathering from all to all. Only tests change it.
VB_EXTERN int vb_split_gather_max;

// Those that give equal colours come together. NULL stays out.
int vb_comm_split(struct vb_comm *comm, const struct vb_key *color, int key, struct vb_comm **made);
int vb_comm_split_by_host(struct vb_comm *comm, int key, struct vb_comm **made);
int vb_comm_split_type(struct vb_comm *comm, int type, int key, struct vb_info *info,
                       struct vb_comm **made);

int vb_comm_create(struct vb_comm *comm, struct vb_group *group, struct vb_comm **made);

// Collective over `group` only.
int vb_comm_create_group(struct vb_comm *comm, struct vb_group *group, int tag,
                         struct vb_comm **made);
int vb_comm_create_from_group(struct vb_group *group, const char *tag,
                              struct vb_errhandler *errhandler, struct vb_comm **made);

int vb_intercomm_create(struct vb_comm *local, int leader, struct vb_comm *peers, int remote_leader,
                        int tag, struct vb_comm **made);
int vb_intercomm_create_from_groups(struct vb_group *group, int leader, struct vb_group *remote,
                                    int remote_leader, const char *tag,
                                    struct vb_errhandler *errhandler, struct vb_comm **made);
int vb_intercomm_merge(struct vb_comm *comm, bool high, struct vb_comm **made);

// Keeps the hints that the standard defines, and leaves the others as they were.
void vb_comm_set_hints(struct vb_comm *comm, const struct vb_info *hints);
struct vb_info *vb_comm_get_hints(const struct vb_comm *comm);

// Gives the hints to what a constructor made, if anything, and passes on its result.
int vb_comm_with_hints(int error, struct vb_comm **made, const struct vb_info *hints);

// MPI_Get_hw_resource_info's answer.
struct vb_info *vb_hardware_info(void);

// For this folder: one new context, the same in all of `comm`.
int vb_comm_share_context(struct vb_comm *comm, uint64_t *context);

// For this folder: an open communicator like `parent` over other groups, whose references it takes.
struct vb_comm *vb_comm_derive(const struct vb_comm *parent, struct vb_group *group,
                               struct vb_group *remote, uint64_t context);

// For this folder: the end of a request that holds its communicator. Its memory is malloc's.
void vb_comm_request_destroy(struct vb_request *request);

// Collective over a new communicator: spreads its tags over endpoints, if all members assert that
// they never receive with MPI_ANY_TAG.
void vb_comm_spread_tags(struct vb_comm *comm, const struct vb_info *hints);
