#include "cm.h"

struct cm_channel {
    struct rdma_event_channel verbs;
    struct event_queue events;
    int ids;
};

struct cm_id *cm_ids;

static struct cm_channel *channel_of(struct rdma_event_channel *channel)
{
    return (struct cm_channel *)channel;
}

struct rdma_event_channel *rdma_create_event_channel(void)
{
    ENTER();
    profile_load();
    if (injected(__func__))
        return null_with(ENODEV);
    struct cm_channel *channel = allocate(sizeof *channel);
    event_queue_open(&channel->events);
    channel->verbs.fd = channel->events.fd;
    return &channel->verbs;
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
    ENTER();
    REQUIRE(channel_of(channel)->ids == 0, "leak", "an event channel is destroyed before its ids");
    event_queue_close(&channel_of(channel)->events);
    free(channel);
}

struct cm_id *cm_id_new(struct rdma_event_channel *channel, void *context)
{
    static uint32_t count;
    struct cm_id *id = allocate(sizeof *id);
    *id = (struct cm_id){
        .verbs = {.channel = channel, .context = context, .ps = RDMA_PS_TCP, .qp_type = IBV_QPT_RC},
        .next = cm_ids,
        .number = ++count,
        .tos = variable_number("STRICT_ROCE_TOS", 0, UINT8_MAX),
        .own_psn = random_below(1 << 24)};
    channel_of(channel)->ids++;
    return cm_ids = id;
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
                   enum rdma_port_space ps)
{
    ENTER();
    REQUIRE(channel && ps == RDMA_PS_TCP, "usage", "only asynchronous RDMA_PS_TCP is modelled");
    if (injected(__func__))
        return minus_one_with(ENOMEM);
    *id = &cm_id_new(channel, context)->verbs;
    return 0;
}

static void destroy(struct cm_id *id)
{
    cm_hang_up(id);
    event_queue_purge(&channel_of(id->verbs.channel)->events, id);
    channel_of(id->verbs.channel)->ids--;
    struct cm_id **link = &cm_ids;
    while (*link != id)
        link = &(*link)->next;
    *link = id->next;
    free(id);
}

// A call that the listener's user has not heard of yet.
static struct cm_id *unheard_call(struct rdma_cm_id *listener)
{
    struct link *link = channel_of(listener->channel)->events.pending.first;
    for (; link; link = link->next)
        if (((struct cm_event *)link)->event.listen_id == listener)
            // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): destroy() has taken the event away.
            return cm_id_of(((struct cm_event *)link)->event.id);
    return NULL;
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
    ENTER();
    REQUIRE(cm_id_of(id)->unacknowledged == 0, "unacknowledged",
            "destroying this id would wait for ever");
    for (struct cm_id *call; (call = unheard_call(id));)
        destroy(call);
    destroy(cm_id_of(id));
    return 0;
}

struct cm_event *cm_raise(struct cm_id *id, enum rdma_cm_event_type type, int status)
{
    struct cm_event *event = allocate(sizeof *event);
    event->event = (struct rdma_cm_event){.id = &id->verbs, .event = type, .status = status};
    event_queue_put(&channel_of(id->verbs.channel)->events, &event->queued, id);
    return event;
}

static struct cm_id *owner_of(const struct rdma_cm_event *event)
{
    return cm_id_of(event->listen_id ? event->listen_id : event->id);
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
    ENTER();
    struct cm_event *queued = event_queue_take(&channel_of(channel)->events);
    if (!queued)
        return -1;
    *event = &queued->event;
    owner_of(*event)->unacknowledged++;
    return 0;
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
    ENTER();
    owner_of(event)->unacknowledged--;
    free((char *)event - offsetof(struct cm_event, event));
    return 0;
}

// As in librdmacm, ids have contexts of their own, which are never closed.
void cm_id_bind(struct cm_id *id, int device)
{
    static struct ibv_context *contexts[MAX_DEVICES];
    if (!contexts[device])
        contexts[device] = context_open(device);
    id->verbs.verbs = contexts[device];
    id->verbs.port_num = 1;
    id->route.from = (struct port){own_node, device};
}

