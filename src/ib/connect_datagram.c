// The handshake by unreliable datagrams, which needs neither IP addresses nor path queries. There
// is one message, and it tells its sender's whole state, so it may be lost, repeated or crossed.
// An end that wants the connection repeats it until it hears that the other end can receive.
//
// An end that has the other's address sends it as a call. What a call prompts is an answer,
// and what an answer prompts is another call.
#include "boot/boot.h"
#include "ib/connect.h"
#include "util/counter.h"
#include <string.h>

#define SENDS 64
#define RECEIVES 192
#define LARGE_JOB 256 // Beyond so many ranks, more handshakes come at once.

// An answer repeats it from the call, and so fits no other.
struct reference {
    int32_t callee; // Its id at the caller.
    uint32_t qp_number, first_sequence;
};

struct hello {
    struct vb_name from, to;
    struct vb_ib_qp_info info;
    uint64_t flow_key; // 0 unless its sender's end is a flow.
    union {
        struct vb_ib_qp_address qp_address;
        struct vb_ib_ud_address flow_address;
    };
    struct vb_ib_ud_address reply_to;
    struct reference reference;
    uint8_t is_answer, status, can_receive, wants_reply;
    struct vb_proof proof; // Of all the above. An answer has only the tag.
};
_Static_assert(sizeof(struct hello) == 160, "it has no padding, and fits the smallest MTU");

static uint64_t hellos_sent;
VB_COUNTER(hellos_sent, "ib_handshake_datagrams", VB_EVENTS, "Datagrams sent to connect.");

static struct vb_ib_ud of_rail[VB_RDMA_RAILS_MAX];

static struct vb_signed_bytes signed_bytes_of(const struct hello *hello)
{
    return (struct vb_signed_bytes){"datagrams", hello, offsetof(struct hello, proof)};
}

static void describe(struct hello *hello, const struct vb_ib_connection *connection)
{
    const struct vb_ib_datagram_end *end = connection->datagrams;
    hello->info = vb_ib_qp_info(&connection->first);
    hello->flow_key = end ? end->key : 0;
    if (end && end->queue_pair)
        hello->flow_address = end->queue_pair->address;
    else if (connection->first.verbs)
        hello->qp_address = vb_ib_qp_address(&connection->first);
    hello->status = connection->failure ? VB_IB_REFUSED : VB_IB_ACCEPTED;
    hello->can_receive = vb_ib_end_is_connected(connection);
    hello->wants_reply = !connection->is_established && !connection->failure;
}

// One that cannot be sent is as good as lost. Returns what went wrong, or NULL.
static const char *send_hello(struct vb_ib_ud *ud, const struct hello *hello,
                              struct vb_ib_ud_address to)
{
    if (!vb_ib_ud_has_room(ud))
        return NULL;
    struct vb_ib_route route = vb_ib_route_to(ud->rail, &to);
    if (!route.handle)
        return vb_ib_no_route;
    hellos_sent++;
    return vb_ib_ud_send(ud, &route, hello, sizeof *hello) ? NULL : "the device refused a datagram";
}

static struct reference reference_of(const struct vb_ib_connection *connection)
{
    const struct vb_ib_qp *qp = &connection->first;
    const struct vb_ib_datagram_end *end = connection->datagrams;
    return (struct reference){connection->peer->id,
                              end ? end->queue_pair->address.qp_number : qp->verbs->qp_num,
                              end ? (uint32_t)end->key : qp->first_sequence};
}

static void call(struct vb_ib_connection *connection)
{
    struct vb_ib_ud *ud = &of_rail[connection->first.rail->index];
    struct hello hello = {vb_directory_name(vb_boot.rank), vb_directory_name(connection->peer->id),
                          .reply_to = ud->address, .reference = reference_of(connection)};
    describe(&hello, connection);
    hello.proof = vb_trust_sign_call(connection->peer->id, signed_bytes_of(&hello));
    connection->last_error = send_hello(ud, &hello, connection->far_end);
}

// These two return false with vb_failure().
static bool open_end(struct vb_ib_connection *connection)
{
    return vb_ib_end_is_open(connection) ||
           (connection->datagrams
                ? vb_ib_datagram_end_open(connection->datagrams, vb_ib_receive_datagram)
                : vb_ib_qp_open(&connection->first));
}

static bool connect_end(struct vb_ib_connection *connection, const struct hello *hello)
{
    struct vb_ib_qp *qp = &connection->first;
    if (!connection->datagrams)
        return vb_ib_qp_connect_to(qp, &hello->qp_address, &hello->info);
    if (!hello->flow_key) // It will learn from our answer.
        return true;
    if (!vb_ib_port_can_reach(&qp->rail->port, &hello->flow_address.address) ||
        !vb_ib_qp_learn(qp, &hello->info))
        return false;
    vb_ib_datagram_end_connect(connection->datagrams, &hello->flow_address, hello->flow_key);
    return true;
}

