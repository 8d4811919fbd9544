// A correct program gets the same answers from the strict device as from a real one.
//
// build: plain fixture.c -libverbs
// run: on=ib device=real
// run: on=ib device=strict,subnets
#include "fixture.h"
#include "support/random.h"
#include <sys/mman.h>

static void sends_gather_and_carry_immediates(void)
{
    struct ibv_send_wr *wr = prepare(IBV_WR_SEND_WITH_IMM, 100);
    pattern_fill(near.bytes, 300, 1);
    near.sge[1] = (struct ibv_sge){near.sge[0].addr + 100, 200, near.mr->lkey};
    wr->num_sge = 2;
    wr->imm_data = 7;
    post();
    post_receive(1000);
    struct ibv_wc wc = await(&far);
    CHECK(wc.status == IBV_WC_SUCCESS && wc.opcode == IBV_WC_RECV && wc.imm_data == 7);
    CHECK(wc.byte_len == 300 && wc.qp_num == far.qp->qp_num && (wc.wc_flags & IBV_WC_WITH_IMM));
    CHECK_PATTERN(far.bytes + AREA / 2, 300, 1);
    CHECK_EQ(await(&near).opcode, IBV_WC_SEND);
}

static void reads_return_what_was_written(void)
{
    struct rng rng = rng_stream(0);
    fixture_connect();
    for (int round = 0; round < 50; round++) {
        uint32_t size = rng_size(&rng, AREA);
        pattern_fill(near.bytes, size, round);
        complete(IBV_WR_RDMA_WRITE, size);
        memset(near.bytes, 0, size);
        complete(IBV_WR_RDMA_READ, size);
        CHECK_PATTERN(near.bytes, size, round);
        CHECK_PATTERN(far.bytes, size, round);
    }
    fixture_close();
}

static void atomics_return_the_old_value(void)
{
    struct ibv_device_attr device;
    fixture_open();
    CHECK_EQ(ibv_query_device(context, &device), 0);
    CHECK_EQ(device.atomic_cap == IBV_ATOMIC_NONE, test_device_is_basic());
    if (device.atomic_cap == IBV_ATOMIC_NONE)
        return;
    complete(IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    near.wr.wr.atomic.swap = 9;
    complete(IBV_WR_ATOMIC_CMP_AND_SWP, 8);
    CHECK_EQ(*(uint64_t *)near.bytes, 1);
    complete(IBV_WR_ATOMIC_CMP_AND_SWP, 8);
    CHECK_EQ(*(uint64_t *)near.bytes, 9);
    CHECK_EQ(*(uint64_t *)far.bytes, 9);
}

static void a_wrong_rkey_breaks_the_connection(void)
{
    prepare(IBV_WR_RDMA_WRITE, 8)->wr.rdma.rkey ^= 0x40;
    post();
    CHECK_EQ(await(&near).status, IBV_WC_REM_ACCESS_ERR);
    prepare(IBV_WR_RDMA_WRITE, 8)->send_flags = 0;
    post();
    CHECK_EQ(await(&near).status, IBV_WC_WR_FLUSH_ERR);
}

static void a_destroyed_peer_exhausts_the_retries(void)
{
    prepare(IBV_WR_SEND, 8);
    CHECK_EQ(ibv_destroy_qp(far.qp), 0);
    post();
    CHECK_EQ(await(&near).status, IBV_WC_RETRY_EXC_ERR);
}

static void an_armed_queue_signals_its_channel(void)
{
    fixture_connect();
    CHECK_EQ(ibv_req_notify_cq(far.cq, 0), 0);
    post_receive(8);
    complete(IBV_WR_RDMA_WRITE_WITH_IMM, 64);
    struct ibv_cq *cq;
    void *owner;
    CHECK_EQ(ibv_get_cq_event(channel, &cq, &owner), 0);
    CHECK(cq == far.cq && owner == &far);
    ibv_ack_cq_events(cq, 1);
    struct ibv_wc wc = await(&far);
    CHECK(wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM && wc.byte_len == 64);
    fixture_close();
}

static void datagrams_follow_40_bytes(void)
{
    fixture_connect_datagrams();
    post_receive(140);
    pattern_fill(near.bytes, 100, 2);
    struct ibv_wc wc;
    while (ibv_poll_cq(far.cq, 1, &wc) == 0)
        complete(IBV_WR_SEND, 100);
    CHECK(wc.status == IBV_WC_SUCCESS && wc.byte_len == 140 && wc.src_qp == near.qp->qp_num);
    CHECK_PATTERN(far.bytes + AREA / 2 + 40, 100, 2);
}

static void datagrams_scatter(void)
{
    fixture_connect_datagrams();
    struct ibv_sge parts[] = {{(uintptr_t)far.bytes, 50, far.mr->lkey},
                              {(uintptr_t)far.bytes + 1000, 900, far.mr->lkey}};
    struct ibv_recv_wr wr = {.sg_list = parts, .num_sge = 2}, *bad;
    CHECK_EQ(ibv_post_recv(far.qp, &wr, &bad), 0);
    pattern_fill(near.bytes, 100, 3);
    struct ibv_wc wc;
    while (ibv_poll_cq(far.cq, 1, &wc) == 0)
        complete(IBV_WR_SEND, 100);
    CHECK_BYTES(far.bytes + 40, near.bytes, 10);
    CHECK_BYTES(far.bytes + 1000, near.bytes + 10, 90);
}

// The regions stay in the plain protection domain.
static void extensions_work_or_are_unsupported(void)
{
    fixture_use_thread_domain();
    near.operations = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ;
    struct ibv_qp *qp = fixture_try_create(&near);
    CHECK(qp ? ibv_destroy_qp(qp) == 0 : errno == EOPNOTSUPP);
    if (!qp)
        near.operations = 0;
    reads_return_what_was_written();
}

static void read_only_pages_take_no_write_right(void)
{
    fixture_open();
    void *page = map_pages(4096);
    CHECK_EQ(mprotect(page, 4096, PROT_READ), 0);
    CHECK(!ibv_reg_mr(pd, page, 4096, IBV_ACCESS_LOCAL_WRITE) && errno == EFAULT);
    CHECK(ibv_reg_mr(pd, page, 4096, IBV_ACCESS_REMOTE_READ));
}

int main(void)
{
    static const struct scenario scenarios[] = {SHOWS(sends_gather_and_carry_immediates, ""),
                                                SHOWS(reads_return_what_was_written, ""),
                                                SHOWS(atomics_return_the_old_value, ""),
                                                SHOWS(a_wrong_rkey_breaks_the_connection, ""),
                                                SHOWS(a_destroyed_peer_exhausts_the_retries, ""),
                                                SHOWS(an_armed_queue_signals_its_channel, ""),
                                                SHOWS(datagrams_follow_40_bytes, ""),
                                                SHOWS(datagrams_scatter, ""),
                                                SHOWS(extensions_work_or_are_unsupported, ""),
                                                SHOWS(read_only_pages_take_no_write_right, "")};
    play_scenarios(scenarios, LENGTH(scenarios));
    return 0;
}
