#include "ib/queue_pair.h"
#include "boot/boot.h"
#include "boot/common.h"
#include "ib/cache.h"
#include "util/clock.h"

// On mlx5 a request then takes an entry of 320 bytes, and the ring takes 16 KiB.
#define SEND_DEPTH 48
// With the headers, these fill the 256 bytes that mlx5 can write straight to the adapter.
#define INLINE_SEND_MAX 236
#define INLINE_WRITE_MAX 220
#define MESSAGE_MAX VB_GIB
// The watchdog sees no progress within a request. So one holds what this many bytes a second move
// within the time limit: 8 MiB by default.
#define SLOWEST_RATE (128 * VB_KIB)
#define READS_MAX 128
#define NOT_READY_PAUSE 7 // The code for 0.12 ms.

static struct vb_gauge queue_pairs;
VB_GAUGE(queue_pairs, "ib_queue_pairs", "Reliable queue pairs, for peers and their paths.");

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
    struct ibv_qp_init_attr_ex init = {
        .qp_context = qp,
        .qp_type = IBV_QPT_RC,
        .send_cq = rail->sends.verbs,
        .recv_cq = qp->index == 0 ? rail->receives.arrivals.verbs : rail->sends.verbs,
        .srq = qp->index == 0 ? rail->receives.shared : NULL,
        .cap = {.max_send_wr = depth_on(rail),
                .max_send_sge = shape.gather_entries,
                .max_inline_data = shape.inline_size},
        .comp_mask =
            IBV_QP_INIT_ATTR_PD | (shape.names_operations ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
        .pd = rail->queue_domain,
        .send_ops_flags =
            IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ};
    if (rail->port.device.atomic_cap != IBV_ATOMIC_NONE)
        init.send_ops_flags |=
            IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
    if (qp->index == 0 && !init.srq) {
        init.cap.max_recv_wr = VB_IB_OWN_BUFFERS;
        init.cap.max_recv_sge = 1;
    }
    qp->verbs = VB_IB_MAKE(ibv_create_qp_ex(rail->port.context, &init));
    qp->inline_max = vb_min(init.cap.max_inline_data, INLINE_SEND_MAX);
    return qp->verbs;
}

void vb_ib_qp_pace_signals(struct vb_ib_qp *qp)
{
    // Another job's process may leave at any time.
    bool signals_all = vb_ib.phase != VB_PHASE_RUNNING || qp->connection->peer->id >= vb_boot.size;
    qp->unsignalled_max = signals_all ? 0 : qp->set_aside;
}

// Providers refuse too much with any errno, or with none.
static bool create(struct vb_ib_qp *qp)
{
    struct vb_ib_rail *rail = qp->rail;
    struct vb_ib_qp_shape shape = rail->shape;
    bool is_proven = shape.gather_entries > 0;
    if (!is_proven)
        shape = (struct vb_ib_qp_shape){INLINE_SEND_MAX,
                                        vb_min(VB_IB_GATHER_MAX, rail->port.device.max_sge), true};
    while (!try_to_create(qp, shape)) {
        int error = errno;
        if (error == ENOMEM ? !vb_ib_cache_evict() : is_proven || !ask_for_less(&shape))
            return vb_ib_refused(rail, "create a queue pair", error);
    }
    rail->shape = shape;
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
    qp->first_sequence = vb_random_word() & VB_IB_SEQUENCE_MASK;
    return true;
}

bool vb_ib_qp_open(struct vb_ib_qp *qp)
{
    if ((qp->index == 0 && !vb_ib_buffers_provide(qp->rail)) || !create(qp))
        return false;
    const struct vb_ib_port *port = &qp->rail->port;
    struct ibv_qp_attr init = {.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE};
    if (port->device.atomic_cap != IBV_ATOMIC_NONE)
        init.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
    int error = vb_ib_port_init_qp(port, qp->verbs, init);
    if (error)
        return vb_ib_refused(qp->rail, "initialise a queue pair", error);
    return qp->index > 0 || vb_ib_receives_attach(qp->connection);
}

void vb_ib_qp_close(struct vb_ib_qp *qp)
{
    if (!qp->verbs)
        return;
    if (qp->index == 0)
        vb_map_remove(&qp->rail->receives.connections_by_qp, vb_key(qp->verbs->qp_num));
    ibv_destroy_qp(qp->verbs);
    vb_gauge_lower(&queue_pairs, 1);
    qp->verbs = NULL;
    qp->is_connected = false;
    vb_ib_work_fail_all(qp);
    vb_assert(qp->room + qp->set_aside == depth_on(qp->rail));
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
    return (struct vb_ib_qp_info){.flush_address = (uintptr_t)rail->flush_words->addr,
                                  .flush_key = rail->flush_words->rkey,
                                  .message_max = message_max_on(&rail->port),
                                  .reads_served =
                                      vb_min(rail->port.device.max_qp_rd_atom, READS_MAX),
                                  .mtu = rail->port.mtu,
                                  .credits = vb_ib_receives_window(rail),
                                  .can_stripe = vb_ib.can_stripe,
                                  .rail = rail->index};
}

struct vb_ib_qp_address vb_ib_qp_address(const struct vb_ib_qp *qp)
{
    return (struct vb_ib_qp_address){qp->verbs->qp_num, qp->first_sequence, qp->rail->port.address};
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

bool vb_ib_qp_learn(struct vb_ib_qp *qp, const struct vb_ib_qp_info *info)
{
    if (info->rail >= VB_RDMA_RAILS_MAX || info->mtu < IBV_MTU_256 || !info->message_max ||
        !info->credits) {
        vb_peer_reject(qp->connection->peer, "impossible limits for a queue pair");
        return vb_fail(false, "%s", qp->connection->peer->failure);
    }
    qp->remote = *info;
    return true;
}

bool vb_ib_qp_connect(struct vb_ib_qp *qp, struct ibv_qp_attr path,
                      const struct vb_ib_qp_info *info)
{
    if (!vb_ib_qp_learn(qp, info))
        return false;
    struct vb_ib_qp_info own = vb_ib_qp_info(qp);
    qp->message_max = vb_min(own.message_max, info->message_max);
    path.path_mtu = vb_min(own.mtu, info->mtu);
    path.max_dest_rd_atomic = own.reads_served;
    path.max_rd_atomic = vb_min(qp->rail->port.device.max_qp_init_rd_atom, info->reads_served);
    path.min_rnr_timer = NOT_READY_PAUSE;
    path.timeout = timeout_code();
    int error = vb_ib_port_connect_qp(&qp->rail->port, qp->verbs, path);
    qp->is_connected = !error;
    return !error || vb_ib_refused(qp->rail, "connect a queue pair", error);
}

bool vb_ib_qp_connect_to(struct vb_ib_qp *qp, const struct vb_ib_qp_address *far,
                         const struct vb_ib_qp_info *info)
{
    const struct vb_ib_port *port = &qp->rail->port;
    struct ibv_qp_attr path = {.ah_attr = vb_ib_port_route(port, &far->address),
                               .dest_qp_num = far->qp_number,
                               .sq_psn = qp->first_sequence,
                               .rq_psn = far->first_sequence};
    return vb_ib_port_can_reach(port, &far->address) && vb_ib_qp_connect(qp, path, info);
}
