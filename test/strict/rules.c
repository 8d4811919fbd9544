// Each rule of the strict device stops a program that breaks it on purpose.
//
// build: plain fixture.c -libverbs -lrdmacm
// run: on=ib device=mlx5
#include "fixture.h"
#include <rdma/rdma_cma.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define SETTLE_MICROSECONDS 20000

// Queues

static void overfill_send_queue(void)
{
    prepare(IBV_WR_RDMA_WRITE, 8);
    for (int count = 0; count < DEPTH; count++)
        post();
    usleep(SETTLE_MICROSECONDS); // Acknowledged, but not polled.
    post();
}

static void never_signal(void)
{
    prepare(IBV_WR_RDMA_WRITE, 8)->send_flags = 0;
    for (int count = 0; count < DEPTH; count++)
        post();
}

static void overfill_srq(void)
{
    fixture_share_receives();
    for (int count = 0; count < DEPTH; count++)
        post_receive(8);
    complete(IBV_WR_SEND, 8); // Consumed, but not polled.
    post_receive(8);
}

static void overrun_cq_with_unsignalled(void)
{
    fixture_open();
    near.init.send_cq = ibv_create_cq(context, 2, NULL, NULL, 0);
    prepare(IBV_WR_RDMA_WRITE, 8)->send_flags = 0;
    for (int count = 0; count < 3; count++)
        post();
}

static void overrun_cq_with_srq(void)
{
    fixture_share_receives();
    far.init.recv_cq = ibv_create_cq(context, 2, NULL, NULL, 0);
    for (int count = 0; count < 3; count++)
        post_receive(8);
    fixture_create();
}

static void resize_srq(void)
{
    ibv_modify_srq(fixture_share_receives(), &(struct ibv_srq_attr){.max_wr = 99}, IBV_SRQ_MAX_WR);
}

static void give_receive_entries_beside_srq(void)
{
    fixture_share_receives();
    far.init.cap.max_recv_wr = 1;
    fixture_create();
}

// Work requests

// A scenario that posts one request, with one thing wrong.
#define POSTING(name, opcode, length, change)                                                      \
    static void name(void)                                                                         \
    {                                                                                              \
        prepare(IBV_WR_##opcode, length);                                                          \
        change;                                                                                    \
        post();                                                                                    \
        await(&near);                                                                              \
    }

static void split_in(int parts)
{
    for (int part = 0; part < parts; part++)
        near.sge[part] = near.sge[0];
    near.wr.num_sge = parts;
}

static void gather_from(void *pages, size_t size, int rights)
{
    near.sge[0] =
        (struct ibv_sge){(uintptr_t)pages, size, ibv_reg_mr(pd, pages, size, rights)->lkey};
}

static void replace_pages(void *pages)
{
    CHECK(mmap(pages, AREA, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
               0) == pages);
}

static void replace_and_register_again(void *pages)
{
    replace_pages(pages);
    CHECK(ibv_reg_mr(pd, pages, AREA, 0));
}

POSTING(post_empty_sge, RDMA_WRITE, 0, near.wr.num_sge = 1)
POSTING(post_four_sges, RDMA_WRITE, 8, split_in(4))
POSTING(read_into_two_sges, RDMA_READ, 8, split_in(2))
POSTING(inline_too_much, RDMA_WRITE, 61, near.wr.send_flags |= IBV_SEND_INLINE)
POSTING(inline_two_sges, RDMA_WRITE, 8, split_in(2); near.wr.send_flags |= IBV_SEND_INLINE)
POSTING(inline_read, RDMA_READ, 8, near.wr.send_flags |= IBV_SEND_INLINE)
POSTING(inline_atomic, ATOMIC_FETCH_AND_ADD, 8, near.wr.send_flags |= IBV_SEND_INLINE)
POSTING(add_16_bytes, ATOMIC_FETCH_AND_ADD, 16, )
POSTING(add_in_two_sges, ATOMIC_FETCH_AND_ADD, 4, split_in(2))
POSTING(add_misaligned, ATOMIC_FETCH_AND_ADD, 8, near.wr.wr.atomic.remote_addr += 4)
POSTING(add, ATOMIC_FETCH_AND_ADD, 8, )
POSTING(bind_window, BIND_MW, 8, )
POSTING(write_1_mib, RDMA_WRITE, 8, gather_from(map_pages(1 << 20), 1 << 20, 0))
POSTING(use_rkey_as_lkey, RDMA_WRITE, 8, near.sge[0].lkey = near.mr->rkey)
POSTING(gather_past_region, RDMA_WRITE, AREA, near.sge[0].addr++)
POSTING(read_without_write_right, RDMA_READ, 8, gather_from(near.bytes, 8, 0))
POSTING(write_from_replaced, RDMA_WRITE, 8, replace_pages(near.bytes))
POSTING(write_from_old_region, RDMA_WRITE, 8, replace_and_register_again(near.bytes))
POSTING(write_from_dropped, RDMA_WRITE, 8, madvise(near.bytes, AREA, MADV_DONTNEED))
POSTING(write_to_replaced, RDMA_WRITE, 8, replace_pages(far.bytes))
POSTING(read_from_unmapped, RDMA_READ, 8, munmap(far.bytes, AREA))

static void send_before_rts(void)
{
    fixture_create();
    fixture_move(&near, IBV_QPS_RTR);
    complete(IBV_WR_RDMA_WRITE, 8);
}

static void change_source(void)
{
    prepare(IBV_WR_RDMA_WRITE, 1000);
    post();
    near.bytes[500]++;
    await(&near);
}

static void send_long_datagram(void)
{
    fixture_connect_datagrams();
    complete(IBV_WR_SEND, 1025);
}

static void post_undeclared_operation(void)
{
    near.operations = IBV_QP_EX_WITH_RDMA_WRITE;
    complete(IBV_WR_RDMA_READ, 8);
}

static void *receive_for_ever(void *unused)
{
    for (struct ibv_recv_wr *bad;;)
        ibv_post_srq_recv(far.init.srq, NULL, &bad);
    return unused;
}

static void share_thread_domain(void)
{
    CHECK(fixture_use_thread_domain());
    fixture_share_receives();
    pthread_create(&(pthread_t){0}, NULL, receive_for_ever, NULL);
    while (true)
        complete(IBV_WR_RDMA_WRITE, 8);
}

// Connections

// A scenario that connects and sends, with one attribute wrong.
#define CONNECTING(name, change)                                                                   \
    static void name(void)                                                                         \
    {                                                                                              \
        fixture_create();                                                                          \
        change;                                                                                    \
        complete(IBV_WR_SEND, 8);                                                                  \
    }

CONNECTING(never_time_out, near.attr.timeout = 0)
CONNECTING(leave_rnr_timer, near.attr.min_rnr_timer = 0)
CONNECTING(differ_in_mtu, near.attr.path_mtu = IBV_MTU_512)
CONNECTING(exceed_active_mtu, near.attr.path_mtu = far.attr.path_mtu = IBV_MTU_4096)
CONNECTING(differ_in_psn, near.attr.sq_psn = 5)
CONNECTING(read_more_than_peer_serves, near.attr.max_rd_atomic = 3)
CONNECTING(read_more_than_device_can, near.attr.max_rd_atomic = 17)
CONNECTING(differ_in_gid_type, near.attr.ah_attr.grh.sgid_index = 3)
CONNECTING(take_gid_0, near.attr.ah_attr.grh.sgid_index = 0)
CONNECTING(take_hole_as_gid, near.attr.ah_attr.grh.sgid_index = 2)
CONNECTING(omit_grh, near.attr.ah_attr.is_global = 0)
CONNECTING(allow_one_hop, near.attr.ah_attr.grh.hop_limit = 1)
CONNECTING(omit_lid, near.attr.ah_attr.dlid = 0)
CONNECTING(take_pkey_0, near.attr.pkey_index = far.attr.pkey_index = 0)
CONNECTING(connect_to_another, far.attr.dest_qp_num = far.qp->qp_num)
CONNECTING(omit_attribute, ibv_modify_qp(near.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_INIT},
                                         IBV_QP_STATE | IBV_QP_PORT))

