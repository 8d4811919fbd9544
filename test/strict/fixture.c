#include "fixture.h"
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

struct ibv_context *context;
struct ibv_pd *pd, *queue_pd;
struct ibv_comp_channel *channel;
struct ibv_port_attr port;
struct end near, far;
static struct ibv_td *td;

void *map_pages(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

static struct ibv_ah_attr own_address(void)
{
    struct ibv_ah_attr address = {.dlid = port.lid, .port_num = 1, .grh.hop_limit = 64};
    struct ibv_gid_entry entry;
    for (int index = 0; port.link_layer == IBV_LINK_LAYER_ETHERNET && !address.is_global; index++) {
        CHECK_LT(index, port.gid_tbl_len);
        address.is_global = ibv_query_gid_ex(context, 1, index, &entry, 0) == 0 &&
                            entry.gid_type == IBV_GID_TYPE_ROCE_V2 && entry.gid.raw[0] == 0;
        address.grh.sgid_index = index;
        address.grh.dgid = entry.gid;
    }
    return address;
}

static void open_end(struct end *end)
{
    end->bytes = map_pages(AREA);
    CHECK(end->mr = ibv_reg_mr(pd, end->bytes, AREA, ALL_RIGHTS));
    CHECK(end->cq = ibv_create_cq(context, 4 * DEPTH, end, channel, 0));
    end->init = (struct ibv_qp_init_attr){.send_cq = end->cq,
                                          .recv_cq = end->cq,
                                          .cap = {DEPTH, DEPTH, 3, 3, 32},
                                          .qp_type = IBV_QPT_RC};
    end->attr = (struct ibv_qp_attr){.path_mtu = port.active_mtu,
                                     .qkey = QKEY,
                                     .qp_access_flags = ALL_RIGHTS,
                                     .ah_attr = own_address(),
                                     .pkey_index = ibv_get_pkey_index(context, 1, 0xffff),
                                     .max_rd_atomic = 2,
                                     .max_dest_rd_atomic = 2,
                                     .min_rnr_timer = 12,
                                     .port_num = 1,
                                     .timeout = 14,
                                     .retry_cnt = 6,
                                     .rnr_retry = 7};
}

void fixture_open(void)
{
    if (context)
        return;
    struct ibv_device **devices = ibv_get_device_list(NULL);
    CHECK(devices && devices[0]);
    CHECK(context = ibv_open_device(devices[0]));
    ibv_free_device_list(devices);
    CHECK_EQ(ibv_query_port(context, 1, &port), 0);
    CHECK(queue_pd = pd = ibv_alloc_pd(context));
    CHECK(channel = ibv_create_comp_channel(context));
    open_end(&near);
    open_end(&far);
}

struct ibv_qp *fixture_try_create(struct end *end)
{
    struct ibv_qp_init_attr_ex init = {
        .comp_mask = IBV_QP_INIT_ATTR_PD | (end->operations ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
        .pd = queue_pd,
        .send_ops_flags = end->operations};
    memcpy(&init, &end->init, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
    struct ibv_qp *qp = ibv_create_qp_ex(context, &init);
    end->init.cap = init.cap;
    return qp;
}

void fixture_create(void)
{
    fixture_open();
    if (near.qp)
        return;
    CHECK(near.qp = fixture_try_create(&near));
    CHECK(far.qp = fixture_try_create(&far));
    near.attr.dest_qp_num = far.qp->qp_num;
    far.attr.dest_qp_num = near.qp->qp_num;
}

void fixture_move(struct end *end, enum ibv_qp_state state)
{
    static const int reliable[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                        IBV_QP_MAX_QP_RD_ATOMIC};
    static const int datagram[] = {[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
                                   [IBV_QPS_RTS] = IBV_QP_SQ_PSN};
    const int *masks = end->init.qp_type == IBV_QPT_RC ? reliable : datagram;
    while (end->attr.qp_state < state) {
        end->attr.qp_state++;
        CHECK_EQ(ibv_modify_qp(end->qp, &end->attr, IBV_QP_STATE | masks[end->attr.qp_state]), 0);
    }
}

void fixture_connect(void)
{
    fixture_create();
    fixture_move(&far, IBV_QPS_RTS);
    fixture_move(&near, IBV_QPS_RTS);
}

void fixture_connect_datagrams(void)
{
    fixture_open();
    near.init.qp_type = far.init.qp_type = IBV_QPT_UD;
    fixture_connect();
    CHECK(near.wr.wr.ud.ah = ibv_create_ah(pd, &near.attr.ah_attr));
    near.wr.wr.ud.remote_qpn = far.qp->qp_num;
    near.wr.wr.ud.remote_qkey = QKEY;
}

struct ibv_srq *fixture_share_receives(void)
{
    fixture_open();
    struct ibv_srq_init_attr init = {.attr = {DEPTH, 1, DEPTH}};
    CHECK(far.init.srq = ibv_create_srq(queue_pd, &init));
    far.init.cap.max_recv_wr = far.init.cap.max_recv_sge = 0;
    return far.init.srq;
}

bool fixture_use_thread_domain(void)
{
    fixture_open();
    if (!(td = ibv_alloc_td(context, &(struct ibv_td_init_attr){0}))) {
        CHECK_EQ(errno, EOPNOTSUPP);
        return false;
    }
    struct ibv_parent_domain_init_attr init = {.pd = pd, .td = td};
    CHECK(queue_pd = ibv_alloc_parent_domain(context, &init));
    return true;
}

static void close_end(struct end *end)
{
    CHECK(!end->qp || ibv_destroy_qp(end->qp) == 0);
    CHECK(!end->init.srq || ibv_destroy_srq(end->init.srq) == 0);
    CHECK_EQ(ibv_destroy_cq(end->cq), 0);
    CHECK_EQ(ibv_dereg_mr(end->mr), 0);
}

void fixture_close(void)
{
    close_end(&near);
    close_end(&far);
    CHECK_EQ(ibv_destroy_comp_channel(channel), 0);
    CHECK(!td || (ibv_dealloc_pd(queue_pd) == 0 && ibv_dealloc_td(td) == 0));
    CHECK_EQ(ibv_dealloc_pd(pd), 0);
    CHECK_EQ(ibv_close_device(context), 0);
}

struct ibv_send_wr *prepare(enum ibv_wr_opcode opcode, uint32_t length)
{
    if (!near.attr.qp_state)
        fixture_connect();
    struct ibv_send_wr *wr = &near.wr;
    near.sge[0] = (struct ibv_sge){(uintptr_t)near.bytes, length, near.mr->lkey};
    wr->sg_list = near.sge;
    wr->num_sge = length > 0;
    wr->opcode = opcode;
    wr->send_flags = IBV_SEND_SIGNALED;
    if (opcode >= IBV_WR_ATOMIC_CMP_AND_SWP) {
        wr->wr.atomic.remote_addr = (uintptr_t)far.bytes;
        wr->wr.atomic.compare_add = 1;
        wr->wr.atomic.rkey = far.mr->rkey;
    } else if (near.init.qp_type == IBV_QPT_RC) {
        wr->wr.rdma.remote_addr = (uintptr_t)far.bytes;
        wr->wr.rdma.rkey = far.mr->rkey;
    }
    return wr;
}

void post(void)
{
    struct ibv_send_wr *bad;
    CHECK_EQ(ibv_post_send(near.qp, &near.wr, &bad), 0);
}

// Into the second half of the far end's bytes.
void post_receive(uint32_t length)
{
    struct ibv_sge sge = {(uintptr_t)far.bytes + AREA / 2, length, far.mr->lkey};
    struct ibv_recv_wr wr = {.sg_list = &sge, .num_sge = 1}, *bad;
    CHECK_EQ(far.init.srq ? ibv_post_srq_recv(far.init.srq, &wr, &bad)
                          : ibv_post_recv(far.qp, &wr, &bad),
             0);
}

struct ibv_wc await(struct end *end)
{
    struct ibv_wc wc;
    int count;
    while ((count = ibv_poll_cq(end->cq, 1, &wc)) == 0)
        usleep(10);
    CHECK_EQ(count, 1);
    return wc;
}

void complete(enum ibv_wr_opcode opcode, uint32_t length)
{
    prepare(opcode, length);
    post();
    CHECK_EQ(await(&near).status, IBV_WC_SUCCESS);
}

struct ibv_async_event await_event(void)
{
    struct ibv_async_event event;
    CHECK_EQ(ibv_get_async_event(context, &event), 0);
    return event;
}

static void play_in_child(const struct scenario *scenario, int output)
{
    dup2(output, STDERR_FILENO);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    static char settings[256];
    snprintf(settings, sizeof settings, "%s", scenario->settings ? scenario->settings : "");
    for (char *setting = strtok(settings, " "); setting; setting = strtok(NULL, " "))
        putenv(setting);
    alarm(50);
    scenario->play();
    _exit(0);
}

static void play_scenario(const struct scenario *scenario)
{
    test_case("%s", scenario->name);
    FILE *log = tmpfile();
    pid_t child = fork();
    if (child == 0)
        play_in_child(scenario, fileno(log));
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    char output[4096] = "", expected[64];
    CHECK_GE(pread(fileno(log), output, sizeof output - 1, 0), 0);
    fclose(log);
    if (!scenario->rule) {
        CHECKF(status == 0, "status %#x: %s", status, output);
        return;
    }
    snprintf(expected, sizeof expected, "broken rule %s:", scenario->rule);
    CHECK_CONTAINS(output, expected);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

void play_scenarios(const struct scenario *scenarios, size_t count)
{
    for (size_t index = 0; index < count; index++)
        play_scenario(&scenarios[index]);
}
