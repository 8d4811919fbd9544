// The handshake by librdmacm, which finds the route as the kernel does for IP. The queue pairs stay
// ours. When both ends call at once, the call of the lower name goes through. A call that fails is
// dropped, and connect.c makes another.
#include "boot/boot.h"
#include "ib/connect.h"
#include "util/counter.h"
#include <fcntl.h>
#include <ifaddrs.h>
#include <rdma/rdma_cma.h>
#include <string.h>

#define RESOLVE_MILLISECONDS 2000
#define BACKLOG 1024

struct cm_request {
    struct vb_name caller;
    struct vb_ib_qp_info info;
    struct vb_proof proof;
};
_Static_assert(sizeof(struct cm_request) <= 56, "it fits the connection manager's request");

// The data of an acceptance, or of a rejection that gives a reason.
struct cm_answer {
    uint64_t status;
    struct vb_ib_qp_info info;
    uint64_t tag;
};

// What a tag covers. The kernel chooses the sequence numbers, and tells the caller its own only
// with the acceptance, so only that covers them.
struct signed_fields {
    struct vb_name caller, callee;
    uint8_t callers_gid[16]; // On RoCE, where the caller knows which one the kernel will use.
    uint32_t callers_qp, callees_qp, callers_sequence, callees_sequence;
    uint64_t status;
    uint8_t info[sizeof(struct vb_ib_qp_info)];
};

static uint64_t calls;
VB_COUNTER(calls, "ib_handshake_calls", VB_EVENTS, "Connection requests sent through librdmacm.");

static struct rdma_event_channel *channel;
static struct rdma_cm_id *listener;
static struct vb_watch events;
static uint8_t own_ip[16];

// The next call gets a new queue pair: the peer's kernel may remember this one's number as stale.
static void abandon(struct vb_ib_connection *connection, const char *last_error)
{
    connection->last_error = last_error;
    vb_ib_handshake_drop(connection);
}

void vb_ib_cm_try(struct vb_ib_connection *connection, const struct vb_ib_peer_address *address)
{
    // The kernel repeats a lost request only after seconds, too late under a short time limit.
    int64_t silence = connection->first.silence;
    if (connection->cm_id && connection->cm_is_caller && silence >= connection->call_end)
        abandon(connection, NULL);
    if (connection->cm_id)
        return;
    // Each call is given longer, in case the network is only slow.
    connection->call_end = silence + vb_ib_timeout / 8 * ++connection->calls;
    const struct vb_ib_port *port = &vb_ib_first_rail->port;
    union vb_ib_socket_address from = vb_ib_port_ip(port, own_ip, 0);
    union vb_ib_socket_address to = vb_ib_port_ip(port, address->cm_ip, address->cm_port);
    connection->cm_is_caller = true;
    if (rdma_create_id(channel, &connection->cm_id, connection, RDMA_PS_TCP) != 0 ||
        rdma_resolve_addr(connection->cm_id, &from.any, &to.any, RESOLVE_MILLISECONDS) != 0)
        abandon(connection, vb_ib_no_route);
}

static struct signed_fields facts_of_call(struct vb_name caller, struct vb_name callee,
                                          const uint8_t *gid, uint32_t qp_number)
{
    struct signed_fields facts = {caller, callee, .callers_qp = qp_number};
    if (vb_ib_port_is_roce(&vb_ib_first_rail->port))
        memcpy(facts.callers_gid, gid, sizeof facts.callers_gid);
    return facts;
}

static struct signed_fields facts_of_own_call(const struct vb_ib_connection *connection)
{
    return facts_of_call(vb_directory_name(vb_boot.rank), vb_directory_name(connection->peer->id),
                         own_ip, connection->first.verbs->qp_num);
}

static void add_acceptance(struct signed_fields *facts, uint32_t callees_qp,
                           uint32_t callers_sequence, uint32_t callees_sequence)
{
    facts->callees_qp = callees_qp;
    facts->callers_sequence = callers_sequence & VB_IB_SEQUENCE_MASK;
    facts->callees_sequence = callees_sequence & VB_IB_SEQUENCE_MASK;
}

static struct vb_signed_bytes signed_bytes_of(struct signed_fields *facts,
                                              const struct vb_ib_qp_info *info, uint64_t status)
{
    memcpy(facts->info, info, sizeof facts->info);
    facts->status = status;
    return (struct vb_signed_bytes){"librdmacm", facts, sizeof *facts};
}

static bool is_genuine(const struct vb_ib_connection *connection, struct signed_fields *facts,
                       const struct cm_answer *answer)
{
    return vb_trust_check_answer(
        connection->peer->id, signed_bytes_of(facts, &answer->info, answer->status), answer->tag);
}

// The limits on reads are agreed in struct vb_ib_qp_info, and set on the queue pair directly.
static struct rdma_conn_param parameters_for(const struct vb_ib_connection *connection,
                                             const void *data, uint8_t size)
{
    const struct ibv_qp *qp = connection->first.verbs;
    return (struct rdma_conn_param){.private_data = data,
                                    .private_data_len = size,
                                    .responder_resources = 1,
                                    .initiator_depth = 1,
                                    .srq = qp->srq != NULL,
                                    .qp_num = qp->qp_num};
}