// The InfiniBand profile has no IPoIB, and so no IP address.
static bool port_of_address(const struct sockaddr *address, struct port *port)
{
    union ibv_gid gid = {.raw = {[10] = 0xff, 0xff}};
    if (address->sa_family != AF_INET || profile.is_infiniband)
        return false;
    memcpy(gid.raw + 12, &((const struct sockaddr_in *)address)->sin_addr, 4);
    return port_of_gid(&gid, port);
}

static int bind_to(struct cm_id *id, const struct sockaddr *address)
{
    struct port port;
    fabric_join();
    if (!port_of_address(address, &port) || port.node != own_node ||
        !adapters[port.device].verbs.name[0])
        return minus_one_with(EADDRNOTAVAIL);
    cm_id_bind(id, port.device);
    struct sockaddr_in *source = &id->verbs.route.addr.src_sin;
    *source = *(const struct sockaddr_in *)address;
    if (!source->sin_port)
        source->sin_port = htons(32768 + (own_node * 64 + id->number) % 32768);
    return 0;
}

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
    ENTER();
    return injected(__func__) ? minus_one_with(ENODEV) : bind_to(cm_id_of(id), addr);
}

__be16 rdma_get_src_port(struct rdma_cm_id *id)
{
    return id->route.addr.src_sin.sin_port;
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
    ENTER();
    (void)backlog;
    if (!id->verbs || injected(__func__))
        return minus_one_with(EADDRINUSE);
    cm_id_of(id)->state = CM_LISTENING;
    return 0;
}

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr, struct sockaddr *dst_addr,
                      int timeout_ms)
{
    ENTER();
    (void)timeout_ms;
    struct cm_id *model = cm_id_of(id);
    if (injected(__func__) || (src_addr && bind_to(model, src_addr) != 0))
        return minus_one_with(EADDRNOTAVAIL);
    bool is_known = port_of_address(dst_addr, &model->route.to);
    if (is_known && !id->verbs && adapters[model->route.to.device].verbs.name[0])
        cm_id_bind(model, model->route.to.device);
    if (!is_known || !id->verbs || !is_routed(model->route) || injected("cm_address_error")) {
        cm_raise(model, RDMA_CM_EVENT_ADDR_ERROR, -ETIMEDOUT);
        return 0;
    }
    id->route.addr.dst_sin = *(struct sockaddr_in *)dst_addr;
    cm_raise(model, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
    return 0;
}

int rdma_set_option(struct rdma_cm_id *id, int level, int optname, void *optval, size_t optlen)
{
    ENTER();
    REQUIRE(level == RDMA_OPTION_ID && optname == RDMA_OPTION_ID_TOS, "usage",
            "the only option that is modelled is RDMA_OPTION_ID_TOS");
    if (optlen != 1 || injected(__func__))
        return minus_one_with(EINVAL);
    cm_id_of(id)->tos = *(uint8_t *)optval;
    return 0;
}

void cm_id_set_path(struct cm_id *id, uint8_t traffic_class)
{
    id->path = (struct ibv_sa_path_rec){.traffic_class = traffic_class, .mtu = profile.mtu};
    id->verbs.route.path_rec = &id->path;
    id->verbs.route.num_paths = 1;
}

int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
    ENTER();
    (void)timeout_ms;
    if (!cm_id_of(id)->route.to.node || injected(__func__))
        return minus_one_with(EINVAL);
    if (injected("cm_route_error")) {
        cm_raise(cm_id_of(id), RDMA_CM_EVENT_ROUTE_ERROR, -ETIMEDOUT);
        return 0;
    }
    cm_id_set_path(cm_id_of(id), cm_id_of(id)->tos);
    cm_id_of(id)->state = CM_RESOLVED;
    cm_raise(cm_id_of(id), RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
    return 0;
}