static void establish(struct vb_ib_connection *connection)
{
    if (connection->datagrams)
        vb_ib_datagram_end_establish(connection->datagrams);
    else
        vb_ib_connection_become_ready(connection);
}

void vb_ib_datagram_try(struct vb_ib_connection *connection)
{
    if (open_end(connection))
        call(connection);
    else
        vb_ib_connection_fail(connection);
}

void vb_ib_datagram_connect_to_self(struct vb_ib_connection *connection)
{
    struct hello hello = {0};
    if (open_end(connection)) {
        describe(&hello, connection);
        vb_failure_set("%s has no route to itself.", connection->first.rail->port.name);
        connect_end(connection, &hello);
    }
    if (vb_ib_end_is_connected(connection))
        establish(connection);
    else
        vb_ib_connection_fail(connection);
}

static void apply_hello(struct vb_ib_connection *connection, const struct hello *hello)
{
    if (hello->status != VB_IB_ACCEPTED) {
        vb_ib_handshake_note_refusal(connection, hello->status);
        return;
    }
    if (hello->flow_key)
        vb_ib_handshake_take_datagrams(connection);
    if (!vb_ib_end_is_connected(connection) &&
        (connection->failure || !open_end(connection) || !connect_end(connection, hello)))
        vb_ib_handshake_refuse(connection);
    if (hello->can_receive && vb_ib_end_is_connected(connection))
        establish(connection);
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

static void handle_call(struct vb_ib_ud *ud, const struct hello *hello)
{
    struct vb_caller caller =
        vb_trust_check_call(hello->from, signed_bytes_of(hello), hello->proof);
    if (caller.admission == VB_UNTRUSTED)
        return;
    struct hello answer = {
        vb_directory_name(vb_boot.rank), hello->from,       .reply_to = ud->address,
        .reference = hello->reference,   .is_answer = true, .status = VB_IB_MPI_PORT_CLOSED};
    if (caller.admission == VB_ADMITTED) {
        struct vb_ib_connection *connection = vb_ib_connection_of(vb_peer_get(caller.id));
        if (!takes_call(connection, ud->rail, &hello->reply_to))
            return;
        apply_hello(connection, hello);
        describe(&answer, connection);
    }
    answer.proof.tag = vb_trust_sign_answer(&caller, signed_bytes_of(&answer));
    if (hello->wants_reply)
        send_hello(ud, &answer, hello->reply_to);
}

static void handle_answer(const struct hello *hello)
{
    int callee = hello->reference.callee;
    const struct vb_peer *peer = vb_peer_if_known(callee);
    struct vb_ib_connection *connection = peer ? peer->ib : NULL;
    if (!connection || !vb_ib_end_is_open(connection))
        return;
    struct reference expected = reference_of(connection);
    if (memcmp(&hello->reference, &expected, sizeof expected) != 0 ||
        !vb_trust_check_answer(callee, signed_bytes_of(hello), hello->proof.tag))
        return;
    if (!vb_ib_end_is_connected(connection))
        connection->far_end = hello->reply_to;
    if (connection->is_rerouted)
        vb_warn_once("%s answered %s only after seconds, on another port than its nearest. If the "
                     "fabric has separate planes, list the ports in VERBATIM_IB_DEVICES, in one "
                     "order on all hosts.",
                     vb_peer_text(connection->peer).text, connection->first.rail->port.name);
    apply_hello(connection, hello);
    if (hello->wants_reply && vb_ib_end_is_open(connection))
        call(connection);
}

static void take_hello(struct vb_ib_ud *ud, const void *bytes, size_t size)
{
    const struct hello *hello = bytes;
    if (size != sizeof *hello || hello->to.job != vb_boot.job || hello->to.rank != vb_boot.rank)
        return;
    if (hello->is_answer)
        handle_answer(hello);
    else
        handle_call(ud, hello);
}

static void serve(struct vb_ib_cq *cq)
{
    vb_ib_cq_arm(cq, VB_WAKE_ALWAYS);
    while (vb_ib_ud_poll(VB_CONTAINER(cq, struct vb_ib_ud, cq)))
        continue;
}

bool vb_ib_datagram_open(struct vb_ib_rail *rail, struct vb_ib_ud_address *own)
{
    struct vb_ib_ud *ud = &of_rail[rail->index];
    int scale = vb_boot.size > LARGE_JOB ? 4 : 1;
    *ud = (struct vb_ib_ud){.deliver = take_hello,
                            .datagram_max = sizeof(struct hello),
                            .send_depth = scale * SENDS,
                            .receive_depth = scale * RECEIVES,
                            .cq.on_wake = serve};
    if (!vb_ib_ud_open(ud, rail))
        return false;
    *own = ud->address;
    vb_ib_cq_arm(&ud->cq, VB_WAKE_ALWAYS);
    return !vb_ib.failure;
}

void vb_ib_datagram_close(void)
{
    for (int index = 0; index < VB_RDMA_RAILS_MAX; index++)
        vb_ib_ud_close(&of_rail[index]);
}