static void call(struct vb_ib_connection *connection)
{
    if (!vb_ib_qp_open(&connection->first)) {
        vb_ib_connection_fail(connection);
        return;
    }
    struct signed_fields facts = facts_of_own_call(connection);
    struct cm_request request = {facts.caller, .info = vb_ib_qp_info(&connection->first)};
    request.proof = vb_trust_sign_call(connection->peer->id,
                                       signed_bytes_of(&facts, &request.info, VB_IB_ACCEPTED));
    struct rdma_conn_param parameters = parameters_for(connection, &request, sizeof request);
    calls++;
    if (rdma_connect(connection->cm_id, &parameters) != 0)
        abandon(connection, "librdmacm refused the call");
}

// False if the other end has hung up since its event, which may have waited through a pause.
static bool find_path(struct rdma_cm_id *id, struct ibv_qp_attr *path)
{
    struct ibv_qp_attr sending = {.qp_state = IBV_QPS_RTS};
    *path = (struct ibv_qp_attr){.qp_state = IBV_QPS_RTR};
    int mask;
    bool is_found =
        rdma_init_qp_attr(id, path, &mask) == 0 && rdma_init_qp_attr(id, &sending, &mask) == 0;
    path->sq_psn = sending.sq_psn;
    return is_found;
}

static void take_acceptance(struct vb_ib_connection *connection, const struct cm_answer *answer)
{
    struct ibv_qp_attr path;
    if (!find_path(connection->cm_id, &path)) {
        abandon(connection, "librdmacm gave no route");
        return;
    }
    struct signed_fields facts = facts_of_own_call(connection);
    add_acceptance(&facts, path.dest_qp_num, path.sq_psn, path.rq_psn);
    if (!is_genuine(connection, &facts, answer))
        abandon(connection, "another process answers at its address");
    else if (!vb_ib_qp_connect(&connection->first, path, &answer->info))
        vb_ib_connection_fail(connection);
    else if (rdma_establish(connection->cm_id) != 0)
        abandon(connection, "librdmacm could not finish the call");
    else
        vb_ib_connection_become_ready(connection);
}

static void take_rejection(struct vb_ib_connection *connection, const struct cm_answer *answer)
{
    bool has_reason = false;
    if (connection->cm_is_caller && connection->first.verbs) {
        struct signed_fields facts = facts_of_own_call(connection);
        has_reason = is_genuine(connection, &facts, answer);
    }
    abandon(connection, rdma_event_str(RDMA_CM_EVENT_REJECTED));
    if (has_reason)
        vb_ib_handshake_note_refusal(connection, (enum vb_ib_status)answer->status);
}

// Connects our end for an admitted caller. Gives no status if our own handshake goes on.
static enum vb_ib_status admit(struct vb_ib_connection *connection, const struct ibv_qp_attr *path,
                               const struct vb_ib_qp_info *info)
{
    struct vb_ib_qp *qp = &connection->first;
    if (!connection->failure && connection->datagrams)
        return VB_IB_ONLY_DATAGRAMS;
    if (!connection->failure && vb_ib_handshake_keeps_own_attempt(connection, vb_ib_first_rail))
        return VB_IB_NO_STATUS;
    connection->last_error = NULL;
    if (!connection->failure && vb_ib_qp_open(qp) && vb_ib_qp_connect(qp, *path, info))
        return VB_IB_ACCEPTED;
    vb_ib_handshake_refuse(connection);
    return VB_IB_REFUSED;
}

// False if the call is to be rejected, with `answer`. That stays zeroed if no reason is given.
static bool accept_call(struct rdma_cm_id *id, const struct cm_request *request,
                        struct cm_answer *answer)
{
    struct ibv_qp_attr path;
    if (!find_path(id, &path))
        return false;
    struct signed_fields facts = facts_of_call(request->caller, vb_directory_name(vb_boot.rank),
                                               path.ah_attr.grh.dgid.raw, path.dest_qp_num);
    struct vb_caller caller = vb_trust_check_call(
        request->caller, signed_bytes_of(&facts, &request->info, VB_IB_ACCEPTED), request->proof);
    if (caller.admission == VB_UNTRUSTED)
        return false;
    struct vb_ib_connection *connection =
        caller.admission == VB_ADMITTED ? vb_ib_connection_of(vb_peer_get(caller.id)) : NULL;
    answer->status = connection ? admit(connection, &path, &request->info) : VB_IB_MPI_PORT_CLOSED;
    bool is_accepted = connection && answer->status == VB_IB_ACCEPTED;
    if (is_accepted) {
        answer->info = vb_ib_qp_info(&connection->first);
        add_acceptance(&facts, connection->first.verbs->qp_num, path.rq_psn, path.sq_psn);
    }
    if (answer->status != VB_IB_NO_STATUS)
        answer->tag =
            vb_trust_sign_answer(&caller, signed_bytes_of(&facts, &answer->info, answer->status));
    if (!is_accepted)
        return false;
    id->context = connection;
    connection->cm_id = id;
    connection->cm_is_caller = false;
    struct rdma_conn_param parameters = parameters_for(connection, answer, sizeof *answer);
    if (rdma_accept(id, &parameters) != 0)
        abandon(connection, "librdmacm refused the answer");
    return true;
}

