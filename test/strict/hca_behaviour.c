// The strict device takes each liberty that an HCA may, so a program that assumes otherwise gets
// wrong data. What is left to chance is tried until it is seen.
//
// build: plain fixture.c -libverbs
// run: on=ib device=mlx5 sanitize=no
#include "fixture.h"
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

static volatile uint64_t *word_at(void *bytes)
{
    return bytes;
}

static bool is_readable(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 1;
}

static void await_notice(void)
{
    CHECK_EQ(ibv_get_cq_event(channel, &(struct ibv_cq *){0}, &(void *){0}), 0);
}

static void results_are_hidden_until_polled(void)
{
    fixture_connect();
    *word_at(near.bytes) = 1;
    post_receive(8);
    complete(IBV_WR_SEND, 8);
    CHECK_NE(*word_at(far.bytes + AREA / 2), 1);
    await(&far);
    CHECK_EQ(*word_at(far.bytes + AREA / 2), 1);

    const enum ibv_wr_opcode opcodes[] = {IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD};
    for (size_t index = 0; index < LENGTH(opcodes); index++) {
        *word_at(near.bytes) = *word_at(far.bytes) = 2;
        ibv_req_notify_cq(near.cq, 0);
        prepare(opcodes[index], 8);
        post();
        await_notice();
        CHECK_NE(*word_at(near.bytes), 2);
        await(&near);
        CHECK_EQ(*word_at(near.bytes), 2);
    }
}

static void writes_land_only_when_they_must(void)
{
    fixture_open();
    do {
        ++*word_at(near.bytes);
        complete(IBV_WR_RDMA_WRITE, 8);
        complete(IBV_WR_RDMA_READ, 0);
    } while (*word_at(far.bytes) == *word_at(near.bytes));
    post_receive(8);
    complete(IBV_WR_SEND, 8);
    CHECK_EQ(*word_at(far.bytes), *word_at(near.bytes));

    *word_at(near.bytes) = 0;
    complete(IBV_WR_RDMA_WRITE, 8);
    while (*word_at(far.bytes) != 0)
        usleep(1000);
}

static void *watch_last_byte(void *seen)
{
    while (!*(volatile bool *)seen) {
        uint64_t last = *word_at(far.bytes + AREA - 8);
        if (*word_at(far.bytes) < last)
            *(volatile bool *)seen = true;
    }
    return NULL;
}

static void the_last_byte_lands_first(void)
{
    static volatile bool seen;
    pthread_t watcher;
    fixture_open();
    pthread_create(&watcher, NULL, watch_last_byte, (void *)&seen);
    while (!seen) {
        *word_at(near.bytes + AREA - 8) = ++*word_at(near.bytes);
        complete(IBV_WR_RDMA_WRITE, AREA);
    }
}

// Whether a read returns what the request after it stored.
static bool overtakes_read(enum ibv_wr_opcode opcode, unsigned flags)
{
    prepare(IBV_WR_RDMA_READ, 8);
    *word_at(far.bytes) = 0;
    post();
    prepare(opcode, 8)->send_flags |= flags;
    near.sge[0].addr += 8;
    *word_at(near.bytes + 8) = 1;
    post();
    await(&near);
    await(&near);
    bool has_overtaken = *word_at(near.bytes) == 1;
    complete(IBV_WR_RDMA_READ, 8);
    return has_overtaken;
}

static void only_a_fence_keeps_a_read_first(void)
{
    while (!overtakes_read(IBV_WR_RDMA_WRITE, 0) || !overtakes_read(IBV_WR_ATOMIC_FETCH_AND_ADD, 0))
        continue;
    for (int round = 0; round < 100; round++)
        CHECK(!overtakes_read(IBV_WR_RDMA_WRITE, IBV_SEND_FENCE));
}