static void use_privileged_qkey(void)
{
    fixture_open();
    near.attr.qkey |= 1u << 31;
    fixture_connect_datagrams();
}

static void call_with_57_bytes(void)
{
    fixture_open();
    struct sockaddr_in peer = {.sin_family = AF_INET};
    memcpy(&peer.sin_addr, near.attr.ah_attr.grh.dgid.raw + 12, sizeof peer.sin_addr);
    struct rdma_cm_id *id;
    rdma_create_id(rdma_create_event_channel(), &id, NULL, RDMA_PS_TCP);
    rdma_resolve_addr(id, NULL, (struct sockaddr *)&peer, 1);
    rdma_resolve_route(id, 1);
    rdma_connect(id, &(struct rdma_conn_param){.private_data = near.bytes, .private_data_len = 57});
}

// Lifetimes

static void register_nothing(void)
{
    fixture_open();
    ibv_reg_mr(pd, near.bytes + 1, 0, 0);
}

static void register_remote_write_alone(void)
{
    fixture_open();
    ibv_reg_mr(pd, near.bytes, 8, IBV_ACCESS_REMOTE_WRITE);
}

static void deregister_early(void)
{
    prepare(IBV_WR_RDMA_WRITE, 8);
    post();
    ibv_dereg_mr(near.mr);
}

static void destroy_ah_early(void)
{
    fixture_connect_datagrams();
    prepare(IBV_WR_SEND, 8);
    post();
    ibv_destroy_ah(near.wr.wr.ud.ah);
}

static void leak_region(void)
{
    fixture_open();
    ibv_reg_mr(pd, near.bytes, 8, 0);
    fixture_close();
}

static void leak_cq(void)
{
    fixture_open();
    ibv_create_cq(context, 1, NULL, NULL, 0);
    fixture_close();
}

static void leak_parent_domain(void)
{
    fixture_open();
    ibv_alloc_parent_domain(context, &(struct ibv_parent_domain_init_attr){.pd = pd});
    fixture_close();
}