static void advance(struct vb_ib_connection *connection, enum rdma_cm_event_type type,
                    const struct cm_answer *answer)
{
    if (type == RDMA_CM_EVENT_ADDR_RESOLVED) {
        if (rdma_resolve_route(connection->cm_id, RESOLVE_MILLISECONDS) != 0)
            abandon(connection, vb_ib_no_route);
    } else if (type == RDMA_CM_EVENT_ROUTE_RESOLVED) {
        call(connection);
    } else if (type == RDMA_CM_EVENT_CONNECT_RESPONSE) {
        take_acceptance(connection, answer);
    } else if (type == RDMA_CM_EVENT_ESTABLISHED) {
        vb_ib_connection_become_ready(connection);
    } else if (type == RDMA_CM_EVENT_REJECTED) {
        take_rejection(connection, answer);
    } else {
        abandon(connection,
                type == RDMA_CM_EVENT_ADDR_ERROR ? vb_ib_no_route : rdma_event_str(type));
    }
}

static void take_event(VB_UNUSED struct vb_watch *watch)
{
    struct rdma_cm_event *event;
    if (rdma_get_cm_event(channel, &event) != 0)
        return;
    // Copied and acknowledged first, since destroying an id waits for that.
    struct rdma_cm_id *id = event->id;
    enum rdma_cm_event_type type = event->event;
    union {
        struct cm_request request;
        struct cm_answer answer;
    } data = {0};
    if (event->param.conn.private_data)
        memcpy(&data, event->param.conn.private_data,
               vb_min(event->param.conn.private_data_len, sizeof data));
    rdma_ack_cm_event(event);

    // Once the connection is ready its queue pair tells of failures; a peer that hangs up may have
    // finished in good order.
    struct vb_ib_connection *connection = id->context;
    // If its last word of the handshake was lost, its messages may be here all the same.
    if (type == RDMA_CM_EVENT_DISCONNECTED && connection && !connection->is_established)
        vb_ib_receives_drain();
    struct cm_answer answer = {0};
    if (type != RDMA_CM_EVENT_CONNECT_REQUEST) {
        if (connection && !connection->is_established && !connection->failure)
            advance(connection, type, &data.answer);
    } else if (!accept_call(id, &data.request, &answer)) {
        rdma_reject(id, &answer, sizeof answer);
        rdma_destroy_id(id);
    }
}

static bool listen_at(const uint8_t *ip)
{
    const struct vb_ib_port *port = &vb_ib_first_rail->port;
    union vb_ib_socket_address address = vb_ib_port_ip(port, ip, 0);
    if (rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP) != 0)
        return false;
    if (rdma_bind_addr(listener, &address.any) == 0 && listener->verbs &&
        strcmp(listener->verbs->device->name, port->context->device->name) == 0 &&
        listener->port_num == port->number && rdma_listen(listener, BACKLOG) == 0) {
        memcpy(own_ip, ip, sizeof own_ip);
        return true;
    }
    rdma_destroy_id(listener);
    listener = NULL;
    return false;
}

// Unless the GID is an IP address, the port's is whichever one the kernel binds to it.
static bool listen_on_port(void)
{
    const struct vb_ib_address *address = &vb_ib_first_rail->port.address;
    if (address->gid_type == IBV_GID_TYPE_ROCE_V2)
        return listen_at(address->gid);
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return false;
    for (const struct ifaddrs *each = interfaces; each && !listener; each = each->ifa_next) {
        if (!each->ifa_addr || each->ifa_addr->sa_family != AF_INET)
            continue;
        uint8_t ip[16] = {[10] = 0xff, [11] = 0xff};
        memcpy(ip + 12, &((const struct sockaddr_in *)each->ifa_addr)->sin_addr, 4);
        listen_at(ip);
    }
    freeifaddrs(interfaces);
    return listener;
}

bool vb_ib_cm_open(struct vb_ib_peer_address *own)
{
    channel = rdma_create_event_channel();
    if (!channel || !listen_on_port())
        return vb_fail(false,
                       "librdmacm cannot listen on %s. Load the module rdma_ucm and give the port "
                       "an IP address, or set VERBATIM_IB_CONNECT=ud.",
                       vb_ib_first_rail->port.name);
    fcntl(channel->fd, F_SETFL, O_NONBLOCK);
    events = (struct vb_watch){channel->fd, take_event};
    vb_watch_add(&events);
    own->cm_port = rdma_get_src_port(listener);
    memcpy(own->cm_ip, own_ip, sizeof own_ip);
    return true;
}

void vb_ib_cm_close(void)
{
    if (listener) {
        vb_watch_remove(&events);
        rdma_destroy_id(listener);
    }
    if (channel)
        rdma_destroy_event_channel(channel);
    listener = NULL;
    channel = NULL;
}
