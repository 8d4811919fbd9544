#include "ib/datagrams.h"
#include "boot/common.h"
#include "util/clock.h"
#include "util/memory.h"

// An acknowledgement waits at most a tick for a datagram to ride on.
#define TICK (5 * VB_MILLISECOND)
#define FIRST_PAUSE (2 * TICK)
#define LONGEST_PAUSE VB_SECOND

#define SENDS 128
#define FEWEST_SENDS 16
#define RECEIVES 4095
#define RECEIVE_BYTES (4 * VB_MIB)

struct vb_ib_datagrams vb_ib_datagrams = {.timed = VB_LIST_INIT(vb_ib_datagrams.timed)};

static uint64_t repeated, reports;
VB_DECLARE_COUNTER(sent, "ib_datagrams", VB_EVENTS,
                   "Datagrams of data sent to peers that have no reliable queue pair.",
                   .variable = &vb_ib_datagrams.sent);
VB_COUNTER(repeated, "ib_repeated_datagrams", VB_EVENTS,
           "The part of ib_datagrams that had been sent before, and seemed lost.");
VB_COUNTER(reports, "ib_acknowledgements", VB_EVENTS, "Datagrams sent only to acknowledge others.");
VB_DECLARE_COUNTER(flowing, "ib_datagram_peers", VB_LEVEL, "Peers that are reached by datagrams.",
                   .gauge = &vb_ib_datagrams.flowing);

void vb_ib_datagram_end_make(struct vb_ib_connection *connection)
{
    struct vb_ib_datagram_end *end = connection->datagrams = VB_NEW(struct vb_ib_datagram_end);
    end->connection = connection;
    end->pause = FIRST_PAUSE;
    vb_ib_flow_init(&end->flow);
    vb_list_init(&end->ready_link);
    vb_list_init(&end->timed_link);
    vb_list_init(&end->fetches);
    vb_list_init(&end->responses);
    do
        end->key = vb_random_word() | 1;
    while (vb_map_get_or_put(&vb_ib_datagrams.ends_by_key, vb_key(end->key), end) != end);
}

static uint32_t bytes_of(enum ibv_mtu mtu)
{
    return 128U << mtu;
}

// Its buffers take a sixteenth of the locked-memory limit.
bool vb_ib_datagram_end_open(struct vb_ib_datagram_end *end,
                             void (*deliver)(struct vb_ib_ud *, const void *, size_t))
{
    struct vb_ib_rail *rail = end->connection->first.rail;
    struct vb_ib_ud *ud = &vb_ib_datagrams.of_rail[rail->index];
    if (!ud->verbs) {
        *ud = (struct vb_ib_ud){
            .deliver = deliver, .datagram_max = bytes_of(rail->port.mtu), .send_depth = SENDS};
        int64_t affordable =
            vb_min(RECEIVE_BYTES, vb_ib_locked_memory_limit() / 16) / ud->datagram_max;
        while (ud->send_depth > FEWEST_SENDS && ud->send_depth > affordable / 4)
            ud->send_depth /= 2;
        ud->receive_depth = vb_min(RECEIVES, vb_max(affordable - ud->send_depth, FEWEST_SENDS));
        if (!vb_ib_ud_open(ud, rail))
            return false;
        vb_list_init(&vb_ib_datagrams.ready[rail->index]);
        vb_ib_datagrams.are_open = true;
        vb_ib_note_activity(); // A sleeper has not armed the new queue.
    }
    end->queue_pair = ud;
    return true;
}

void vb_ib_datagram_end_connect(struct vb_ib_datagram_end *end, const struct vb_ib_ud_address *far,
                                uint64_t far_key)
{
    const struct vb_ib_qp *first = &end->connection->first;
    end->route = vb_ib_route_to(first->rail, far);
    end->flow.far_key = far_key;
    end->flow.payload_max = bytes_of(vb_min(first->rail->port.mtu, first->remote.mtu)) -
                            sizeof(struct vb_ib_flow_header);
}

void vb_ib_datagram_end_establish(struct vb_ib_datagram_end *end)
{
    if (!vb_ib_connection_establish(end->connection))
        return;
    end->connection->is_flowing = end->is_counted = true;
    vb_gauge_raise(&vb_ib_datagrams.flowing, 1);
}

void vb_ib_datagram_end_stop(struct vb_ib_datagram_end *end)
{
    vb_gauge_lower(&vb_ib_datagrams.flowing, end->is_counted);
    vb_ib_datagrams.traffic -= end->is_counted ? end->traffic : 0;
    end->connection->is_flowing = end->is_counted = false;
}

void vb_ib_datagram_end_close(struct vb_ib_datagram_end *end)
{
    end->connection->has_lost_work |= vb_ib_flow_is_relied_on(&end->flow);
    vb_ib_datagram_end_stop(end);
    vb_ib_flow_clear(&end->flow);
    vb_list_detach(&end->ready_link);
    vb_list_detach(&end->timed_link);
    end->is_closed = true;
}

void vb_ib_datagram_end_free(struct vb_ib_datagram_end *end)
{
    vb_map_remove(&vb_ib_datagrams.ends_by_key, vb_key(end->key));
    free(end);
}

