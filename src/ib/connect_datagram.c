// The handshake by unreliable datagrams, which needs neither IP addresses nor path queries. There
// is one message, and it tells its sender's whole state, so it may be lost, repeated or crossed.
// An end that wants the connection repeats it until it hears that the other end can receive.
//
// An end that has the other's address sends it as a call. What a call prompts is an answer,
// and what an answer prompts is another call.
#include "boot/boot.h"
#include "boot/common.h"
#include "ib/connect.h"
#include "ib/pin.h"
#include "util/counter.h"
#include <string.h>

#define SENDS 64
#define RECEIVES 192
#define LARGEST_MTU 4096
#define QUEUE_KEY_MASK 0x7fffffff // The top bit would need privilege.

// An answer repeats it from the call, and so fits no other.
struct reference {
    int32_t callee; // Its id at the caller.
    uint32_t qp_number, first_sequence;
};

struct hello {
    struct vb_name from, to;
    struct vb_ib_qp_info info;
    struct vb_ib_qp_address qp_address;
    struct vb_ib_ud_address reply_to;
    struct reference reference;
    uint8_t is_answer, status, can_receive, wants_reply;
    struct vb_proof proof; // Of all the above. An answer has only the tag.
};

struct datagram_buffer {
    struct ibv_grh routing_header; // Room for it comes first in every datagram received.
    struct hello hello;
};
_Static_assert(sizeof(struct hello) == 152, "it has no padding, and fits the smallest MTU");

static uint64_t hellos_sent;
VB_COUNTER(hellos_sent, "ib_handshake_datagrams", VB_EVENTS, "Datagrams sent to connect.");

// Those of one rail. A request's id is its buffer's index: those for sending come first. After the
// last buffer comes room that all receives share, for the rest of a stray datagram: one that does
// not fit would stop the queue pair.
struct datagrams {
    struct vb_ib_rail *rail;
    struct ibv_qp *qp;
    struct vb_ib_ud_address ud_address;
    struct vb_ib_cq cq;
    struct ibv_mr *memory;
    struct ibv_ah *routes[SENDS]; // Of the sends under way; NULL for a free buffer.
    int send_depth, receive_depth;
};

static struct datagrams of_rail[VB_RDMA_RAILS_MAX];

static struct datagram_buffer *buffer_at(const struct datagrams *datagrams, size_t index)
{
    return (struct datagram_buffer *)datagrams->memory->addr + index;
}

static int post_receive(const struct datagrams *datagrams, size_t index)
{
    uint32_t key = datagrams->memory->lkey;
    struct ibv_sge data[] = {
        {(uintptr_t)buffer_at(datagrams, index), sizeof(struct datagram_buffer), key},
        {(uintptr_t)buffer_at(datagrams, SENDS + datagrams->receive_depth), LARGEST_MTU, key}};
    struct ibv_recv_wr *refused,
        request = {.wr_id = index, .sg_list = data, .num_sge = VB_LENGTH(data)};
    return ibv_post_recv(datagrams->qp, &request, &refused);
}

static void end_send(struct datagrams *datagrams, size_t index)
{
    if (datagrams->routes[index])
        ibv_destroy_ah(datagrams->routes[index]);
    datagrams->routes[index] = NULL;
}

static struct vb_signed_bytes signed_bytes_of(const struct hello *hello)
{
    return (struct vb_signed_bytes){"datagrams", hello, offsetof(struct hello, proof)};
}

static void describe(struct hello *hello, const struct vb_ib_connection *connection)
{
    const struct vb_ib_qp *qp = &connection->first;
    hello->info = vb_ib_qp_info(qp);
    if (qp->verbs)
        hello->qp_address = vb_ib_qp_address(qp);
    hello->status = connection->failure ? VB_IB_REFUSED : VB_IB_ACCEPTED;
    hello->can_receive = qp->is_connected;
    hello->wants_reply = !connection->is_ready && !connection->failure;
}

// One that cannot be sent is as good as lost. Returns what went wrong, or NULL.
static const char *send_hello(struct datagrams *datagrams, const struct hello *hello,
                              struct vb_ib_ud_address to)
{
    int index = 0;
    while (index < datagrams->send_depth && datagrams->routes[index])
        index++;
    if (index == datagrams->send_depth)
        return NULL;
    struct ibv_ah_attr route = vb_ib_port_route(&datagrams->rail->port, &to.address);
    datagrams->routes[index] = ibv_create_ah(datagrams->rail->domain, &route);
    if (!datagrams->routes[index])
        return vb_ib_no_route;
    struct ibv_sge data = {
        (uintptr_t)memcpy(&buffer_at(datagrams, index)->hello, hello, sizeof *hello), sizeof *hello,
        datagrams->memory->lkey};
    struct ibv_send_wr *refused,
        request = {.wr_id = index,
                   .opcode = IBV_WR_SEND,
                   .sg_list = &data,
                   .num_sge = 1,
                   .send_flags = IBV_SEND_SIGNALED,
                   .wr.ud = {datagrams->routes[index], to.qp_number, to.queue_key}};
    hellos_sent++;
    if (ibv_post_send(datagrams->qp, &request, &refused) == 0)
        return NULL;
    end_send(datagrams, index);
    return "the device refused a datagram";
}

