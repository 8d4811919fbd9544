// The buffers for sending come first, then those for receiving. Last comes room that all receives
// share, for the rest of a stray datagram: one that does not fit would stop the queue pair.
#include "ib/ud.h"
#include "boot/common.h"
#include "ib/pin.h"

#define ROUTING_HEADER sizeof(struct ibv_grh) // Room for it comes first in every receive.
#define LARGEST_MTU 4096
#define INLINE_SIZE 96 // A short packet with its headers. Every adapter that we know of takes it.
#define BATCH 16
#define QUEUE_KEY_MASK 0x7fffffff // The top bit would need privilege.

static char *receive_buffer(const struct vb_ib_ud *ud, size_t index)
{
    return (char *)ud->memory->addr + (ud->send_depth + index) * ud->buffer_size;
}

static int post_receives(const struct vb_ib_ud *ud, const uint64_t *ids, int count)
{
    struct ibv_recv_wr requests[BATCH], *refused;
    struct ibv_sge data[BATCH][2];
    uint32_t key = ud->memory->lkey, size = ROUTING_HEADER + ud->datagram_max;
    for (int at = 0; at < count; at++) {
        data[at][0] = (struct ibv_sge){ids[at], size, key};
        data[at][1] =
            (struct ibv_sge){(uintptr_t)receive_buffer(ud, ud->receive_depth), LARGEST_MTU, key};
        requests[at] =
            (struct ibv_recv_wr){ids[at], at + 1 < count ? &requests[at + 1] : NULL, data[at], 2};
    }
    return ibv_post_recv(ud->verbs, requests, &refused);
}

static int start(const struct vb_ib_ud *ud)
{
    struct ibv_qp_attr attributes = {.qkey = ud->address.queue_key};
    int error = vb_ib_port_init_qp(&ud->rail->port, ud->verbs, attributes);
    for (size_t index = 0; index < ud->receive_depth && !error; index++)
        error = post_receives(ud, &(uint64_t){(uintptr_t)receive_buffer(ud, index)}, 1);
    attributes.qp_state = IBV_QPS_RTR;
    if (!error)
        error = ibv_modify_qp(ud->verbs, &attributes, IBV_QP_STATE);
    attributes.qp_state = IBV_QPS_RTS;
    return error ? error : ibv_modify_qp(ud->verbs, &attributes, IBV_QP_STATE | IBV_QP_SQ_PSN);
}

// A reset keeps the queue pair's number, and forgets its requests.
VB_COLD static void restart(struct vb_ib_ud *ud)
{
    struct ibv_qp_attr reset = {.qp_state = IBV_QPS_RESET};
    int error = ibv_modify_qp(ud->verbs, &reset, IBV_QP_STATE);
    struct ibv_wc stale;
    while (vb_ib_cq_poll(&ud->cq, &stale, 1))
        continue;
    ud->completed = ud->posted;
    if (error || (error = start(ud)))
        vb_ib_rail_fail(ud->rail, "restart a datagram queue pair", error);
}

// False if the queue pair has stopped.
static bool take_in(struct vb_ib_ud *ud, const struct ibv_wc *completion)
{
    bool failed = completion->status != IBV_WC_SUCCESS;
    if (completion->wr_id % 2) {
        ud->completed = completion->wr_id / 2;
        // A failed send halts the send queue until it is told to go on.
        return !failed || (completion->status != IBV_WC_WR_FLUSH_ERR &&
                           ibv_modify_qp(ud->verbs, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTS},
                                         IBV_QP_STATE) == 0);
    }
    size_t size = completion->byte_len - ROUTING_HEADER;
    if (!failed && size <= ud->datagram_max)
        ud->deliver(ud, (char *)(uintptr_t)completion->wr_id + ROUTING_HEADER, size);
    return !failed;
}

bool vb_ib_ud_poll(struct vb_ib_ud *ud)
{
    struct ibv_wc completions[BATCH];
    uint64_t spent[BATCH];
    int count = vb_ib_cq_poll(&ud->cq, completions, BATCH), spent_count = 0;
    bool works = true;
    for (int at = 0; at < count; at++) {
        works &= take_in(ud, &completions[at]);
        if (completions[at].wr_id % 2 == 0)
            spent[spent_count++] = completions[at].wr_id;
    }
    if (vb_unlikely(!works || (spent_count && post_receives(ud, spent, spent_count) != 0)))
        restart(ud);
    // More may lie deeper, their wake-up used already.
    if (vb_unlikely(count == BATCH))
        vb_watch_note_work();
    return count > 0;
}

