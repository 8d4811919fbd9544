#include "cm.h"

// The status of a rejection, as the InfiniBand CM numbers them.
#define REJECTED_BY_TIMEOUT 4
#define REJECTED_NO_SERVICE 8
#define REJECTED_BY_USER 28

enum cm_step { CM_REQUEST, CM_REPLY, CM_READY, CM_REJECT, CM_DISCONNECT };

// Private data arrives padded to these lengths.
static const uint8_t data_lengths[] = {[CM_REQUEST] = 56, [CM_REPLY] = 196, [CM_REJECT] = 148, 0};

struct cm_message {
    enum cm_step step;
    uint32_t call, psn;
    bool is_from_caller;
    __be16 port;
    uint8_t traffic_class;
    int status;
    struct rdma_conn_param parameters;
    unsigned char data[196];
};

static void send_step(const struct cm_id *id, enum cm_step step, int status,
                      const struct rdma_conn_param *parameters)
{
    struct cm_message message = {.step = step,
                                 .call = id->call,
                                 .psn = id->own_psn,
                                 .is_from_caller = id->is_caller,
                                 .port = id->verbs.route.addr.dst_sin.sin_port,
                                 .traffic_class = id->path.traffic_class,
                                 .status = status};
    if (parameters) {
        REQUIRE(parameters->private_data_len <= data_lengths[step], "private-data",
                "%d bytes of private data, where %d fit", parameters->private_data_len,
                data_lengths[step]);
        message.parameters = *parameters;
        copy_last_to_first(message.data, parameters->private_data, parameters->private_data_len);
    }
    struct packet *packet =
        packet_new((struct header){.kind = PACKET_CM, .size = sizeof message, .route = id->route});
    memcpy(packet->data, &message, sizeof message);
    fabric_send(id->route.to.node, packet);
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
    ENTER();
    struct cm_id *model = cm_id_of(id);
    if (model->state != CM_RESOLVED || injected(__func__))
        return minus_one_with(EINVAL);
    model->is_caller = true;
    model->call = model->number;
    if (injected("cm_unreachable") || adapters[model->route.from.device].is_down) {
        cm_raise(model, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
        return 0;
    }
    model->state = CM_CALLING;
    send_step(model, CM_REQUEST, 0, conn_param);
    return 0;
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
    ENTER();
    if (cm_id_of(id)->state != CM_CALLED || injected(__func__))
        return minus_one_with(EINVAL);
    cm_id_of(id)->state = CM_ANSWERED;
    send_step(cm_id_of(id), CM_REPLY, 0, conn_param);
    return 0;
}

int rdma_reject(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
    ENTER();
    if (cm_id_of(id)->state < CM_CALLED || injected(__func__))
        return minus_one_with(EINVAL);
    cm_id_of(id)->state = CM_IDLE;
    send_step(cm_id_of(id), CM_REJECT, REJECTED_BY_USER,
              &(struct rdma_conn_param){.private_data = private_data,
                                        .private_data_len = private_data_len});
    return 0;
}

int rdma_establish(struct rdma_cm_id *id)
{
    ENTER();
    if (cm_id_of(id)->state != CM_ANSWERED || injected(__func__))
        return minus_one_with(EINVAL);
    cm_id_of(id)->state = CM_UP;
    send_step(cm_id_of(id), CM_READY, 0, NULL);
    return 0;
}

void cm_hang_up(struct cm_id *id)
{
    if (id->state >= CM_CALLING)
        send_step(id, id->state == CM_UP ? CM_DISCONNECT : CM_REJECT, REJECTED_BY_TIMEOUT, NULL);
    id->state = CM_IDLE;
}

int rdma_disconnect(struct rdma_cm_id *id)
{
    ENTER();
    if (cm_id_of(id)->state == CM_UP)
        cm_raise(cm_id_of(id), RDMA_CM_EVENT_DISCONNECTED, 0);
    cm_hang_up(cm_id_of(id));
    return 0;
}

// As the kernel does, it leaves the RNR timer at 0.
int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *qp_attr, int *qp_attr_mask)
{
    ENTER();
    const struct cm_id *model = cm_id_of(id);
    enum ibv_qp_state state = qp_attr->qp_state;
    if (injected(__func__) || (state != IBV_QPS_INIT && model->state < CM_CALLED))
        return minus_one_with(EINVAL);
    *qp_attr = (struct ibv_qp_attr){.qp_state = state};
    if (state == IBV_QPS_INIT) {
        qp_attr->port_num = 1;
    } else if (state == IBV_QPS_RTR) {
        qp_attr->ah_attr = (struct ibv_ah_attr){.grh = {.dgid = gid_of(model->route.to, true),
                                                        .sgid_index = best_gid_index(),
                                                        .hop_limit = 64,
                                                        .traffic_class = model->path.traffic_class},
                                                .is_global = 1,
                                                .port_num = 1};
        qp_attr->path_mtu = profile.mtu;
        qp_attr->dest_qp_num = model->peer.qp_num;
        qp_attr->rq_psn = model->peer_psn;
        qp_attr->max_dest_rd_atomic = model->peer.initiator_depth;
    } else {
        qp_attr->sq_psn = model->own_psn;
        qp_attr->timeout = 17;
        qp_attr->retry_cnt = model->peer.retry_count;
        qp_attr->rnr_retry = model->peer.rnr_retry_count;
        qp_attr->max_rd_atomic = model->peer.responder_resources;
    }
    *qp_attr_mask = rc_mask_for(state);
    return 0;
}

