// Leaving in good order. A message is lost if its sender exits before it is acknowledged, and most
// are not signalled. But asking a peer that has gone costs the whole time-out. So a process that
// prepares to leave asks about the messages it has sent, and signals all further ones.
//
// Once it has finalised, it may end at any time and without running any more of our code. So it
// tells its peers then that this will be no failure. If it does close, a goodbye breaks their
// connections.
#include "boot/boot.h"
#include "ib/cache.h"
#include "ib/message.h"
#include "util/clock.h"
#include <sched.h>

// How long to wait for a notice that only saves time.
#define NOTICE_TIME (50 * VB_MILLISECOND)
#define GOODBYES 3 // By datagrams.

static int64_t finalized_at;

bool vb_ib_finalize_post(struct vb_ib_connection *connection)
{
    bool is_finalized = vb_ib.phase >= VB_PHASE_FINALIZED;
    if (connection->is_told_finalized == is_finalized)
        return true;
    enum vb_ib_control kind = is_finalized ? VB_IB_FINALIZED : VB_IB_RESUMED;
    if (connection->is_flowing)
        vb_ib_send_staged(connection->datagrams, kind, 0, VB_IB_FLOW_IS_NOTICE);
    else if (!vb_ib_send_control(connection, kind, NULL, 0))
        return false;
    connection->is_told_finalized = is_finalized;
    return true;
}

void vb_ib_enter_phase(enum vb_phase phase)
{
    vb_ib.phase = phase;
    if (phase == VB_PHASE_FINALIZED)
        finalized_at = vb_now();
    if (phase == VB_PHASE_IDLE)
        vb_ib_cache_close();
    VB_EACH_PEER (peer) {
        if (!peer->ib)
            continue;
        vb_ib_qp_pace_signals(&peer->ib->first);
        if (peer->ib->datagrams && peer->ib->is_established && phase == VB_PHASE_CLOSING)
            vb_ib_ask_for_ack(peer->ib->datagrams);
        if (peer->ib->is_established && !vb_ib_finalize_post(peer->ib))
            vb_ib_connection_wait(peer->ib);
    }
}

static bool has_works(struct vb_ib_qp *qp, enum vb_ib_purpose purpose)
{
    VB_LIST_EACH (each, &qp->works)
        if (VB_CONTAINER(each, struct vb_ib_work, link)->purpose == purpose)
            return true;
    return false;
}

// Another job's process may have died long ago, with nobody to tell us.
static bool awaits_notice(struct vb_ib_connection *connection)
{
    bool is_on_its_way = has_works(&connection->first, VB_IB_FOR_CONTROL) ||
                         (connection->datagrams && connection->datagrams->flow.queued > 0);
    if (vb_ib.phase < VB_PHASE_FINALIZED || !connection->is_established ||
        (connection->is_told_finalized && !is_on_its_way))
        return false;
    bool may_be_gone = connection->peer->has_finalized || connection->peer->id >= vb_boot.size;
    return !may_be_gone || vb_now() - finalized_at < NOTICE_TIME;
}

// Asks the peer's adapter about the messages for which it has given no credit yet.
static bool is_connection_drained(struct vb_ib_connection *connection)
{
    struct vb_ib_qp *qp = &connection->first;
    if (connection->failure)
        return true;
    const struct vb_ib_datagram_end *end = connection->datagrams;
    if (end && (vb_ib_flow_is_relied_on(&end->flow) || end->fetch_count > 0))
        return false;
    bool has_read_all = connection->credits == qp->remote.credits;
    if (qp->unsignalled > 0 && !has_read_all) {
        if (vb_ib_qp_has_room(qp))
            vb_ib_qp_post_empty(qp, VB_IB_FOR_USER);
        return false;
    }
    // A peer that has left does not repeat an acknowledgement that was lost.
    bool awaits_work =
        has_works(qp, VB_IB_FOR_USER) && !(has_read_all && connection->peer->has_finalized);
    return !connection->held && vb_list_is_empty(&connection->operations) && !awaits_work &&
           !awaits_notice(connection);
}

// It is called after each poll, so it looks at all peers only once the last laggard has drained.
bool vb_ib_is_drained(void)
{
    static const struct vb_peer *laggard;
    if (laggard && laggard->ib && !is_connection_drained(laggard->ib))
        return false;
    laggard = NULL;
    VB_EACH_PEER (peer)
        if (peer->ib && !is_connection_drained(peer->ib))
            laggard = peer;
    return !laggard;
}

// Nobody will be here to repeat it. It also acknowledges all that has come.
static void say_goodbye_by_datagrams(struct vb_ib_connection *connection, int64_t deadline)
{
    struct vb_ib_datagram_end *end = connection->datagrams;
    for (int left = end ? GOODBYES : 0; left > 0 && connection->is_established; left--) {
        while (!vb_ib_ud_has_room(end->queue_pair) && vb_now() < deadline)
            vb_ib_ud_poll(end->queue_pair);
        vb_ib_datagrams_send_reset(end, VB_IB_FLOW_IS_GOODBYE);
    }
}

void vb_ib_say_goodbye(void)
{
    VB_EACH_PEER (peer)
        if (peer->ib)
            peer->ib->is_muted = true;
    vb_ib_receives_poll();
    int64_t end = vb_now() + NOTICE_TIME;
    VB_EACH_PEER (peer)
        if (peer->ib && !vb_ib_send_control(peer->ib, VB_IB_GOODBYE, NULL, 0))
            say_goodbye_by_datagrams(peer->ib, end);
    VB_EACH_PEER (peer)
        while (peer->ib && peer->ib->is_ready && has_works(&peer->ib->first, VB_IB_FOR_CONTROL) &&
               vb_now() < end)
            if (!vb_ib_works_reap() && !vb_ib_receives_poll())
                sched_yield();
}
