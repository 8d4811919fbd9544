// What an impostor could hear and say. Every message of a handshake passes through this test, which
// finds no secret in it, and changes each byte in turn: no such message is believed. Nor do stray
// datagrams or a failed receive do harm.
//
// build: unit
// run: ranks=2 on=ib device=real,mlx5,lid VERBATIM_IB_CONNECT=ud args=datagrams datagrams=no
// run: ranks=2 on=ib device=real,mlx5 VERBATIM_IB_CONNECT=rdmacm args=librdmacm datagrams=no
#include "boot/boot.h"
#include "ib/connect.h"
#include "ib/ib.h"
#include "ib/pin.h"
#include "support/check.h"
#include "support/random.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <sys/mman.h>

#define CALLER 0
#define NOBODY (-1)
#define UNCHECKED_TAIL 8 // The second half of a proof, which means nothing within one job.

static int rank;
static struct vb_peer_address addresses[2];
static struct vb_peer *other;

static struct {
    bool is_on;
    int rounds; // In which every byte was changed.
    size_t next;
} meddling;
static struct ibv_qp *datagram_qp;
static int (*post_send)(struct ibv_qp *, struct ibv_send_wr *, struct ibv_send_wr **);

static void overhear(const void *bytes, size_t size)
{
    for (int owner = 0; owner < 2; owner++) {
        const struct vb_peer_address *address = &addresses[owner];
        uint64_t words[] = {address->secret, address->key.words[0], address->key.words[1]};
        for (size_t at = 0; at < VB_LENGTH(words); at++)
            CHECKF(!memmem(bytes, size, &words[at], sizeof *words), "a secret travels");
    }
}

// The last turn of a round goes to `qp_number`, where that travels beside the bytes.
static void meddle(uint8_t *bytes, size_t size, uint32_t *qp_number)
{
    overhear(bytes, size);
    if (!meddling.is_on)
        return;
    size_t turns = size - UNCHECKED_TAIL + (qp_number != NULL), turn = meddling.next++ % turns;
    if (qp_number && turn == turns - 1)
        *qp_number ^= 0x400;
    else
        bytes[turn] ^= 3; // That also turns consent into a refusal.
    meddling.rounds += turn == turns - 1;
}

static int tapped_post_send(struct ibv_qp *qp, struct ibv_send_wr *request,
                            struct ibv_send_wr **refused)
{
    if (qp->qp_type == IBV_QPT_UD) {
        datagram_qp = qp;
        meddle((uint8_t *)(uintptr_t)request->sg_list->addr, request->sg_list->length, NULL);
    }
    return post_send(qp, request, refused);
}

static int pass_on(const char *function, struct rdma_cm_id *id, struct rdma_conn_param parameters)
{
    uint8_t data[UINT8_MAX];
    parameters.private_data = memcpy(data, parameters.private_data, parameters.private_data_len);
    meddle(data, parameters.private_data_len, &parameters.qp_num);
    if (meddling.is_on && rank != CALLER && meddling.rounds == 1)
        return rdma_reject(id, data, parameters.private_data_len) - 1;
    return ((typeof(rdma_accept) *)dlsym(RTLD_NEXT, function))(id, &parameters);
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
    return pass_on(__func__, id, *conn_param);
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
    return pass_on(__func__, id, *conn_param);
}

// A barrier, in a file that both ranks map. True if either passes true.
static bool either(bool holds)
{
    static _Atomic uint32_t *steps, count;
    if (!steps) {
        int fd = open("steps", O_RDWR | O_CREAT, 0600);
        CHECK(fd >= 0 && ftruncate(fd, 4096) == 0);
        steps = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    }
    _Atomic uint32_t *pair = steps + ++count % 2 * 2;
    pair[rank] = 2 * count + holds;
    do {
        usleep(500);
        vb_watch_serve();
        vb_ib_transport.poll();
    } while (pair[1 - rank] / 2 != count);
    return holds || pair[1 - rank] % 2;
}

// The caller tries again without the usual pause.
static bool step(bool (*condition)(void))
{
    struct vb_ib_connection *connection = rank == CALLER ? vb_ib_connect(other) : NULL;
    CHECKF(!other->ib || !other->ib->failure, "%s", other->ib->failure);
    if (connection && !connection->is_ready)
        vb_timer_set(&connection->retry_timer, 0);
    return either(condition());
}

static bool callee_believes(void)
{
    return rank != CALLER && other->ib;
}

static bool caller_believes(void)
{
    return rank == CALLER && other->ib->first.is_connected;
}

// Through librdmacm, the second round of answers is one of rejections.
static bool has_changed_all(void)
{
    return meddling.rounds >= (rank != CALLER && !datagram_qp ? 2 : 1);
}

static bool is_ready(void)
{
    return rank != CALLER && other->ib && other->ib->is_ready;
}