static struct cm_event *raise_with_data(struct cm_id *id, enum rdma_cm_event_type type,
                                        const struct cm_message *message)
{
    struct cm_event *event = cm_raise(id, type, message->status);
    event->event.param.conn = id->peer = message->parameters;
    event->event.param.conn.private_data = memcpy(event->data, message->data, sizeof message->data);
    event->event.param.conn.private_data_len = data_lengths[message->step];
    id->peer_psn = message->psn;
    return event;
}

static void take_request(const struct route *route, const struct cm_message *message)
{
    struct cm_id *listener = cm_ids;
    while (listener && (listener->state != CM_LISTENING ||
                        rdma_get_src_port(&listener->verbs) != message->port))
        listener = listener->next;
    struct cm_id nobody = {0};
    struct cm_id *id =
        listener ? cm_id_new(listener->verbs.channel, listener->verbs.context) : &nobody;
    id->call = message->call;
    id->route.to = route->from;
    if (!listener) {
        send_step(id, CM_REJECT, REJECTED_NO_SERVICE, NULL);
        return;
    }
    cm_id_bind(id, route->to.device);
    cm_id_set_path(id, message->traffic_class);
    id->state = CM_CALLED;
    raise_with_data(id, RDMA_CM_EVENT_CONNECT_REQUEST, message)->event.listen_id = &listener->verbs;
}

static void take_step(struct cm_id *id, const struct cm_message *message)
{
    if (message->step == CM_REPLY) {
        id->state = CM_ANSWERED;
        raise_with_data(id, RDMA_CM_EVENT_CONNECT_RESPONSE, message);
    } else if (message->step == CM_READY) {
        id->state = CM_UP;
        cm_raise(id, RDMA_CM_EVENT_ESTABLISHED, 0);
    } else if (message->step == CM_REJECT) {
        id->state = CM_IDLE;
        raise_with_data(id, RDMA_CM_EVENT_REJECTED, message);
    } else {
        id->state = CM_IDLE;
        cm_raise(id, RDMA_CM_EVENT_DISCONNECTED, 0);
    }
}

void cm_take(struct packet *packet)
{
    struct cm_message message;
    struct route route = packet->header.route;
    memcpy(&message, packet->data, sizeof message);
    free(packet);
    if (message.step == CM_REQUEST) {
        take_request(&route, &message);
        return;
    }
    for (struct cm_id *id = cm_ids; id; id = id->next)
        if (id->state >= CM_CALLING && id->call == message.call &&
            id->is_caller != message.is_from_caller && id->route.to.node == route.from.node)
            take_step(id, &message);
}

void cm_advance(void)
{
    for (struct cm_id *id = cm_ids; id; id = id->next) {
        if (id->state >= CM_CALLING && id->state != CM_UP && fabric_has_lost(id->route.to.node)) {
            id->state = CM_IDLE;
            cm_raise(id, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
        }
    }
}
