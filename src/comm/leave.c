#include "comm/leave.h"
#include "coll/coll.h"
#include "comm/connect.h"
#include "comm/consensus.h"
#include "core/attribute.h"
#include "core/call.h"
#include "core/session.h"
#include "p2p/buffered.h"
#include "p2p/p2p.h"
#include "p2p/transfer.h"
#include "p2p/wait.h"
#include "util/memory.h"

static int world_leaving;

static int *leaving_count(struct vb_session *session)
{
    return session ? &session->comms_leaving : &world_leaving;
}

// A failure or a revocation ends the wait too.
static void has_left(void *session, int error VB_UNUSED)
{
    vb_lock_process();
    --*leaving_count(session);
}

static void start_leaving(struct vb_comm *comm)
{
    comm->is_programs = false;
    if (!comm->session && vb_group_is_of_own_job(comm->group) &&
        vb_group_is_of_own_job(comm->remote))
        return;
    ++*leaving_count(comm->session);
    vb_coll_start_then(comm, vb_barrier_call(), has_left, comm->session);
}

// One that is not open yet is a copy whose MPI_Comm_idup has not finished.
static bool is_open(const struct vb_comm *comm)
{
    return vb_comm_find(comm->context) == comm;
}

void vb_comm_give_up(struct vb_comm *comm)
{
    if (comm == vb_comm_parent)
        vb_comm_parent = NULL;
    if (comm->is_programs && is_open(comm))
        start_leaving(comm);
    comm->is_programs = false;
    vb_comm_release(comm);
}

static int clear(struct vb_comm *comm)
{
    if (vb_object_is_predefined(&comm->object))
        return vb_fail(MPI_ERR_COMM, "%s is predefined, and cannot be freed.",
                       comm == &vb_comm_world ? "MPI_COMM_WORLD" : "MPI_COMM_SELF");
    if (!comm->is_programs)
        return vb_fail(MPI_ERR_COMM, "the communicator has been freed, or its session finalised.");
    int error = vb_attributes_clear(&comm->object);
    if (!error)
        vb_buffer_drop(&comm->bsend);
    return error;
}

int vb_comm_free(struct vb_comm **comm)
{
    int error = clear(*comm);
    if (error)
        return error;
    vb_comm_give_up(*comm);
    *comm = NULL;
    return MPI_SUCCESS;
}

// In `comm` or, if that is NULL, in any communicator of `session`. The program may have freed
// requests that are still under way.
static bool has_transfers(const struct vb_comm *comm, const struct vb_session *session)
{
    VB_EACH_ENDPOINT (endpoint)
        VB_LIST_EACH (link, &endpoint->transfers) {
            const struct vb_comm *used =
                vb_transfer_comm(VB_CONTAINER(link, struct vb_transfer, in_flight));
            if (used && (comm ? used->main == comm : used->session == session))
                return true;
        }
    return false;
}

// After a failure the handle goes all the same, since nothing else could be done with it.
int vb_comm_disconnect(struct vb_comm **comm)
{
    int error = clear(*comm);
    if (error)
        return error;
    VB_WAIT_EVERYWHERE_UNTIL(
        (vb_gauge_level(&(*comm)->posted) == 0 && !has_transfers(*comm, NULL)) ||
        vb_comm_failed(*comm)->size);
    if (vb_comm_failed(*comm)->size) // A freed receive from any source may never be matched.
        vb_p2p_interrupt(*comm, VB_CHANNEL_USER, vb_comm_error(*comm));
    VB_WAIT_EVERYWHERE_UNTIL(!has_transfers(*comm, NULL));
    error = vb_barrier(*comm);
    if (error)
        vb_blame(&(*comm)->object);
    (*comm)->is_programs = false;
    vb_comm_give_up(*comm);
    *comm = NULL;
    return error;
}

void vb_leave_all(struct vb_session *session)
{
    vb_announcements_settle(); // While all are still there to pass them on.
    size_t count = 0;
    struct vb_comm **left = NULL;
    VB_LIST_EACH (link, vb_session_comms(session)) {
        struct vb_comm *comm = VB_CONTAINER(link, struct vb_comm, in_session);
        if (!comm->is_programs || !is_open(comm))
            continue;
        if ((count & (count - 1)) == 0)
            left = vb_realloc((void *)left, 2 * count + 1, sizeof(void *));
        left[count++] = vb_comm_retain(comm);
    }
    for (size_t at = 0; at < count; at++)
        start_leaving(left[at]);
    for (size_t at = 0; at < count; at++) {
        vb_buffer_drop(&left[at]->bsend);
        vb_comm_release(left[at]);
    }
    free((void *)left);
}

void vb_await_members(struct vb_session *session)
{
    VB_WAIT_EVERYWHERE_UNTIL(*leaving_count(session) == 0 &&
                             !(session && has_transfers(NULL, session)));
}