static void leak_cm_id(void)
{
    struct rdma_event_channel *events = rdma_create_event_channel();
    struct rdma_cm_id *id;
    rdma_create_id(events, &id, NULL, RDMA_PS_TCP);
    rdma_destroy_event_channel(events);
}

static void keep_cq_event(void)
{
    fixture_open();
    ibv_req_notify_cq(near.cq, 0);
    complete(IBV_WR_RDMA_WRITE, 8);
    ibv_get_cq_event(channel, &(struct ibv_cq *){0}, &(void *){0});
    fixture_close();
}

static void keep_async_event(void)
{
    complete(IBV_WR_RDMA_WRITE, 8);
    await_event();
    fixture_close();
}

static void poll_in_child(void)
{
    fixture_open();
    int status;
    if (fork() == 0)
        _exit(ibv_poll_cq(near.cq, 1, &(struct ibv_wc){0}));
    wait(&status);
    raise(WIFSIGNALED(status) ? WTERMSIG(status) : SIGTERM);
}

static void ask_for_fork_support(void)
{
    ibv_fork_init();
}

#define BREAKS(rule, function)                                                                     \
    {                                                                                              \
#function, function, NULL, rule                                                            \
    }
#define BREAKS_WITH(rule, function, settings)                                                      \
    {                                                                                              \
#function, function, settings, rule                                                        \
    }
#define MEAGRE "STRICT_PROFILE=meagre"
#define LID "STRICT_PROFILE=lid"

static const struct scenario scenarios[] = {
    BREAKS("send-queue-overflow", overfill_send_queue),
    BREAKS("nothing-signalled", never_signal),
    BREAKS("receive-queue-overflow", overfill_srq),
    BREAKS("cq-overrun", overrun_cq_with_unsignalled),
    BREAKS("cq-overrun", overrun_cq_with_srq),
    BREAKS("srq-resize", resize_srq),
    BREAKS("srq-caps", give_receive_entries_beside_srq),
    BREAKS("empty-sge", post_empty_sge),
    BREAKS("too-many-sges", post_four_sges),
    BREAKS_WITH("too-many-sges", read_into_two_sges, MEAGRE),
    BREAKS("inline", inline_too_much),
    BREAKS_WITH("inline", inline_two_sges, "STRICT_PROFILE=irdma"),
    BREAKS("inline", inline_read),
    BREAKS("inline", inline_atomic),
    BREAKS("atomic-shape", add_16_bytes),
    BREAKS("atomic-shape", add_in_two_sges),
    BREAKS("atomic-shape", add_misaligned),
    BREAKS_WITH("no-atomics", add, MEAGRE),
    BREAKS("opcode", bind_window),
    BREAKS_WITH("message-size", write_1_mib, MEAGRE),
    BREAKS("local-key", use_rkey_as_lkey),
    BREAKS("local-key", gather_past_region),
    BREAKS("local-key", read_without_write_right),
    BREAKS("stale-region", write_from_replaced),
    BREAKS("stale-region", write_from_old_region),
    BREAKS("stale-region", write_from_dropped),
    BREAKS("stale-region", write_to_replaced),
    BREAKS("stale-region", read_from_unmapped),
    BREAKS("qp-state", send_before_rts),
    BREAKS("source-changed", change_source),
    BREAKS("datagram-size", send_long_datagram),
    BREAKS("send-ops", post_undeclared_operation),
    BREAKS("thread-domain", share_thread_domain),
    BREAKS("timeout", never_time_out),
    BREAKS("rnr-timer", leave_rnr_timer),
    BREAKS("mtu", differ_in_mtu),
    BREAKS("mtu", exceed_active_mtu),
    BREAKS("psn", differ_in_psn),
    BREAKS("rd-atomic", read_more_than_peer_serves),
    BREAKS("rd-atomic", read_more_than_device_can),
    BREAKS("gid-type", differ_in_gid_type),
    BREAKS("address", take_gid_0),
    BREAKS("address", take_hole_as_gid),
    BREAKS("address", omit_grh),
    BREAKS("address", allow_one_hop),
    BREAKS_WITH("address", omit_lid, LID),
    BREAKS_WITH("pkey", take_pkey_0, LID),
    BREAKS("wrong-peer", connect_to_another),
    BREAKS("qp-mask", omit_attribute),
    BREAKS("qp-attribute", use_privileged_qkey),
    BREAKS("private-data", call_with_57_bytes),
    BREAKS("empty-region", register_nothing),
    BREAKS("region-rights", register_remote_write_alone),
    BREAKS("region-in-use", deregister_early),
    BREAKS("ah-in-use", destroy_ah_early),
    BREAKS("leak", leak_region),
    BREAKS("leak", leak_cq),
    BREAKS("leak", leak_parent_domain),
    BREAKS("leak", leak_cm_id),
    BREAKS("unacknowledged", keep_cq_event),
    BREAKS_WITH("unacknowledged", keep_async_event, "STRICT_FAIL=event_COMM_EST"),
    BREAKS("fork", poll_in_child),
    BREAKS("fork", ask_for_fork_support),
};

int main(void)
{
    play_scenarios(scenarios, LENGTH(scenarios));
    return 0;
}