static struct reference reference_of(const struct vb_ib_connection *connection)
{
    const struct vb_ib_qp *qp = &connection->first;
    return (struct reference){connection->peer->id, qp->verbs->qp_num, qp->first_sequence};
}

static void call(struct vb_ib_connection *connection)
{
    struct datagrams *datagrams = &of_rail[connection->first.rail->index];
    struct hello hello = {vb_directory_name(vb_boot.rank), vb_directory_name(connection->peer->id),
                          .reply_to = datagrams->ud_address, .reference = reference_of(connection)};
    describe(&hello, connection);
    hello.proof = vb_trust_sign_call(connection->peer->id, signed_bytes_of(&hello));
    connection->last_error = send_hello(datagrams, &hello, connection->far_end);
}

void vb_ib_datagram_try(struct vb_ib_connection *connection)
{
    if (connection->first.verbs || vb_ib_qp_open(&connection->first))
        call(connection);
    else
        vb_ib_connection_fail(connection);
}

static void apply_hello(struct vb_ib_connection *connection, const struct hello *hello)
{
    struct vb_ib_qp *qp = &connection->first;
    if (hello->status != VB_IB_ACCEPTED) {
        vb_ib_handshake_note_refusal(connection, hello->status);
        return;
    }
    if (!qp->is_connected && (connection->failure || !(qp->verbs || vb_ib_qp_open(qp)) ||
                              !vb_ib_qp_connect_to(qp, &hello->qp_address, &hello->info)))
        vb_ib_handshake_refuse(connection);
    if (hello->can_receive)
        vb_ib_connection_become_ready(connection);
}

static bool takes_call(struct vb_ib_connection *connection, struct vb_ib_rail *rail,
                       const struct vb_ib_ud_address *from)
{
    bool is_own_attempt = connection->first.rail == rail && !connection->cm_id &&
                          memcmp(&connection->far_end, from, sizeof *from) == 0;
    if (connection->failure || is_own_attempt)
        return true;
    if (vb_ib_handshake_keeps_own_attempt(connection, rail))
        return false;
    connection->far_end = *from;
    return true;
}

static void handle_call(struct datagrams *datagrams, const struct hello *hello)
{
    struct vb_caller caller =
        vb_trust_check_call(hello->from, signed_bytes_of(hello), hello->proof);
    if (caller.admission == VB_UNTRUSTED)
        return;
    struct hello answer = {
        vb_directory_name(vb_boot.rank), hello->from,       .reply_to = datagrams->ud_address,
        .reference = hello->reference,   .is_answer = true, .status = VB_IB_MPI_PORT_CLOSED};
    if (caller.admission == VB_ADMITTED) {
        struct vb_ib_connection *connection = vb_ib_connection_of(vb_peer_get(caller.id));
        if (!takes_call(connection, datagrams->rail, &hello->reply_to))
            return;
        apply_hello(connection, hello);
        describe(&answer, connection);
    }
    answer.proof.tag = vb_trust_sign_answer(&caller, signed_bytes_of(&answer));
    if (hello->wants_reply)
        send_hello(datagrams, &answer, hello->reply_to);
}

static void handle_answer(const struct hello *hello)
{
    int callee = hello->reference.callee;
    const struct vb_peer *peer = vb_peer_if_known(callee);
    struct vb_ib_connection *connection = peer ? peer->ib : NULL;
    if (!connection || !connection->first.verbs)
        return;
    struct reference expected = reference_of(connection);
    if (memcmp(&hello->reference, &expected, sizeof expected) != 0 ||
        !vb_trust_check_answer(callee, signed_bytes_of(hello), hello->proof.tag))
        return;
    if (!connection->first.is_connected)
        connection->far_end = hello->reply_to;
    if (connection->is_rerouted)
        vb_warn_once("%s answered %s only after seconds, on another port than its nearest. If the "
                     "fabric has separate planes, list the ports in VERBATIM_IB_DEVICES, in one "
                     "order on all hosts.",
                     vb_peer_text(connection->peer).text, connection->first.rail->port.name);
    apply_hello(connection, hello);
    if (hello->wants_reply && connection->first.verbs)
        call(connection);
}

static int start_queue_pair(const struct datagrams *datagrams)
{
    struct ibv_qp_attr attributes = {.qkey = datagrams->ud_address.queue_key};
    int error = vb_ib_port_init_qp(&datagrams->rail->port, datagrams->qp, attributes);
    for (int at = 0; at < datagrams->receive_depth && !error; at++)
        error = post_receive(datagrams, SENDS + at);
    attributes.qp_state = IBV_QPS_RTR;
    if (!error)
        error = ibv_modify_qp(datagrams->qp, &attributes, IBV_QP_STATE);
    attributes.qp_state = IBV_QPS_RTS;
    return error ? error : ibv_modify_qp(datagrams->qp, &attributes, IBV_QP_STATE | IBV_QP_SQ_PSN);
}

