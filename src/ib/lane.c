// Making, connecting and losing a queue pair.
#include "boot/common.h"
#include "ib/link.h"
#include "ib/packet.h"
#include "ib/pin.h"
#include "util/clock.h"
#include "util/counter.h"
#include <stdio.h>

// On mlx5 a request then has a slot of 320 bytes, and the ring takes 16 KiB.
#define SEND_DEPTH 48
// With the headers, these fill the 256 bytes that mlx5 can write straight to the adapter.
#define INLINE_SEND_MAX 236
#define INLINE_WRITE_MAX 220
#define SEQUENCE_MASK 0xffffff
#define MESSAGE_MAX VB_GIB
// The watchdog sees no progress within a request. So one holds what this many bytes a second move
// within the time limit: 8 MiB by default.
#define SLOWEST_RATE (128 * VB_KIB)
#define READS_MAX 128
// On soft-RoCE this means for ever, and the watchdog ends it. It uses up any other number while a
// paused peer has no buffer.
#define RETRIES 7
#define RETRY_FOR_EVER 7     // While the receiver has no buffer.
#define NOT_READY_PAUSE 7    // The code for 0.12 ms.
#define NEIGHBOUR_LOOK_UPS 3 // On RoCE each blocks for up to a second.

static struct vb_gauge queue_pairs;
VB_GAUGE(queue_pairs, "ib_queue_pairs", "Reliable queue pairs: one for each peer and path in use.");

// No query tells how much inline data a device takes, nor whether its maxima go together.
static bool ask_for_less(struct vb_ib_qp_shape *shape)
{
    shape->names_operations = !shape->names_operations;
    if (!shape->names_operations)
        return true;
    if (shape->inline_size > 0)
        shape->inline_size = shape->inline_size > 96 ? 96 : shape->inline_size > 48 ? 48 : 0;
    else if (shape->gather_entries > 1)
        shape->gather_entries /= 2;
    else
        return false;
    return true;
}

static int depth_on(const struct vb_ib_rail *rail)
{
    return (int)vb_min(SEND_DEPTH, rail->port.device.max_qp_wr);
}