static void reads_and_atomics_overtake_an_atomic(void)
{
    const enum ibv_wr_opcode opcodes[] = {IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD};
    for (size_t index = 0; index < LENGTH(opcodes);) {
        prepare(IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
        *word_at(far.bytes) = 0;
        post();
        complete(opcodes[index], 8);
        await(&near);
        index += *word_at(near.bytes) == 0;
    }
}

static void a_send_overtakes_a_read(void)
{
    do {
        prepare(IBV_WR_RDMA_READ, 8);
        *word_at(far.bytes) = 0;
        post();
        post_receive(8);
        prepare(IBV_WR_SEND, 0);
        post();
        await(&far);
        *word_at(far.bytes) = 1;
        await(&near);
        await(&near);
    } while (*word_at(near.bytes) != 1);
}

static void queue_pairs_overtake_each_other(void)
{
    fixture_open();
    far.init.send_cq = near.cq;
    struct ibv_send_wr *wr = prepare(IBV_WR_RDMA_WRITE, 8), *bad;
    uint32_t first;
    do {
        post();
        CHECK_EQ(ibv_post_send(far.qp, wr, &bad), 0);
        first = await(&near).qp_num;
        await(&near);
    } while (first != far.qp->qp_num);
}

static void atomics_lose_the_processors_updates(void)
{
    struct ibv_wc wc;
    prepare(IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    for (uint64_t total = 0; *word_at(far.bytes) == total; total++) {
        ibv_req_notify_cq(near.cq, 0);
        post();
        for (; !is_readable(channel->fd); total++)
            __atomic_fetch_add(word_at(far.bytes), 1, __ATOMIC_SEQ_CST);
        await_notice();
        CHECK_EQ(ibv_poll_cq(near.cq, 1, &wc), 1);
    }
}

static void failed_completions_are_scrambled(void)
{
    prepare(IBV_WR_RDMA_WRITE, 8)->wr_id = 5;
    post();
    struct ibv_wc wc = await(&near);
    CHECK(wc.status == IBV_WC_RETRY_EXC_ERR && wc.wr_id == 5 && wc.qp_num == near.qp->qp_num);
    CHECK_NE(wc.opcode, IBV_WC_RDMA_WRITE);
}

static void a_send_before_the_peers_rtr_fails(void)
{
    fixture_create();
    near.attr.retry_cnt = 7;
    fixture_move(&near, IBV_QPS_RTS);
    prepare(IBV_WR_RDMA_WRITE, 8);
    post();
    CHECK_EQ(await(&near).status, IBV_WC_RETRY_EXC_ERR);
    CHECK_EQ(ibv_query_qp(near.qp, &near.attr, IBV_QP_RETRY_CNT, &near.init), 0);
    CHECK_EQ(near.attr.retry_cnt, 6);
}

static void a_send_without_credit_fails(void)
{
    prepare(IBV_WR_SEND, 8);
    post();
    CHECK_EQ(await(&near).status, IBV_WC_RNR_RETRY_EXC_ERR);
}

static void a_send_longer_than_its_receive_fails(void)
{
    prepare(IBV_WR_SEND, 9);
    post_receive(8);
    post();
    CHECK_EQ(await(&near).status, IBV_WC_REM_INV_REQ_ERR);
    CHECK_EQ(await(&far).status, IBV_WC_LOC_LEN_ERR);
}

static void the_srq_limit_must_be_armed(void)
{
    struct ibv_srq *srq = fixture_share_receives();
    post_receive(8);
    post_receive(8);
    complete(IBV_WR_SEND, 8);
    CHECK(!is_readable(context->async_fd));
    CHECK_EQ(ibv_modify_srq(srq, &(struct ibv_srq_attr){.srq_limit = 1}, IBV_SRQ_LIMIT), 0);
    complete(IBV_WR_SEND, 8);
    CHECK_EQ(await_event().event_type, IBV_EVENT_SRQ_LIMIT_REACHED);
}

static void last_wqe_may_never_come(void)
{
    fixture_share_receives();
    fixture_connect();
    ibv_modify_qp(far.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
    CHECK_EQ(is_readable(context->async_fd), port.link_layer == IBV_LINK_LAYER_ETHERNET);
}

static void wake_ups_may_be_empty(void)
{
    fixture_open();
    while (!is_readable(channel->fd))
        ibv_req_notify_cq(near.cq, 0);
    CHECK_EQ(ibv_poll_cq(near.cq, 1, &(struct ibv_wc){0}), 0);
}

static void datagrams_are_lost_doubled_and_reordered(void)
{
    bool lost = false, doubled = false, reordered = false;
    fixture_connect_datagrams();
    for (int count = 0; count < DEPTH; count++)
        post_receive(64);
    while (!lost || !doubled || !reordered) {
        int arrivals[2] = {0};
        for (near.wr.imm_data = 0; near.wr.imm_data < 2; near.wr.imm_data++)
            complete(IBV_WR_SEND_WITH_IMM, 8);
        usleep(2000);
        for (struct ibv_wc wc; ibv_poll_cq(far.cq, 1, &wc) == 1; post_receive(64)) {
            reordered |= wc.imm_data == 0 && arrivals[1] && !arrivals[0];
            doubled |= arrivals[wc.imm_data]++ > 0;
        }
        lost |= arrivals[0] == 0;
    }
}

static void a_datagram_without_a_receive_vanishes(void)
{
    fixture_connect_datagrams();
    complete(IBV_WR_SEND, 8);
    CHECK_EQ(ibv_poll_cq(far.cq, 1, &(struct ibv_wc){0}), 0);
    CHECK_EQ(ibv_poll_cq(far.cq, 1, &(struct ibv_wc){0}), 0);
    post_receive(64);
    complete(IBV_WR_SEND, 16);
    CHECK_EQ(await(&far).byte_len, 40 + 16);
}

static void intact_datagrams_come_in_order_at_byte_40(void)
{
    fixture_connect_datagrams();
    for (uint64_t sent = 0; sent < 2000; sent++) {
        bool is_signalled = sent % DEPTH == DEPTH - 1;
        post_receive(64);
        prepare(IBV_WR_SEND, 8)->send_flags =
            IBV_SEND_INLINE | (is_signalled ? IBV_SEND_SIGNALED : 0);
        memcpy(near.bytes, &sent, 8);
        post();
        memset(near.bytes, 0, 8);
        CHECK_EQ(await(&far).byte_len, 40 + 8);
        CHECK_BYTES(far.bytes + AREA / 2 + 40, &sent, 8);
        CHECK(!is_signalled || await(&near).status == IBV_WC_SUCCESS);
    }
}

static int create_all_queue_pairs(void)
{
    int count = 0;
    fixture_open();
    for (struct ibv_qp *qp; (qp = ibv_create_qp(pd, &near.init)); count++)
        near.qp = qp;
    CHECK_EQ(errno, ENOMEM);
    return count;
}

static void processes_share_max_qp(void)
{
    int ready[2];
    CHECK_EQ(pipe(ready), 0);
    pid_t other = fork();
    if (other == 0) {
        fixture_create();
        CHECK_EQ(write(ready[1], "", 1), 1);
        pause();
    }
    CHECK_EQ(read(ready[0], &(char){0}, 1), 1);
    CHECK_EQ(create_all_queue_pairs(), 5 - 2);
    CHECK_EQ(ibv_destroy_qp(near.qp), 0);
    CHECK_EQ(create_all_queue_pairs(), 1);
    kill(other, SIGKILL);
    CHECK_EQ(waitpid(other, NULL, 0), other);
    CHECK_EQ(create_all_queue_pairs(), 2);
}

static void overlaps_and_rings_are_pinned(void)
{
    fixture_open();
    size_t fixture = 2 * AREA + 2 * 4096, left = (256 << 10) - fixture;
    for (; left > 0; left -= 2 * 4096)
        CHECK(ibv_reg_mr(pd, near.bytes + 4095, 2, 0));
    CHECK(!ibv_reg_mr(pd, near.bytes, 1, 0) && errno == ENOMEM);
    CHECK(!ibv_create_qp(pd, &near.init) && errno == ENOMEM);
    CHECK_EQ(ibv_dereg_mr(far.mr), 0);
    CHECK(ibv_create_qp(pd, &near.init));
}

static void the_meagre_device_refuses_more(void)
{
    fixture_open();
    CHECK(!ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {1, 1, 0}}));
    near.init.cap.max_send_sge = 4;
    far.init.cap.max_inline_data = 49;
    CHECK(!ibv_create_qp(pd, &near.init) && !ibv_create_qp(pd, &far.init));
    int regions = 2;
    while (ibv_reg_mr(pd, near.bytes, 1, 0))
        regions++;
    CHECK_EQ(regions, 256);
}

static void failures_come_at_the_pass_named(void)
{
    fixture_connect();
    CHECK(!ibv_reg_mr(pd, near.bytes, 8, 0) && ibv_reg_mr(pd, near.bytes, 8, 0));
    CHECK(!ibv_create_qp(pd, &near.init) && !ibv_create_qp(pd, &near.init));
    struct ibv_send_wr second = *prepare(IBV_WR_RDMA_WRITE, 8), *bad;
    near.wr.next = &second;
    CHECK(ibv_post_send(near.qp, &near.wr, &bad) == ENOMEM && bad == &second);
    CHECK_EQ(await(&near).status, IBV_WC_SUCCESS);
}

static void a_port_error_takes_the_port_down(void)
{
    prepare(IBV_WR_RDMA_WRITE, 8);
    post();
    CHECK_EQ(await_event().event_type, IBV_EVENT_PORT_ERR);
    CHECK_EQ(await(&near).status, IBV_WC_RETRY_EXC_ERR);
    CHECK(ibv_query_port(context, 1, &port) == 0 && port.state == IBV_PORT_DOWN);
}

static void an_atomic_may_lose_its_result(void)
{
    fixture_connect();
    *word_at(near.bytes) = 7;
    complete(IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    CHECK_EQ(*word_at(near.bytes), 7);
    complete(IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    CHECK_EQ(*word_at(near.bytes), 1);
}

static void a_stalled_queue_completes_only_when_flushed(void)
{
    prepare(IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    post();
    usleep(20000);
    CHECK_EQ(ibv_poll_cq(near.cq, 1, &(struct ibv_wc){0}), 0);
    CHECK_EQ(ibv_modify_qp(near.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE),
             0);
    CHECK_EQ(await(&near).status, IBV_WC_WR_FLUSH_ERR);
}

// The peer is stopped, so the writes fill the socket to it, and one stays half written.
static void a_peer_may_die_within_a_packet(void)
{
    int addresses[2];
    CHECK_EQ(pipe(addresses), 0);
    pid_t peer = fork();
    fixture_open();
    if (peer == 0) {
        CHECK_EQ(write(addresses[1], &far.attr.ah_attr, sizeof far.attr.ah_attr),
                 sizeof far.attr.ah_attr);
        raise(SIGSTOP);
    }
    struct ibv_ah_attr address;
    CHECK_EQ(read(addresses[0], &address, sizeof address), sizeof address);
    CHECK_EQ(waitpid(peer, NULL, WUNTRACED), peer);
    near.attr.ah_attr.grh.dgid = address.grh.dgid;
    near.attr.timeout = 8;
    prepare(IBV_WR_RDMA_WRITE, AREA);
    for (int count = 0; count < DEPTH; count++)
        post();
    kill(peer, SIGKILL);
    CHECK_EQ(await(&near).status, IBV_WC_RETRY_EXC_ERR);
}

#define PROMPT "STRICT_DELAYS=never"

static const struct scenario scenarios[] = {
    SHOWS(results_are_hidden_until_polled, PROMPT),
    SHOWS(writes_land_only_when_they_must, ""),
    SHOWS(the_last_byte_lands_first, PROMPT),
    SHOWS(only_a_fence_keeps_a_read_first, ""),
    SHOWS(reads_and_atomics_overtake_an_atomic, ""),
    SHOWS(a_send_overtakes_a_read, ""),
    SHOWS(queue_pairs_overtake_each_other, ""),
    SHOWS(atomics_lose_the_processors_updates, "STRICT_DELAYS=always"),
    SHOWS(failed_completions_are_scrambled, "STRICT_FAIL=send_completion"),
    SHOWS(a_send_before_the_peers_rtr_fails, ""),
    SHOWS(a_send_without_credit_fails, "STRICT_RNR=fail"),
    SHOWS(a_send_longer_than_its_receive_fails, ""),
    SHOWS(the_srq_limit_must_be_armed, ""),
    SHOWS(last_wqe_may_never_come, ""),
    SHOWS(last_wqe_may_never_come, "STRICT_PROFILE=lid"),
    SHOWS(wake_ups_may_be_empty, ""),
    SHOWS(datagrams_are_lost_doubled_and_reordered, "STRICT_DATAGRAM_FAULTS=often"),
    SHOWS(a_datagram_without_a_receive_vanishes, PROMPT),
    SHOWS(intact_datagrams_come_in_order_at_byte_40, "STRICT_DATAGRAM_FAULTS=never"),
    SHOWS(processes_share_max_qp, "STRICT_MAX_QP=5"),
    SHOWS(overlaps_and_rings_are_pinned, "STRICT_MEMLOCK=262144"),
    SHOWS(the_meagre_device_refuses_more, "STRICT_PROFILE=meagre"),
    SHOWS(failures_come_at_the_pass_named,
          "STRICT_FAIL=ibv_reg_mr:3,ibv_create_qp:3+@0,ibv_post_send:2,rtr@1"),
    SHOWS(a_port_error_takes_the_port_down, "STRICT_FAIL=event_PORT_ERR"),
    SHOWS(an_atomic_may_lose_its_result, "STRICT_FAIL=atomic_result"),
    SHOWS(a_stalled_queue_completes_only_when_flushed, "STRICT_FAIL=stall"),
    SHOWS(a_stalled_queue_completes_only_when_flushed, "STRICT_FAIL=atomic_stall"),
    SHOWS(a_peer_may_die_within_a_packet, PROMPT),
};

int main(void)
{
    play_scenarios(scenarios, LENGTH(scenarios));
    return 0;
}