// A reset keeps the queue pair's number, and forgets its requests, which no connection relies on.
static void restart_queue_pair(struct datagrams *datagrams)
{
    struct ibv_qp_attr reset = {.qp_state = IBV_QPS_RESET};
    int error = ibv_modify_qp(datagrams->qp, &reset, IBV_QP_STATE);
    struct ibv_wc stale;
    while (vb_ib_cq_poll(&datagrams->cq, &stale, 1))
        continue;
    for (size_t index = 0; !error && index < SENDS; index++)
        end_send(datagrams, index);
    if (!error)
        error = start_queue_pair(datagrams);
    if (!error)
        return;
    vb_ib_refused(datagrams->rail, "restart the datagram queue pair", error);
    vb_warn_once("new connections may time out: %s", vb_failure());
}

// False if the queue pair has stopped.
static bool take_in(struct datagrams *datagrams, const struct ibv_wc *completion)
{
    bool failed = completion->status != IBV_WC_SUCCESS;
    if (completion->wr_id < SENDS) {
        end_send(datagrams, completion->wr_id);
        // A failed send halts the send queue until it is told to go on.
        struct ibv_qp_attr ready = {.qp_state = IBV_QPS_RTS};
        return !failed || (completion->status != IBV_WC_WR_FLUSH_ERR &&
                           ibv_modify_qp(datagrams->qp, &ready, IBV_QP_STATE) == 0);
    }
    const struct hello *hello = &buffer_at(datagrams, completion->wr_id)->hello;
    if (!failed && completion->byte_len == sizeof(struct datagram_buffer) &&
        hello->to.job == vb_boot.job && hello->to.rank == vb_boot.rank) {
        if (hello->is_answer)
            handle_answer(hello);
        else
            handle_call(datagrams, hello);
    }
    return !failed && post_receive(datagrams, completion->wr_id) == 0;
}

static void serve(struct vb_ib_cq *cq)
{
    struct datagrams *datagrams = VB_CONTAINER(cq, struct datagrams, cq);
    vb_ib_cq_arm(&datagrams->cq, VB_WAKE_ALWAYS);
    struct ibv_wc completion;
    while (vb_ib_cq_poll(&datagrams->cq, &completion, 1))
        if (!take_in(datagrams, &completion))
            restart_queue_pair(datagrams);
}

bool vb_ib_datagram_open(struct vb_ib_rail *rail, struct vb_ib_ud_address *own)
{
    struct datagrams *datagrams = &of_rail[rail->index];
    datagrams->rail = rail;
    datagrams->ud_address.address = rail->port.address;
    int64_t depth_max = vb_min(rail->port.device.max_qp_wr, rail->port.device.max_cqe / 2);
    datagrams->receive_depth = (int)vb_min(RECEIVES, depth_max);
    datagrams->send_depth = (int)vb_min(SENDS, depth_max);
    datagrams->ud_address.queue_key = vb_random_word() & QUEUE_KEY_MASK;
    datagrams->cq.on_wake = serve;
    datagrams->memory = vb_ib_pin_new(
        rail, (SENDS + datagrams->receive_depth) * sizeof(struct datagram_buffer) + LARGEST_MTU,
        IBV_ACCESS_LOCAL_WRITE);
    if (!datagrams->memory ||
        !vb_ib_cq_open(&datagrams->cq, rail, datagrams->send_depth + datagrams->receive_depth))
        return false;
    struct ibv_qp_init_attr init = {.qp_type = IBV_QPT_UD,
                                    .send_cq = datagrams->cq.verbs,
                                    .recv_cq = datagrams->cq.verbs,
                                    .cap = {.max_send_wr = datagrams->send_depth,
                                            .max_recv_wr = datagrams->receive_depth,
                                            .max_send_sge = 1,
                                            .max_recv_sge = 2}};
    datagrams->qp = VB_IB_MAKE(ibv_create_qp(rail->domain, &init));
    int error = datagrams->qp ? start_queue_pair(datagrams) : errno;
    if (!datagrams->qp || error)
        return vb_ib_refused(rail, "set up a datagram queue pair", error);
    datagrams->ud_address.qp_number = datagrams->qp->qp_num;
    *own = datagrams->ud_address;
    vb_ib_cq_arm(&datagrams->cq, VB_WAKE_ALWAYS);
    return !vb_ib.failure;
}

void vb_ib_datagram_close(void)
{
    for (struct datagrams *each = of_rail; each < of_rail + vb_ib.rail_count; each++) {
        if (each->qp)
            ibv_destroy_qp(each->qp);
        for (size_t index = 0; index < SENDS; index++)
            end_send(each, index);
        vb_ib_cq_close(&each->cq);
        vb_ib_pin_free(each->memory);
    }
    memset(of_rail, 0, sizeof of_rail);
}