// Told which operations will be used, mlx5 leaves no room in its slots for the others. Whatever
// made the queue pair, ibv_post_send() serves it.
static bool try_to_create(struct vb_ib_lane *lane, struct vb_ib_qp_shape shape)
{
    struct vb_ib_rail *rail = lane->rail;
    struct ibv_qp_init_attr_ex wish = {
        .qp_context = lane,
        .qp_type = IBV_QPT_RC,
        .send_cq = rail->sends.cq,
        .recv_cq = rail->sends.cq,
        .cap = {.max_send_wr = depth_on(rail),
                .max_send_sge = shape.gather_entries,
                .max_inline_data = shape.inline_size},
        .comp_mask =
            IBV_QP_INIT_ATTR_PD | (shape.names_operations ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
        .pd = vb_ib_queue_domain(rail),
        .send_ops_flags =
            IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ};
    if (rail->port.device.atomic_cap != IBV_ATOMIC_NONE)
        wish.send_ops_flags |=
            IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
    if (lane->index == 0)
        vb_ib_receives_describe(rail, &wish);
    lane->qp = VB_IB_MAKE(ibv_create_qp_ex(rail->port.context, &wish));
    lane->inline_max = vb_min(wish.cap.max_inline_data, INLINE_SEND_MAX);
    return lane->qp;
}

// Providers refuse too much with any errno, or with none.
static bool create(struct vb_ib_lane *lane)
{
    struct vb_ib_rail *rail = lane->rail;
    struct vb_ib_qp_shape shape = rail->shape;
    if (!rail->is_shape_proven)
        shape = (struct vb_ib_qp_shape){INLINE_SEND_MAX,
                                        vb_min(VB_IB_GATHER_MAX, rail->port.device.max_sge), true};
    while (!try_to_create(lane, shape)) {
        int error = errno;
        if (error == ENOMEM ? !vb_ib_cache_evict() : rail->is_shape_proven || !ask_for_less(&shape))
            return vb_ib_refused(rail, "create a queue pair", error);
    }
    rail->shape = shape;
    rail->is_shape_proven = true;
    vb_gauge_raise(&queue_pairs, 1);
    // Only a first lane has unsignalled requests.
    int wanted = lane->index == 0 ? depth_on(rail) / 4 - 1 : 0;
    lane->set_aside = wanted <= vb_min(rail->spare, rail->budget) ? wanted : 0;
    lane->room = depth_on(rail) - lane->set_aside;
    rail->budget -= lane->set_aside;
    rail->spare -= lane->set_aside;
    vb_ib_lane_pace_signals(lane);
    lane->inline_write_max = vb_min(lane->inline_max, INLINE_WRITE_MAX);
    lane->gather_max = shape.gather_entries;
    lane->scatter_max = vb_max(1, vb_min(lane->gather_max, rail->port.device.max_sge_rd));
    // So that neither a stray packet for an earlier owner of the number nor a guessed one is taken.
    lane->first_sequence = vb_random_word() & SEQUENCE_MASK;
    return true;
}

bool vb_ib_lane_open(struct vb_ib_lane *lane)
{
    if ((lane->index == 0 && !vb_ib_open_for_packets(lane->rail)) || !create(lane))
        return false;
    const struct vb_ib_port *port = &lane->rail->port;
    struct ibv_qp_attr init = {.qp_state = IBV_QPS_INIT,
                               .pkey_index = port->pkey_index,
                               .port_num = port->number,
                               .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE};
    if (port->device.atomic_cap != IBV_ATOMIC_NONE)
        init.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
    int error = ibv_modify_qp(lane->qp, &init,
                              IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    if (error)
        return vb_ib_refused(lane->rail, "initialise a queue pair", error);
    return lane->index > 0 || vb_ib_receives_attach(lane->link);
}

void vb_ib_lane_close(struct vb_ib_lane *lane)
{
    if (!lane->qp)
        return;
    if (lane->index == 0)
        vb_ib_receives_detach(lane->link);
    ibv_destroy_qp(lane->qp);
    vb_gauge_lower(&queue_pairs, 1);
    lane->qp = NULL;
    lane->is_connected = false;
    vb_ib_work_fail_all(lane);
    lane->rail->budget += lane->set_aside;
    lane->rail->spare += lane->set_aside;
    lane->unsignalled = 0;
}

static uint32_t message_max_on(const struct vb_ib_port *port)
{
    int64_t in_time = SLOWEST_RATE;
    for (int64_t time = VB_SECOND; time < vb_ib_timeout && in_time < MESSAGE_MAX; time *= 2)
        in_time *= 2;
    return vb_min(port->attributes.max_msg_sz, in_time);
}

struct vb_ib_terms vb_ib_lane_terms(const struct vb_ib_lane *lane)
{
    const struct vb_ib_rail *rail = lane->rail;
    return (struct vb_ib_terms){.flush_address = (uintptr_t)rail->flush_words,
                                .flush_key = rail->flush_registration->rkey,
                                .message_max = message_max_on(&rail->port),
                                .reads_served = vb_min(rail->port.device.max_qp_rd_atom, READS_MAX),
                                .mtu = rail->port.mtu,
                                .credits = vb_ib_receives_window(rail),
                                .can_stripe = vb_ib_can_stripe(),
                                .rail = rail->index};
}

struct vb_ib_endpoint vb_ib_lane_endpoint(const struct vb_ib_lane *lane)
{
    return (struct vb_ib_endpoint){lane->qp->qp_num, lane->first_sequence,
                                   lane->rail->port.address};
}

static int become_receiver(struct vb_ib_lane *lane, const struct vb_ib_path *path,
                           const struct vb_ib_terms *own)
{
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_RTR,
                                     .ah_attr = path->route,
                                     .path_mtu = vb_min(own->mtu, lane->terms.mtu),
                                     .dest_qp_num = path->qp_number,
                                     .rq_psn = path->receive_sequence,
                                     .max_dest_rd_atomic = own->reads_served,
                                     .min_rnr_timer = NOT_READY_PAUSE};
    vb_ib_route_classify(&lane->rail->port, &attributes.ah_attr);
    int error = ETIMEDOUT;
    for (int tries = 0; tries < NEIGHBOUR_LOOK_UPS && error == ETIMEDOUT; tries++)
        error = ibv_modify_qp(lane->qp, &attributes,
                              IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    return error;
}

// A try lasts 4096 ns << code, and on some adapters twice that. All eight must fit in what a probe
// leaves of the user's limit.
static uint8_t timeout_code(void)
{
    uint8_t code = 1;
    while (code < 31 && ((int64_t)4096 << (code + 1)) <= vb_ib_timeout / 24)
        code++;
    return code;
}

static int become_sender(struct vb_ib_lane *lane, const struct vb_ib_path *path)
{
    struct ibv_qp_attr attributes = {
        .qp_state = IBV_QPS_RTS,
        .sq_psn = path->send_sequence,
        .timeout = timeout_code(),
        .retry_cnt = RETRIES,
        .rnr_retry = RETRY_FOR_EVER,
        .max_rd_atomic =
            vb_min(lane->rail->port.device.max_qp_init_rd_atom, lane->terms.reads_served)};
    return ibv_modify_qp(lane->qp, &attributes,
                         IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                             IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

bool vb_ib_lane_connect(struct vb_ib_lane *lane, const struct vb_ib_path *path,
                        const struct vb_ib_terms *terms)
{
    struct vb_ib_terms own = vb_ib_lane_terms(lane);
    lane->terms = *terms;
    lane->message_max = vb_min(own.message_max, terms->message_max);
    int error = become_receiver(lane, path, &own);
    if (!error)
        error = become_sender(lane, path);
    lane->is_connected = !error;
    return !error || vb_ib_refused(lane->rail, "connect a queue pair", error);
}

bool vb_ib_lane_connect_to(struct vb_ib_lane *lane, const struct vb_ib_endpoint *endpoint,
                           const struct vb_ib_terms *terms)
{
    const struct vb_ib_port *port = &lane->rail->port;
    struct vb_ib_path path = {.route = vb_ib_port_route(port, &endpoint->address),
                              .qp_number = endpoint->qp_number,
                              .send_sequence = lane->first_sequence,
                              .receive_sequence = endpoint->first_sequence};
    return vb_ib_port_can_reach(port, &endpoint->address) && vb_ib_lane_connect(lane, &path, terms);
}

// The cause is in vb_failure().
static void fail(struct vb_ib_lane *lane)
{
    if (lane->index < lane->link->lane_count)
        vb_ib_link_break(lane->link);
    else
        vb_ib_stripe_give_up(lane);
}

static const char *advice_on(const struct vb_ib_lane *lane, enum ibv_wc_status status)
{
    switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
    case IBV_WC_RNR_RETRY_EXC_ERR:
    case IBV_WC_LOC_QP_OP_ERR:
        return vb_ib_silence_advice(lane->rail);
    case IBV_WC_LOC_PROT_ERR:
    case IBV_WC_REM_ACCESS_ERR:
        return "A buffer or a window was probably freed while it was in use. Check the program.";
    default:
        return "Look for the driver's messages in \"dmesg\" on both hosts.";
    }
}

void vb_ib_lane_fail_by_status(struct vb_ib_lane *lane, const struct ibv_wc *completion)
{
    // A flush that no failed request came before has its cause in an event.
    if (!lane->link->failure && completion->status == IBV_WC_WR_FLUSH_ERR)
        vb_ib_rail_take_events(lane->rail);
    if (lane->link->failure)
        return;
    vb_failure_set("%s reported \"%s\" (vendor code 0x%x). %s", lane->rail->port.name,
                   ibv_wc_status_str(completion->status), completion->vendor_err,
                   advice_on(lane, completion->status));
    fail(lane);
}

void vb_ib_lane_fail_by_event(struct vb_ib_lane *lane, const char *event)
{
    vb_failure_set("%s reported \"%s\". The peer may have used a buffer or a window that had been "
                   "freed here; if not, look for the driver's messages in \"dmesg\".",
                   lane->rail->port.name, event);
    fail(lane);
    vb_ib_link_report(lane->link);
}

void vb_ib_lane_fail_by_stall(struct vb_ib_lane *lane, bool peer_runs)
{
    const struct vb_ib_rail *rail = lane->rail;
    if (peer_runs && !vb_ib_port_is_down(&rail->port))
        vb_failure_set(
            "%s completes no request, though the peer is running. A link on the way is "
            "down, or the driver has stalled, as soft-RoCE's does when packets are lost. "
            "Run \"verbatim-info --check\" under mpirun. On a congested network, raise "
            "VERBATIM_IB_TIMEOUT.",
            rail->port.name);
    else
        vb_failure_set("%s gets no answer. %s", rail->port.name, vb_ib_silence_advice(rail));
    fail(lane);
    if (!lane->link->failure)
        vb_ib_lane_close(lane); // It was on trial.
}

void vb_ib_lane_fail_by_lost_result(struct vb_ib_lane *lane)
{
    vb_failure_set("%s completed an atomic operation without its result, as soft-RoCE does when "
                   "packets are lost. Use a network that loses none.",
                   lane->rail->port.name);
    vb_ib_link_fail(lane->link);
}

void vb_ib_lane_fail_to_post(struct vb_ib_lane *lane, int error)
{
    // From mlx5, ENOMEM here is about the request, not about locked memory.
    vb_ib_refused(lane->rail, "post a request", error == ENOMEM ? EINVAL : error);
    vb_ib_link_fail(lane->link);
}