static void let_meddle(int who)
{
    for (int turn = 0; turn < 2; turn++) { // One starts before the other stops.
        if ((rank == who) == (turn == 0))
            meddling = (typeof(meddling)){.is_on = rank == who};
        either(false);
    }
}

static void check_disbelief(int meddler, bool (*believes)(void))
{
    let_meddle(meddler);
    while (!step(has_changed_all))
        continue;
    for (int more = 0; more < 10; more++)
        CHECK(!step(believes));
}

static struct ibv_qp *open_sender(struct ibv_cq *cq)
{
    const struct vb_ib_rail *rail = vb_ib_first_rail;
    struct ibv_qp_init_attr init = {.qp_type = IBV_QPT_UD,
                                    .send_cq = cq,
                                    .recv_cq = cq,
                                    .cap = {.max_send_wr = 1, .max_send_sge = 1},
                                    .sq_sig_all = true};
    struct ibv_qp *qp = ibv_create_qp(rail->domain, &init);
    CHECK(qp);
    int masks[] = {IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN};
    struct ibv_qp_attr attributes = {.pkey_index = rail->port.pkey_index,
                                     .port_num = rail->port.number};
    for (size_t at = 0; at < VB_LENGTH(masks); at++) {
        attributes.qp_state = IBV_QPS_INIT + at;
        CHECK_EQ(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | masks[at]), 0);
    }
    return qp;
}

// Of every size up to that of any handshake, and then up to the MTU.
static void send_junk(const struct vb_ib_peer_address *to)
{
    struct vb_ib_rail *rail = vb_ib_first_rail;
    uint32_t mtu = 128 << rail->port.mtu;
    struct ibv_cq *cq = ibv_create_cq(rail->port.context, 2, NULL, NULL, 0);
    struct ibv_mr *junk = vb_ib_pin_new(rail, mtu, 0);
    struct ibv_ah_attr route = vb_ib_port_route(&rail->port, &to->rails[0].address);
    struct ibv_ah *handle = ibv_create_ah(rail->domain, &route);
    CHECK(cq && junk && handle);
    struct ibv_qp *qp = open_sender(cq);
    for (uint32_t size = 4; size <= mtu; size += size < 256 ? 4 : size) {
        pattern_fill(junk->addr, size, size);
        struct ibv_sge data = {(uintptr_t)junk->addr, size, junk->lkey};
        struct ibv_send_wr *refused,
            request = {.opcode = IBV_WR_SEND,
                       .sg_list = &data,
                       .num_sge = 1,
                       .wr.ud = {handle, to->rails[0].qp_number, to->rails[0].queue_key}};
        CHECK_EQ(post_send(qp, &request, &refused), 0);
        struct ibv_wc completion;
        while (ibv_poll_cq(cq, 1, &completion) == 0)
            usleep(100);
        CHECK_EQ(completion.status, IBV_WC_SUCCESS);
    }
    CHECK(!ibv_destroy_qp(qp) && !ibv_destroy_cq(cq) && !ibv_destroy_ah(handle));
    vb_ib_pin_free(junk);
}

static void disturb_datagrams(void)
{
    struct vb_ib_peer_address both[2];
    for (int owner = 0; owner < 2; owner++)
        memcpy(&both[owner], addresses[owner].ib, sizeof *both);
    CHECK_NE(both[0].rails[0].queue_key, both[1].rails[0].queue_key);
    send_junk(&both[1 - rank]);
    for (int more = 0; more < 10; more++)
        CHECK(!step(caller_believes));
    struct ibv_qp_attr stopped = {.qp_state = IBV_QPS_ERR}; // All its receives fail.
    CHECK_EQ(ibv_modify_qp(datagram_qp, &stopped, IBV_QP_STATE), 0);
}

static void receive(VB_UNUSED struct vb_peer *from, VB_UNUSED uint8_t kind,
                    VB_UNUSED const void *bytes, VB_UNUSED size_t size)
{
    FAIL("nobody sends a packet");
}

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 2);
    setenv("STRICT_DELAYS", "never", 1); // So that each changed message arrives.
    vb_transports.handler = receive;
    CHECKF(vb_boot_start() && vb_transport_open(&vb_ib_transport) && vb_boot_await_job(), "%s",
           vb_failure());
    struct ibv_context_ops *operations = &vb_ib_first_rail->port.context->ops;
    post_send = operations->post_send;
    operations->post_send = tapped_post_send;
    rank = vb_boot.rank;
    for (int owner = 0; owner < 2; owner++)
        addresses[owner] = *vb_directory_address(owner);
    other = vb_peer_get(1 - rank);

    test_case("changed calls");
    check_disbelief(CALLER, callee_believes);
    test_case("changed answers");
    check_disbelief(1 - CALLER, caller_believes);
    test_case("stray datagrams, and failed receives");
    if (strcmp(argv[1], "datagrams") == 0)
        disturb_datagrams();
    test_case("messages as they are");
    let_meddle(NOBODY);
    while (!step(is_ready))
        continue;
    vb_ib_transport.close();
    return 0;
}