bool vb_ib_ud_drain(struct vb_ib_ud *ud)
{
    uint32_t polls = 0;
    while (polls * BATCH < ud->send_depth + ud->receive_depth && vb_ib_ud_poll(ud))
        polls++;
    return polls > 0;
}

static bool create(struct vb_ib_ud *ud, uint32_t inline_size)
{
    struct ibv_qp_init_attr init = {.qp_type = IBV_QPT_UD,
                                    .send_cq = ud->cq.verbs,
                                    .recv_cq = ud->cq.verbs,
                                    .cap = {.max_send_wr = ud->send_depth,
                                            .max_recv_wr = ud->receive_depth,
                                            .max_send_sge = 1,
                                            .max_recv_sge = 2,
                                            .max_inline_data = inline_size}};
    ud->verbs = VB_IB_MAKE(ibv_create_qp(ud->rail->queue_domain, &init));
    ud->inline_max = inline_size;
    return ud->verbs;
}

static bool set_up(struct vb_ib_ud *ud)
{
    const struct ibv_device_attr *device = &ud->rail->port.device;
    uint32_t depth_max = vb_min(device->max_qp_wr, device->max_cqe / 2);
    while (ud->send_depth > depth_max && ud->send_depth > VB_IB_UD_SIGNAL_PERIOD)
        ud->send_depth /= 2;
    ud->receive_depth = vb_min(ud->receive_depth, depth_max);
    ud->buffer_size = vb_round_up(ROUTING_HEADER + ud->datagram_max, VB_CACHE_LINE);
    size_t buffers = ud->send_depth + ud->receive_depth;
    ud->memory =
        vb_ib_pin_new(ud->rail, buffers * ud->buffer_size + LARGEST_MTU, IBV_ACCESS_LOCAL_WRITE);
    if (!ud->memory || !vb_ib_cq_open(&ud->cq, ud->rail, (int)buffers))
        return false;
    int error = create(ud, INLINE_SIZE) || create(ud, 0) ? start(ud) : errno;
    return (ud->verbs && !error) || vb_ib_refused(ud->rail, "set up a datagram queue pair", error);
}

bool vb_ib_ud_open(struct vb_ib_ud *ud, struct vb_ib_rail *rail)
{
    ud->rail = rail;
    ud->request = (struct ibv_send_wr){.opcode = IBV_WR_SEND, .sg_list = &ud->data, .num_sge = 1};
    ud->address = (struct vb_ib_ud_address){rail->port.address,
                                            .queue_key = vb_random_word() & QUEUE_KEY_MASK};
    if (set_up(ud))
        ud->address.qp_number = ud->verbs->qp_num;
    else
        vb_ib_ud_close(ud);
    return ud->verbs;
}

void vb_ib_ud_close(struct vb_ib_ud *ud)
{
    if (ud->verbs)
        ibv_destroy_qp(ud->verbs);
    vb_ib_cq_close(&ud->cq);
    vb_ib_pin_free(ud->memory);
    *ud = (struct vb_ib_ud){0};
}

// On RoCE a handle costs a system call. The ranks of a host share one.
struct vb_ib_route vb_ib_route_to(struct vb_ib_rail *rail, const struct vb_ib_ud_address *to)
{
    struct ibv_ah_attr way = vb_ib_port_route(&rail->port, &to->address);
    struct vb_key key = vb_key(way.dlid);
    if (way.is_global)
        key = (struct vb_key){way.grh.dgid.global.subnet_prefix, way.grh.dgid.global.interface_id};
    struct ibv_ah *handle = vb_map_get(&rail->routes, key);
    if (!handle && (handle = ibv_create_ah(rail->domain, &way)))
        vb_map_put(&rail->routes, key, handle);
    return (struct vb_ib_route){handle, to->qp_number, to->queue_key};
}
