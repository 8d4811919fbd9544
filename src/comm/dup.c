// Duplicating communicators, and giving them contexts.
#include "coll/coll.h"
#include "comm/leave.h"
#include "comm/make.h"
#include "core/attribute.h"
#include "core/topology.h"
#include "dt/type.h"
#include "util/memory.h"

// Rank 0 makes the context: in an intercommunicator, rank 0 of the low group. That takes two
// broadcasts, one across and one within, and the high group ignores its own part of the second.
struct sharing {
    uint64_t across, within;
};

static struct sharing start_sharing(const struct vb_comm *comm, bool stays_on_main)
{
    uint64_t context = comm->rank != 0 ? 0
                       : stays_on_main ? vb_context_new_on(0)
                                       : vb_context_new();
    return (struct sharing){context, context};
}

static struct vb_coll_call call_across(const struct vb_comm *comm, struct sharing *sharing)
{
    int root = comm->rank == 0 ? MPI_ROOT : MPI_PROC_NULL;
    return vb_bcast_call(&sharing->across, sizeof(uint64_t), vb_type_byte, comm->is_low ? root : 0);
}

static uint64_t shared_context(const struct vb_comm *comm, const struct sharing *sharing)
{
    return comm->is_inter && !comm->is_low ? sharing->across : sharing->within;
}

static int share_context(struct vb_comm *comm, bool stays_on_main, uint64_t *context)
{
    struct sharing sharing = start_sharing(comm, stays_on_main);
    struct vb_coll_call call = call_across(comm, &sharing);
    int across = comm->is_inter ? vb_coll_run(comm, &call) : MPI_SUCCESS;
    int within = vb_bcast(&sharing.within, sizeof(uint64_t), vb_type_byte, 0, comm->local ?: comm);
    *context = shared_context(comm, &sharing);
    return within ? within : across;
}

int vb_comm_share_context(struct vb_comm *comm, uint64_t *context)
{
    return share_context(comm, false, context);
}

struct vb_comm *vb_comm_derive(const struct vb_comm *parent, struct vb_group *group,
                               struct vb_group *remote, uint64_t context)
{
    struct vb_comm *comm = vb_comm_new(group, remote, parent->errhandler);
    comm->is_programs = true;
    comm->is_low = remote && parent->is_low;
    vb_comm_open(comm, context);
    vb_group_release(group);
    vb_group_release(remote);
    return comm;
}

static struct vb_comm *new_copy(struct vb_comm *comm)
{
    struct vb_comm *twin =
        vb_comm_new(comm->group, comm->is_inter ? comm->remote : NULL, comm->errhandler);
    twin->is_low = comm->is_low;
    return twin;
}

int vb_comm_clone(struct vb_comm *comm, bool stays_on_main, struct vb_comm **made)
{
    uint64_t context;
    int error = share_context(comm, stays_on_main, &context);
    *made = error ? NULL : new_copy(comm);
    if (*made)
        vb_comm_open(*made, context);
    return error;
}

// Releases the copy if a callback fails.
static int copy_hints_and_attributes(struct vb_comm *comm, const struct vb_info *hints,
                                     struct vb_comm **copy)
{
    (*copy)->is_programs = true;
    (*copy)->topology = vb_topology_retain(comm->topology);
    vb_comm_set_hints(*copy, hints);
    int error = vb_attributes_copy(&comm->object, &(*copy)->object);
    if (error) {
        vb_comm_give_up(*copy);
        *copy = NULL;
    }
    return error;
}

int vb_comm_dup(struct vb_comm *comm, struct vb_comm **made)
{
    int error = vb_comm_clone(comm, false, made);
    return error ? error : copy_hints_and_attributes(comm, NULL, made);
}

int vb_comm_dup_with_hints(struct vb_comm *comm, const struct vb_info *hints, struct vb_comm **made)
{
    int error = vb_comm_clone(comm, false, made);
    if (!error)
        vb_comm_spread_tags(*made, hints);
    return error ? error : copy_hints_and_attributes(comm, hints, made);
}

void vb_comm_request_destroy(struct vb_request *request)
{
    vb_comm_release((struct vb_comm *)request->owner);
    free(request);
}

struct idup {
    struct vb_request request;
    struct vb_comm *copy;
    struct sharing sharing;
    int unfinished;
    struct vb_exclusive_call opening;
};

static void open_copy(struct vb_exclusive_call *call)
{
    struct idup *idup = VB_CONTAINER(call, struct idup, opening);
    // After a failure the program still has the handle, which must reach no other communicator.
    bool failed = idup->request.status.MPI_ERROR != MPI_SUCCESS;
    vb_comm_open(idup->copy,
                 failed ? vb_context_new() : shared_context(idup->copy, &idup->sharing));
    idup->copy->revoked |= failed;
    if (idup->copy->is_programs) {
        vb_comm_release(idup->copy);
    } else { // A callback failed. The other members must hear that we have left.
        idup->copy->is_programs = true;
        vb_comm_give_up(idup->copy);
    }
    vb_request_complete(&idup->request);
}

static void broadcast_finished(void *argument, int error)
{
    struct idup *idup = argument;
    if (error)
        vb_request_set_error(&idup->request, error);
    if (--idup->unfinished == 0)
        vb_run_exclusively(&idup->opening, open_copy);
}

int vb_comm_idup(struct vb_comm *comm, const struct vb_info *hints, struct vb_comm **made,
                 struct vb_request **request)
{
    *made = new_copy(comm);
    struct idup *idup = VB_NEW(struct idup);
    static const struct vb_request_kind kind = {.destroy = vb_comm_request_destroy};
    vb_request_init(&idup->request, &kind, comm->endpoint, &vb_comm_retain(comm)->object);
    idup->copy = vb_comm_retain(*made);
    idup->sharing = start_sharing(comm, false);
    idup->unfinished = 1 + comm->is_inter;
    if (comm->is_inter)
        vb_coll_start_then(comm, call_across(comm, &idup->sharing), broadcast_finished, idup);
    vb_coll_start_then(comm->local ?: comm,
                       vb_bcast_call(&idup->sharing.within, sizeof(uint64_t), vb_type_byte, 0),
                       broadcast_finished, idup);

    // The callbacks come second, so that one that fails here holds up no other rank.
    int error = copy_hints_and_attributes(comm, hints, made);
    if (error)
        vb_request_free(&idup->request);
    *request = error ? NULL : &idup->request;
    return error;
}
