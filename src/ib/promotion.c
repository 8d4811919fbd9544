// Gives a busy peer a reliable queue pair in place of datagrams, for good. One end offers its queue
// pair over the flow. The other declines, or connects its own and offers that.
//
// Once both are connected, each end holds new work back until all its datagrams are delivered and
// all its requests answered. So nothing on the queue pair can overtake them.
#include "boot/boot.h"
#include "ib/message.h"
#include "ib/pin.h"

// More than one exchange takes, with its rendezvous, locks and flushes.
#define LEAST_TRAFFIC (64 * VB_IB_MESSAGE_WEIGHT)
#define NEVER UINT64_MAX

enum promotion_step { OFFER, OFFER_CONNECTED, DECLINE };

struct promotion_message {
    uint64_t step;
    struct vb_ib_qp_address address;
    struct vb_ib_qp_info info;
};

static uint64_t promotions, declined;
VB_COUNTER(promotions, "ib_promotions", VB_EVENTS,
           "Peers that went over from datagrams to a reliable queue pair.");
VB_COUNTER(declined, "ib_declined_promotions", VB_EVENTS,
           "Reliable queue pairs that this rank offered, and that the peer declined.");

// Nothing is ever evicted. So the bar rises as the places go, and the second half of them is for
// peers that stand out, unless there are enough for all.
static bool deserves_place(const struct vb_ib_datagram_end *end, int leniency)
{
    const struct vb_ib_budget *budget = &vb_ib_budget;
    if (budget->spare == 0 || vb_ib.phase != VB_PHASE_RUNNING || end->review_at == NEVER)
        return false;
    double scarcity = (double)budget->spare_max / budget->spare;
    uint64_t others = vb_ib_datagrams.flowing.level - 1;
    return (double)end->traffic * leniency >= LEAST_TRAFFIC * scarcity * scarcity &&
           (scarcity < 2 || others < (uint64_t)budget->spare ||
            end->traffic >= 2 * (vb_ib_datagrams.traffic - end->traffic) / others);
}

static void tell(struct vb_ib_connection *connection, enum promotion_step step)
{
    struct promotion_message message = {.step = step};
    if (step != DECLINE) {
        message.address = vb_ib_qp_address(&connection->first);
        message.info = vb_ib_qp_info(&connection->first);
    }
    memcpy(vb_ib_staged.bytes, &message, sizeof message);
    vb_ib_send_staged(connection->datagrams, VB_IB_PROMOTION, sizeof message,
                      VB_IB_FLOW_IS_NOTICE | VB_IB_FLOW_ASKS_ACK);
}

static void give_up(struct vb_ib_connection *connection, uint64_t review_at)
{
    vb_ib_qp_close(&connection->first);
    vb_ib_budget_give_back(&connection->first.place);
    vb_ib_pin_free(connection->receive_buffers);
    connection->receive_buffers = NULL;
    connection->datagrams->review_at = review_at;
}

// Datagrams will do. It is never tried again, so no late answer can meet a later queue pair.
static bool fail(struct vb_ib_connection *connection)
{
    vb_warn_once("traffic with %s stays on datagrams, which is slower: %s",
                 vb_peer_text(connection->peer).text, vb_failure());
    give_up(connection, NEVER);
    return false;
}

static bool open_qp(struct vb_ib_connection *connection)
{
    connection->first.place = vb_ib_budget_take_spare();
    return vb_ib_qp_open(&connection->first) || fail(connection);
}

static void begin_draining(struct vb_ib_connection *connection)
{
    vb_ib_datagram_end_stop(connection->datagrams);
    vb_ib_ask_for_ack(connection->datagrams);
    vb_ib_connection_wait(connection);
}

bool vb_ib_promotion_receive(struct vb_ib_connection *connection, const void *bytes, size_t size)
{
    const struct promotion_message *message = bytes;
    struct vb_ib_datagram_end *end = connection->datagrams;
    struct vb_ib_qp *qp = &connection->first;
    if (size != sizeof *message || message->step > DECLINE)
        return false;
    if (!connection->is_flowing)
        return true;
    if (message->step == DECLINE) {
        declined += qp->verbs != NULL;
        give_up(connection, end->review_at == NEVER ? NEVER : 2 * end->traffic);
    } else if (!qp->is_connected && (qp->verbs || message->step == OFFER)) {
        // The two ends count the same traffic, but not at the same moment.
        bool connects =
            (qp->verbs || (deserves_place(end, 2) && open_qp(connection))) &&
            (vb_ib_qp_connect_to(qp, &message->address, &message->info) || fail(connection));
        tell(connection, connects ? OFFER_CONNECTED : DECLINE);
    }
    if (qp->is_connected && message->step == OFFER_CONNECTED)
        begin_draining(connection);
    return true;
}

static void review(struct vb_ib_connection *connection)
{
    struct vb_ib_datagram_end *end = connection->datagrams;
    end->review_at = vb_max(LEAST_TRAFFIC, (int64_t)(end->traffic + end->traffic / 8));
    if (!connection->first.verbs && connection->peer->id != vb_boot.rank &&
        deserves_place(end, 1) && open_qp(connection))
        tell(connection, OFFER);
}

bool vb_ib_promotion_post(struct vb_ib_connection *connection)
{
    const struct vb_ib_datagram_end *end = connection->datagrams;
    if (connection->is_flowing && end->traffic >= end->review_at)
        review(connection);
    if (connection->is_flowing || connection->is_ready)
        return true;
    if (end->flow.queued > 0 || end->fetch_count > 0)
        return false;
    promotions++;
    vb_ib_connection_use_qp(connection);
    return true;
}
