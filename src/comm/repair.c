// Agreeing and shrinking, each by one consensus.
#include "comm/repair.h"
#include "comm/consensus.h"
#include "comm/make.h"
#include "p2p/explain.h"
#include "p2p/p2p.h"
#include "p2p/wait.h"
#include "util/memory.h"

struct repair {
    struct vb_request request;
    uint32_t number;
    int *flag;
    struct vb_comm **made;
};

static struct vb_comm *comm_of(const struct repair *repair)
{
    return (struct vb_comm *)repair->request.owner;
}

static void explain(const struct vb_request *request, struct vb_report *report)
{
    const struct repair *repair = (const struct repair *)request;
    const struct vb_peer *peer = vb_consensus_awaited(comm_of(repair), repair->number);
    vb_explain_collective(comm_of(repair), report);
    if (peer)
        vb_report_peer(report, peer->id);
}

static struct vb_request *start(struct vb_comm *comm, struct repair wanted,
                                vb_decision_receiver *decided)
{
    struct repair *repair = vb_duplicate(&wanted, sizeof wanted);
    static const struct vb_request_kind kind = {.destroy = vb_comm_request_destroy,
                                                .explain = explain};
    vb_request_init(&repair->request, &kind, comm->endpoint, &vb_comm_retain(comm)->object);
    repair->number = comm->agreements;
    vb_consensus_start(comm, repair->flag ? *repair->flag : 0, decided, repair);
    return &repair->request;
}

// Names the peer that it depends on, so that a silent failure is found.
static int finish(struct vb_request *request)
{
    const struct repair *repair = (struct repair *)request;
    VB_WAIT_UNTIL(request->endpoint,
                  (vb_waiter.peer = vb_consensus_awaited(comm_of(repair), repair->number),
                   vb_request_is_done(request)),
                  .explain = vb_explain_collective, .subject = comm_of(repair));
    return vb_wait(request, MPI_STATUS_IGNORE);
}

static void finish_agreeing(void *argument, const struct vb_decision *decision,
                            struct vb_group *failed)
{
    struct repair *repair = argument;
    *repair->flag = decision->flags[comm_of(repair)->is_low];
    if (decision->unacknowledged)
        vb_request_set_error(
            &repair->request,
            vb_fail(MPIX_ERR_PROC_FAILED,
                    "%s has lost %d of its members, and not all the others have acknowledged it. "
                    "See MPIX_Comm_get_failed and MPIX_Comm_ack_failed.",
                    vb_comm_text(comm_of(repair)).text, failed->size));
    vb_request_complete(&repair->request);
}

struct vb_request *vb_comm_iagree(struct vb_comm *comm, int *flag)
{
    return start(comm, (struct repair){.flag = flag}, finish_agreeing);
}

int vb_comm_agree(struct vb_comm *comm, int *flag)
{
    return finish(vb_comm_iagree(comm, flag));
}

static void finish_shrinking(void *argument, const struct vb_decision *decision,
                             struct vb_group *failed)
{
    struct repair *repair = argument;
    struct vb_comm *comm = comm_of(repair), *made = NULL;
    struct vb_group *group = vb_group_difference(comm->group, failed);
    struct vb_group *remote = comm->is_inter ? vb_group_difference(comm->remote, failed) : NULL;
    if (group->rank != MPI_UNDEFINED && remote != &vb_group_empty) {
        made = vb_comm_derive(comm, group, remote, decision->context);
    } else {
        vb_request_set_error(
            &repair->request,
            vb_fail(MPIX_ERR_PROC_FAILED, group->rank == MPI_UNDEFINED
                                              ? "the others count this rank as failed."
                                              : "all of the remote group has failed."));
        vb_group_release(group);
        vb_group_release(remote);
    }
    *repair->made = made;
    vb_request_complete(&repair->request);
}

int vb_comm_shrink(struct vb_comm *comm, struct vb_comm **made)
{
    return finish(start(comm, (struct repair){.made = made}, finish_shrinking));
}
