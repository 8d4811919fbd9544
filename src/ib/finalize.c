// Leaving in good order. A message is lost if its sender exits before it is acknowledged, and most
// are not signalled. But asking a peer that has gone costs the whole time-out. So a process that
// prepares to leave asks about the messages it has sent, and signals all further ones.
//
// Once it has finalised, it may end at any time and without running any more of our code. So it
// tells its peers then that this will be no failure. If it does close, a goodbye breaks their
// connections.
#include "boot/boot.h"
#include "ib/packet.h"
#include "util/clock.h"
#include <sched.h>

// How long to wait for a notice that only saves time.
#define NOTICE_TIME (50 * VB_MILLISECOND)

static bool is_closing;
static int64_t finalized_at; // 0 while MPI is in use.

void vb_ib_qp_pace_signals(struct vb_ib_qp *qp)
{
    // Another job's process may leave at any time.
    bool signals_all = is_closing || qp->connection->peer->id >= vb_boot.size;
    qp->unsignalled_max = signals_all ? 0 : qp->set_aside;
}

bool vb_ib_finalize_post(struct vb_ib_link *connection)
{
    bool is_finalized = finalized_at;
    if (connection->is_told_finalized != is_finalized &&
        !vb_ib_send_control(connection, is_finalized ? VB_IB_FINALIZED : VB_IB_RESUMED, NULL, 0))
        return false;
    connection->is_told_finalized = is_finalized;
    return true;
}

static void set_state(bool closing, int64_t finalized_time)
{
    is_closing = closing;
    finalized_at = finalized_time;
    VB_LIST_EACH (each, &vb_ib_connections.all) {
        struct vb_ib_link *connection = vb_ib_connection_at(each);
        vb_ib_qp_pace_signals(&connection->qps[0]);
        if (connection->is_ready && !vb_ib_finalize_post(connection))
            vb_ib_connection_wait(connection);
    }
}

void vb_ib_prepare_close(void)
{
    set_state(true, 0);
}

void vb_ib_finalize(void)
{
    set_state(true, vb_now());
}

void vb_ib_resume(void)
{
    set_state(false, 0);
}

static bool has_works(struct vb_ib_qp *qp, enum vb_ib_purpose purpose)
{
    VB_LIST_EACH (each, &qp->works)
        if (VB_CONTAINER(each, struct vb_ib_work, link)->purpose == purpose)
            return true;
    return false;
}

// Another job's process may have died long ago, with nobody to tell us.
static bool awaits_notice(struct vb_ib_link *connection)
{
    if (!finalized_at || !connection->is_ready ||
        (connection->is_told_finalized && !has_works(&connection->qps[0], VB_IB_FOR_CONTROL)))
        return false;
    bool may_be_gone = connection->peer->has_finalized || connection->peer->id >= vb_boot.size;
    return !may_be_gone || vb_now() - finalized_at < NOTICE_TIME;
}

// Asks the peer's adapter about the messages for which it has given no credit yet.
static bool is_connection_drained(struct vb_ib_link *connection)
{
    struct vb_ib_qp *qp = &connection->qps[0];
    if (connection->failure)
        return true;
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

bool vb_ib_is_drained(void)
{
    bool is_drained = true;
    VB_LIST_EACH (each, &vb_ib_connections.all)
        is_drained &= is_connection_drained(vb_ib_connection_at(each));
    return is_drained;
}

static bool are_goodbyes_under_way(void)
{
    VB_LIST_EACH (each, &vb_ib_connections.all) {
        struct vb_ib_link *connection = vb_ib_connection_at(each);
        if (connection->is_ready && has_works(&connection->qps[0], VB_IB_FOR_CONTROL))
            return true;
    }
    return false;
}

void vb_ib_say_goodbye(void)
{
    if (vb_list_is_empty(&vb_ib_connections.all))
        return;
    vb_ib_receives_stop_delivering();
    vb_ib_receives_poll();
    VB_LIST_EACH (each, &vb_ib_connections.all)
        vb_ib_send_control(vb_ib_connection_at(each), VB_IB_GOODBYE, NULL, 0);
    for (int64_t end = vb_now() + NOTICE_TIME; are_goodbyes_under_way() && vb_now() < end;)
        if (!vb_ib_works_reap() && !vb_ib_receives_poll())
            sched_yield();
}

void vb_ib_finalize_receive(struct vb_ib_link *connection, enum vb_ib_control kind)
{
    connection->peer->has_finalized = kind != VB_IB_RESUMED;
    if (kind == VB_IB_GOODBYE) {
        vb_failure_set("exited. Check that it takes part in all that this rank expects of it.");
        vb_ib_connection_break(connection);
    }
}
