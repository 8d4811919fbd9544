// Making, connecting and losing a queue pair.
#include "boot/common.h"
#include "ib/connection.h"
#include "ib/packet.h"
#include "ib/pin.h"
#include "util/clock.h"
#include "util/counter.h"
#include <stdio.h>

// On mlx5 a request then takes an entry of 320 bytes, and the ring takes 16 KiB.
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

// Told which operations will be used, mlx5 leaves no room in its entries for the others. Whatever
// made the queue pair, ibv_post_send() serves it.
static bool try_to_create(struct vb_ib_qp *qp, struct vb_ib_qp_shape shape)
{
    struct vb_ib_rail *rail = qp->rail;
    struct ibv_qp_init_attr_ex attributes = {
        .qp_context = qp,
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
        attributes.send_ops_flags |=
            IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
    if (qp->index == 0)
        vb_ib_receives_describe(rail, &attributes);
    qp->verbs = VB_IB_MAKE(ibv_create_qp_ex(rail->port.context, &attributes));
    qp->inline_max = vb_min(attributes.cap.max_inline_data, INLINE_SEND_MAX);
    return qp->verbs;
}

// Providers refuse too much with any errno, or with none.
static bool create(struct vb_ib_qp *qp)
{
    struct vb_ib_rail *rail = qp->rail;
    struct vb_ib_qp_shape shape = rail->shape;
    if (!rail->is_shape_proven)
        shape = (struct vb_ib_qp_shape){INLINE_SEND_MAX,
                                        vb_min(VB_IB_GATHER_MAX, rail->port.device.max_sge), true};
    while (!try_to_create(qp, shape)) {
        int error = errno;
        if (error == ENOMEM ? !vb_ib_cache_evict() : rail->is_shape_proven || !ask_for_less(&shape))
            return vb_ib_refused(rail, "create a queue pair", error);
    }
    rail->shape = shape;
    rail->is_shape_proven = true;
    vb_gauge_raise(&queue_pairs, 1);
    // Only a first queue pair has unsignalled requests.
    int wanted = qp->index == 0 ? depth_on(rail) / 4 - 1 : 0;
    qp->set_aside = wanted <= vb_min(rail->spare, rail->budget) ? wanted : 0;
    qp->room = depth_on(rail) - qp->set_aside;
    rail->budget -= qp->set_aside;
    rail->spare -= qp->set_aside;
    vb_ib_qp_pace_signals(qp);
    qp->inline_write_max = vb_min(qp->inline_max, INLINE_WRITE_MAX);
    qp->gather_max = shape.gather_entries;
    qp->scatter_max = vb_max(1, vb_min(qp->gather_max, rail->port.device.max_sge_rd));
    // So that neither a stray packet for an earlier owner of the number nor a guessed one is taken.
    qp->first_sequence = vb_random_word() & SEQUENCE_MASK;
    return true;
}

bool vb_ib_qp_open(struct vb_ib_qp *qp)
{
    if ((qp->index == 0 && !vb_ib_open_for_packets(qp->rail)) || !create(qp))
        return false;
    const struct vb_ib_port *port = &qp->rail->port;
    struct ibv_qp_attr init = {.qp_state = IBV_QPS_INIT,
                               .pkey_index = port->pkey_index,
                               .port_num = port->number,
                               .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE};
    if (port->device.atomic_cap != IBV_ATOMIC_NONE)
        init.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
    int error = ibv_modify_qp(qp->verbs, &init,
                              IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    if (error)
        return vb_ib_refused(qp->rail, "initialise a queue pair", error);
    return qp->index > 0 || vb_ib_receives_attach(qp->connection);
}

void vb_ib_qp_close(struct vb_ib_qp *qp)
{
    if (!qp->verbs)
        return;
    if (qp->index == 0)
        vb_ib_receives_detach(qp->connection);
    ibv_destroy_qp(qp->verbs);
    vb_gauge_lower(&queue_pairs, 1);
    qp->verbs = NULL;
    qp->is_connected = false;
    vb_ib_work_fail_all(qp);
    qp->rail->budget += qp->set_aside;
    qp->rail->spare += qp->set_aside;
    qp->unsignalled = 0;
}

static uint32_t message_max_on(const struct vb_ib_port *port)
{
    int64_t in_time = SLOWEST_RATE;
    for (int64_t time = VB_SECOND; time < vb_ib_timeout && in_time < MESSAGE_MAX; time *= 2)
        in_time *= 2;
    return vb_min(port->attributes.max_msg_sz, in_time);
}

struct vb_ib_qp_info vb_ib_qp_info(const struct vb_ib_qp *qp)
{
    const struct vb_ib_rail *rail = qp->rail;
    return (struct vb_ib_qp_info){.flush_address = (uintptr_t)rail->flush_words,
                                  .flush_key = rail->flush_registration->rkey,
                                  .message_max = message_max_on(&rail->port),
                                  .reads_served =
                                      vb_min(rail->port.device.max_qp_rd_atom, READS_MAX),
                                  .mtu = rail->port.mtu,
                                  .credits = vb_ib_receives_window(rail),
                                  .can_stripe = vb_ib_can_stripe(),
                                  .rail = rail->index};
}

struct vb_ib_qp_address vb_ib_qp_address(const struct vb_ib_qp *qp)
{
    return (struct vb_ib_qp_address){qp->verbs->qp_num, qp->first_sequence, qp->rail->port.address};
}

static int become_receiver(struct vb_ib_qp *qp, const struct vb_ib_path *path,
                           const struct vb_ib_qp_info *own)
{
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_RTR,
                                     .ah_attr = path->route,
                                     .path_mtu = vb_min(own->mtu, qp->remote.mtu),
                                     .dest_qp_num = path->qp_number,
                                     .rq_psn = path->receive_sequence,
                                     .max_dest_rd_atomic = own->reads_served,
                                     .min_rnr_timer = NOT_READY_PAUSE};
    vb_ib_route_classify(&qp->rail->port, &attributes.ah_attr);
    int error = ETIMEDOUT;
    for (int tries = 0; tries < NEIGHBOUR_LOOK_UPS && error == ETIMEDOUT; tries++)
        error = ibv_modify_qp(qp->verbs, &attributes,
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

static int become_sender(struct vb_ib_qp *qp, const struct vb_ib_path *path)
{
    struct ibv_qp_attr attributes = {
        .qp_state = IBV_QPS_RTS,
        .sq_psn = path->send_sequence,
        .timeout = timeout_code(),
        .retry_cnt = RETRIES,
        .rnr_retry = RETRY_FOR_EVER,
        .max_rd_atomic =
            vb_min(qp->rail->port.device.max_qp_init_rd_atom, qp->remote.reads_served)};
    return ibv_modify_qp(qp->verbs, &attributes,
                         IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                             IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

bool vb_ib_qp_connect(struct vb_ib_qp *qp, const struct vb_ib_path *path,
                      const struct vb_ib_qp_info *info)
{
    struct vb_ib_qp_info own = vb_ib_qp_info(qp);
    qp->remote = *info;
    qp->message_max = vb_min(own.message_max, info->message_max);
    int error = become_receiver(qp, path, &own);
    if (!error)
        error = become_sender(qp, path);
    qp->is_connected = !error;
    return !error || vb_ib_refused(qp->rail, "connect a queue pair", error);
}

bool vb_ib_qp_connect_to(struct vb_ib_qp *qp, const struct vb_ib_qp_address *qp_address,
                         const struct vb_ib_qp_info *info)
{
    const struct vb_ib_port *port = &qp->rail->port;
    struct vb_ib_path path = {.route = vb_ib_port_route(port, &qp_address->address),
                              .qp_number = qp_address->qp_number,
                              .send_sequence = qp->first_sequence,
                              .receive_sequence = qp_address->first_sequence};
    return vb_ib_port_can_reach(port, &qp_address->address) && vb_ib_qp_connect(qp, &path, info);
}

// The cause is in vb_failure().
static void fail(struct vb_ib_qp *qp)
{
    if (qp->index < qp->connection->qp_count)
        vb_ib_connection_break(qp->connection);
    else
        vb_ib_stripe_give_up(qp);
}

static const char *advice_on(const struct vb_ib_qp *qp, enum ibv_wc_status status)
{
    switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
    case IBV_WC_RNR_RETRY_EXC_ERR:
    case IBV_WC_LOC_QP_OP_ERR:
        return vb_ib_silence_advice(qp->rail);
    case IBV_WC_LOC_PROT_ERR:
    case IBV_WC_REM_ACCESS_ERR:
        return "A buffer or a window was probably freed while it was in use. Check the program.";
    default:
        return "Look for the driver's messages in \"dmesg\" on both hosts.";
    }
}

void vb_ib_qp_fail_by_status(struct vb_ib_qp *qp, const struct ibv_wc *completion)
{
    // A flush that no failed request came before has its cause in an event.
    if (!qp->connection->failure && completion->status == IBV_WC_WR_FLUSH_ERR)
        vb_ib_rail_take_events(qp->rail);
    if (qp->connection->failure)
        return;
    vb_failure_set("%s reported \"%s\" (vendor code 0x%x). %s", qp->rail->port.name,
                   ibv_wc_status_str(completion->status), completion->vendor_err,
                   advice_on(qp, completion->status));
    fail(qp);
}

void vb_ib_qp_fail_by_event(struct vb_ib_qp *qp, const char *event)
{
    vb_failure_set("%s reported \"%s\". The peer may have used a buffer or a window that had been "
                   "freed here; if not, look for the driver's messages in \"dmesg\".",
                   qp->rail->port.name, event);
    fail(qp);
    vb_ib_connection_report(qp->connection);
}

void vb_ib_qp_fail_by_stall(struct vb_ib_qp *qp, bool peer_runs)
{
    const struct vb_ib_rail *rail = qp->rail;
    if (peer_runs && !vb_ib_port_is_down(&rail->port))
        vb_failure_set(
            "%s completes no request, though the peer is running. A link on the way is "
            "down, or the driver has stalled, as soft-RoCE's does when packets are lost. "
            "Run \"verbatim-info --check\" under mpirun. On a congested network, raise "
            "VERBATIM_IB_TIMEOUT.",
            rail->port.name);
    else
        vb_failure_set("%s gets no answer. %s", rail->port.name, vb_ib_silence_advice(rail));
    fail(qp);
    if (!qp->connection->failure)
        vb_ib_qp_close(qp); // It was on trial.
}

void vb_ib_qp_fail_by_lost_result(struct vb_ib_qp *qp)
{
    vb_failure_set("%s completed an atomic operation without its result, as soft-RoCE does when "
                   "packets are lost. Use a network that loses none.",
                   qp->rail->port.name);
    vb_ib_connection_fail(qp->connection);
}

void vb_ib_qp_fail_to_post(struct vb_ib_qp *qp, int error)
{
    // From mlx5, ENOMEM here is about the request, not about locked memory.
    vb_ib_refused(qp->rail, "post a request", error == ENOMEM ? EINVAL : error);
    vb_ib_connection_fail(qp->connection);
}