static void send_report(struct vb_ib_datagram_end *end, unsigned flags)
{
    if (!vb_ib_ud_has_room(end->queue_pair))
        return;
    struct vb_ib_flow_report report = vb_ib_flow_report(&end->flow);
    report.header.flags |= flags;
    reports++;
    vb_ib_ud_send(end->queue_pair, &end->route, &report, sizeof report);
}

void vb_ib_datagrams_send_reset(struct vb_ib_datagram_end *end, unsigned flags)
{
    send_report(end, flags | VB_IB_FLOW_IS_RESET);
}

void vb_ib_datagrams_post(struct vb_ib_datagram_end *end)
{
    struct vb_ib_flow *flow = &end->flow;
    if (end->connection->failure)
        return;
    if (flow->debt == VB_IB_OWES_REPORT)
        send_report(end, 0);
    while (vb_ib_flow_can_send(flow) && vb_ib_ud_has_room(end->queue_pair)) {
        repeated += flow->lost > 0;
        vb_ib_datagrams_transmit(end);
    }
    if (flow->debt == VB_IB_OWES_ACK_NOW)
        send_report(end, 0);
    if (vb_unlikely(vb_ib_flow_can_send(flow) || flow->debt >= VB_IB_OWES_ACK_NOW) &&
        vb_list_is_empty(&end->ready_link))
        vb_list_append(&vb_ib_datagrams.ready[end->queue_pair->rail->index], &end->ready_link);
}

// In turn, and only as many as get room: there may be one for every rank of the job.
void vb_ib_datagrams_post_ready(void)
{
    for (int rail = 0; rail < vb_ib.rail_count; rail++) {
        const struct vb_ib_ud *ud = &vb_ib_datagrams.of_rail[rail];
        struct vb_list *ready = &vb_ib_datagrams.ready[rail];
        while (ud->verbs && !vb_list_is_empty(ready) && vb_ib_ud_has_room(ud)) {
            struct vb_ib_datagram_end *end =
                VB_CONTAINER(ready->next, struct vb_ib_datagram_end, ready_link);
            vb_list_detach(&end->ready_link);
            vb_ib_datagrams_post(end);
        }
    }
}

void vb_ib_datagrams_send(struct vb_ib_datagram_end *end, const void *message, size_t size,
                          unsigned flags)
{
    // On the way out of MPI, we wait for every acknowledgement.
    if (vb_ib.phase != VB_PHASE_RUNNING)
        flags |= VB_IB_FLOW_ASKS_ACK;
    vb_ib_flow_add(&end->flow, message, size, flags);
    vb_ib_datagrams_post(end);
}

// Gives when it wants the next tick, if ever.
static int64_t examine(struct vb_ib_datagram_end *end, int64_t now)
{
    struct vb_ib_flow *flow = &end->flow;
    if (flow->has_progressed) {
        flow->has_progressed = false;
        end->connection->first.silence = end->deadline = 0;
        end->pause = FIRST_PAUSE;
    }
    if (flow->in_flight && end->deadline && now >= end->deadline) {
        vb_ib_flow_time_out(flow);
        vb_ib_watchdog_start();
        end->pause = vb_min(2 * end->pause, vb_min(LONGEST_PAUSE, vb_ib_timeout / 16));
        end->deadline = 0;
    }
    if (flow->debt == VB_IB_OWES_ACK_LATER)
        flow->debt = VB_IB_OWES_ACK_NOW;
    vb_ib_datagrams_post(end);
    if (!flow->in_flight || end->connection->failure) {
        vb_list_detach(&end->timed_link);
        return INT64_MAX;
    }
    return end->deadline = end->deadline ?: now + end->pause;
}

static void tick(struct vb_timer *timer)
{
    // Acknowledgements may have come since the last poll.
    for (struct vb_ib_ud *ud = vb_ib_datagrams.of_rail;
         ud < vb_ib_datagrams.of_rail + VB_RDMA_RAILS_MAX; ud++)
        if (ud->verbs && vb_ib_ud_drain(ud))
            vb_ib_note_activity();
    int64_t now = vb_now(), next = INT64_MAX;
    VB_LIST_EACH (link, &vb_ib_datagrams.timed)
        next =
            vb_min(next, examine(VB_CONTAINER(link, struct vb_ib_datagram_end, timed_link), now));
    vb_ib_datagrams.ticks_soon = next - now <= TICK;
    if (next == INT64_MAX)
        vb_timer_cancel(timer);
    else
        vb_timer_set(timer, vb_max(next - now, TICK));
}

static struct vb_timer ticker = {.expired = tick};

void vb_ib_datagrams_tick_soon(void)
{
    vb_ib_datagrams.ticks_soon = true;
    vb_timer_set(&ticker, TICK);
}

void vb_ib_datagrams_close(void)
{
    vb_timer_cancel(&ticker);
    for (int index = 0; index < VB_RDMA_RAILS_MAX; index++)
        vb_ib_ud_close(&vb_ib_datagrams.of_rail[index]);
    vb_map_clear(&vb_ib_datagrams.ends_by_key);
    vb_pool_destroy(&vb_ib_flows.small_segments);
    vb_ib_datagrams.are_open = vb_ib_datagrams.ticks_soon = false;
}
