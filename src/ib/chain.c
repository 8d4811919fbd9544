#include "ib/chain.h"
#include "transport/costs.h"

#define LONGEST_CHAIN 8

static uint64_t chained;
VB_COUNTER(chained, "ib_chained_sends", VB_EVENTS,
           "The part of ib_sends that shared the doorbell of an earlier one.");

struct vb_ib_qp *vb_ib_corked_qp;

static struct {
    struct ibv_send_wr requests[LONGEST_CHAIN];
    struct ibv_sge data[LONGEST_CHAIN];
    int length;
    int64_t added;  // Since it was corked.
    int64_t due_at; // When so many have been added, the wire is about to fall idle.
} chain;

void vb_ib_cork(struct vb_peer *peer)
{
    vb_assert(!vb_ib_corked_qp);
    vb_ib_corked_qp = peer->ib ? &peer->ib->first : NULL;
    chain.added = 0;
    chain.due_at = 1;
}

static void submit(void)
{
    struct vb_ib_qp *qp = vb_ib_corked_qp;
    vb_ib_qp_submit(qp, chain.requests);
    vb_ib_watchdog_start();
    chained += chain.length - 1;
    chain.length = 0;
    double copies_per_send =
        vb_wire_per_byte(vb_ib_port_gigabits(&qp->rail->port)) / VB_COPY_PER_BYTE;
    chain.due_at = 1 + (int64_t)((double)chain.added * copies_per_send);
}

struct vb_ib_work *vb_ib_chain_add(const struct ibv_send_wr *request, enum vb_ib_purpose purpose)
{
    int at = chain.length++;
    struct ibv_send_wr *link = &chain.requests[at];
    chain.data[at] = *request->sg_list;
    *link = *request;
    link->sg_list = &chain.data[at];
    if (at > 0)
        chain.requests[at - 1].next = link;
    struct vb_ib_work *work = vb_ib_qp_signal(vb_ib_corked_qp, link, purpose, NULL);
    if (++chain.added >= chain.due_at || chain.length == LONGEST_CHAIN)
        submit();
    return work;
}

void vb_ib_uncork(VB_UNUSED struct vb_peer *peer)
{
    if (chain.length)
        submit();
    vb_ib_corked_qp = NULL;
}
