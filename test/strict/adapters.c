// Each profile grants, pins and refuses what its provider does, and the variables shape the ports.
//
// build: plain fixture.c -libverbs -lrdmacm
// run: on=ib device=mlx5
#include "fixture.h"
#include <ifaddrs.h>
#include <net/if.h>
#include <rdma/rdma_cma.h>

#define RDMA_AND_SENDS (IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ)
#define ATOMICS IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD

// The value of this key in the last line of the trace that has it.
static long traced(const char *key)
{
    FILE *file = fopen("trace/rank0", "r");
    CHECK(file);
    long value = -1;
    for (char word[128]; fscanf(file, "%127s", word) == 1;)
        if (strncmp(word, key, strlen(key)) == 0 && word[strlen(key)] == '=')
            value = strtol(word + strlen(key) + 1, NULL, 0);
    fclose(file);
    return value;
}

static struct ibv_qp *create(uint32_t sges, uint32_t inline_bytes, uint64_t operations)
{
    fixture_open();
    near.init.cap = (struct ibv_qp_cap){64, 0, sges, 0, inline_bytes};
    near.operations = operations;
    return fixture_try_create(&near);
}

static void mlx5_sizes_entries_by_their_operations(void)
{
    CHECK(create(16, 220, 0));
    CHECK(near.init.cap.max_inline_data == 252 && traced("ring") == 32 << 10 && !traced("ex"));
    CHECK(create(12, 204, RDMA_AND_SENDS | ATOMICS));
    CHECK(near.init.cap.max_inline_data == 204 && traced("ring") == 16 << 10 && traced("ex"));
    CHECK(create(1, 0, RDMA_AND_SENDS));
    CHECK(near.init.cap.max_inline_data == 28 && traced("ring") == 4 << 10);
    CHECK(create(30, 828, 0));
    CHECK(!create(1, 829, 0) && errno == EINVAL);
    CHECK(create(1, 829, RDMA_AND_SENDS));
}

static void mlx5_rounds_rings_up(void)
{
    fixture_open();
    CHECK(ibv_create_cq(context, 8191, NULL, NULL, 0) && traced("ring") == 512 << 10);
    CHECK(ibv_create_cq(context, 8192, NULL, NULL, 0) && traced("ring") == 1 << 20);
    CHECK(ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {4095, 1, 0}}));
    CHECK_EQ(traced("ring"), 256 << 10);
    CHECK(ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {32767, 1, 0}}));
    CHECK_EQ(traced("ring"), 1 << 20);
    CHECK(!ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {32768, 1, 0}}));
}

static void vectors_end(void)
{
    fixture_open();
    int count = context->num_comp_vectors;
    CHECK(ibv_create_cq(context, 1, NULL, NULL, count - 1) && traced("vector") == count - 1);
    CHECK(!ibv_create_cq(context, 1, NULL, NULL, count) && errno == EINVAL);
}

static void bnxt_re_refuses_without_errno(void)
{
    CHECK(create(6, 96, 0));
    errno = ENOMSG;
    CHECK(!create(6, 97, 0) && !create(7, 96, 0) && !create(6, 97, RDMA_AND_SENDS));
    CHECK_EQ(errno, ENOMSG);
    CHECK(!ibv_alloc_td(context, &(struct ibv_td_init_attr){0}) && errno == EOPNOTSUPP);
}

static void irdma_has_little(void)
{
    CHECK(create(13, 101, 0));
    CHECK(!create(13, 102, 0) && errno == EINVAL);
    CHECK(!create(1, 0, RDMA_AND_SENDS) && errno == EOPNOTSUPP);
    CHECK(!create(14, 0, 0) && errno == EINVAL);
    CHECK(!ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {1, 1, 0}}) &&
          errno == EOPNOTSUPP);
}

static struct ibv_context *open_device(int index)
{
    return ibv_open_device(ibv_get_device_list(NULL)[index]);
}

static struct ibv_gid_entry gid_of_device(int index)
{
    struct ibv_gid_entry entry;
    fixture_open();
    CHECK_EQ(ibv_query_gid_ex(open_device(index), 1, near.attr.ah_attr.grh.sgid_index, &entry, 0),
             0);
    return entry;
}

static struct sockaddr_in ip_of_device(int index)
{
    struct sockaddr_in ip = {.sin_family = AF_INET};
    memcpy(&ip.sin_addr, gid_of_device(index).gid.raw + 12, 4);
    return ip;
}

static uint32_t subnet_of_device(int index)
{
    in_addr_t ip = ip_of_device(index).sin_addr.s_addr;
    struct ifaddrs *all, *each;
    CHECK_EQ(getifaddrs(&all), 0);
    for (each = all; each; each = each->ifa_next)
        if (each->ifa_addr && each->ifa_addr->sa_family == AF_INET &&
            ((struct sockaddr_in *)each->ifa_addr)->sin_addr.s_addr == ip)
            break;
    CHECK(each);
    ip &= ((struct sockaddr_in *)each->ifa_netmask)->sin_addr.s_addr;
    freeifaddrs(all);
    return ntohl(ip);
}

static void ports_share_a_subnet(void)
{
    CHECK_EQ(subnet_of_device(0), subnet_of_device(3));
    unsigned index = gid_of_device(0).ndev_ifindex;
    CHECK(index && !if_indextoname(index, (char[IF_NAMESIZE]){0}));
}

static void odd_ranks_list_subnets_from_the_third(void)
{
    for (int index = 0; index < 4; index++)
        CHECK_EQ(subnet_of_device(index), 0xc6120000 + ((index + 2) % 4 << 8));
}

static void a_ports_address_leads_to_loopback(void)
{
    struct sockaddr_in to = ip_of_device(0);
    int fd = socket(AF_INET, SOCK_DGRAM, 0); // Connecting it sends nothing.
    to.sin_port = htons(9);
    CHECK_EQ(connect(fd, (struct sockaddr *)&to, sizeof to), 0);
    CHECK_EQ(getpeername(fd, (struct sockaddr *)&to, &(socklen_t){sizeof to}), 0);
    CHECK_EQ(ntohl(to.sin_addr.s_addr) >> 24, IN_LOOPBACKNET);
}

static struct rdma_cm_event *next_event(struct rdma_cm_id *id)
{
    struct rdma_cm_event *event;
    CHECK_EQ(rdma_get_cm_event(id->channel, &event), 0);
    return event;
}

static struct rdma_cm_id *new_id(void)
{
    struct rdma_cm_id *id;
    CHECK_EQ(rdma_create_id(rdma_create_event_channel(), &id, NULL, RDMA_PS_TCP), 0);
    return id;
}

static enum rdma_cm_event_type resolve(struct rdma_cm_id *id, struct sockaddr_in to)
{
    struct sockaddr_in from = ip_of_device(0);
    CHECK_EQ(rdma_resolve_addr(id, (struct sockaddr *)&from, (struct sockaddr *)&to, 1), 0);
    return next_event(id)->event;
}

static void nothing_leads_to_another_subnet(void)
{
    fixture_create();
    near.attr.ah_attr.grh.dgid = gid_of_device(1).gid;
    CHECK(!ibv_create_ah(pd, &near.attr.ah_attr) && errno == ETIMEDOUT);
    fixture_move(&near, IBV_QPS_INIT);
    near.attr.qp_state = IBV_QPS_RTR;
    CHECK_EQ(ibv_modify_qp(near.qp, &near.attr, IBV_QP_STATE | IBV_QP_AV), ETIMEDOUT);
    CHECK_EQ(resolve(new_id(), ip_of_device(1)), RDMA_CM_EVENT_ADDR_ERROR);
    CHECK_EQ(resolve(new_id(), ip_of_device(0)), RDMA_CM_EVENT_ADDR_RESOLVED);
}

// As the listener's end of a call finds it.
static int traffic_class_from(struct rdma_cm_id *caller)
{
    struct rdma_cm_id *listener = new_id();
    struct sockaddr_in ip = ip_of_device(0);
    CHECK(rdma_bind_addr(listener, (struct sockaddr *)&ip) == 0 && rdma_listen(listener, 1) == 0);
    ip.sin_port = rdma_get_src_port(listener);
    resolve(caller, ip);
    CHECK_EQ(rdma_resolve_route(caller, 1), 0);
    CHECK_EQ(rdma_connect(caller, &(struct rdma_conn_param){0}), 0);
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTR};
    CHECK_EQ(rdma_init_qp_attr(next_event(listener)->id, &attr, &(int){0}), 0);
    CHECK_EQ(attr.ah_attr.grh.traffic_class, caller->route.path_rec->traffic_class);
    return attr.ah_attr.grh.traffic_class;
}

static void a_call_carries_its_traffic_class(void)
{
    CHECK_EQ(traffic_class_from(new_id()), 104);
    struct rdma_cm_id *id = new_id();
    CHECK_EQ(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(uint8_t){26}, 1), 0);
    CHECK_EQ(traffic_class_from(id), 26);
}

static void variables_name_devices_and_ranks(void)
{
    int count;
    struct ibv_device **devices = ibv_get_device_list(&count);
    CHECK_EQ(count, 3);
    CHECK_TEXT(devices[0]->name, "strict0");
    CHECK(devices[1]->transport_type == IBV_TRANSPORT_UNSPECIFIED &&
          !strcmp(devices[1]->name, "efa_2"));
    CHECK_EQ(devices[2]->transport_type, IBV_TRANSPORT_IWARP);
    CHECK_EQ(ibv_query_port(open_device(0), 1, &port), 0);
    CHECK(port.state == IBV_PORT_ACTIVE && port.active_speed == 128 && port.active_width == 16);
    CHECK_EQ(ibv_query_port(open_device(2), 1, &port), 0);
    CHECK(port.state == IBV_PORT_DOWN && port.active_speed == 64);
}

static void send_to_an_empty_srq(void)
{
    fixture_share_receives();
    near.attr.ah_attr.grh.traffic_class = 106;
    prepare(IBV_WR_SEND, 24)->send_flags |= IBV_SEND_INLINE;
    post();
    for (int count = 0; count < 100; count++)
        CHECK_EQ(ibv_poll_cq(near.cq, 1, &(struct ibv_wc){0}), 0);
    post_receive(24);
    await(&near);
    post_receive(24);
    post_receive(24);
    exit(0);
}

static void large_transfers_can_be_spoilt(void)
{
    complete(IBV_WR_RDMA_READ, 4095);
    CHECK_BYTES(near.bytes, far.bytes, 4095);
    complete(IBV_WR_RDMA_READ, 4096);
    CHECK_NE(near.bytes[2048], far.bytes[2048]);
}

static const struct scenario scenarios[] = {
    SHOWS(mlx5_sizes_entries_by_their_operations, ""),
    SHOWS(mlx5_rounds_rings_up, ""),
    SHOWS(vectors_end, ""),
    SHOWS(vectors_end, "STRICT_PROFILE=meagre"),
    SHOWS(bnxt_re_refuses_without_errno, "STRICT_PROFILE=bnxt_re"),
    SHOWS(irdma_has_little, "STRICT_PROFILE=irdma"),
    SHOWS(ports_share_a_subnet, "STRICT_DEVICES=4"),
    SHOWS(odd_ranks_list_subnets_from_the_third,
          "STRICT_PROFILE=subnets STRICT_DEVICES= PMI_RANK=3"),
    SHOWS(a_ports_address_leads_to_loopback, ""),
    SHOWS(nothing_leads_to_another_subnet, "STRICT_PROFILE=subnets STRICT_DEVICES=2"),
    SHOWS(a_call_carries_its_traffic_class, "STRICT_ROCE_TOS=104"),
    SHOWS(variables_name_devices_and_ranks,
          "STRICT_DEVICES=4,1@1 STRICT_ABSENT=1,0@1 STRICT_POSE=2:efa,3:iwarp STRICT_WIDTH=2 "
          "STRICT_SPEED=HDR,0:NDR@0,0:SDR@1 STRICT_PORTS_DOWN=0@1,3"),
    SHOWS(large_transfers_can_be_spoilt, "STRICT_FAIL=wrong_byte"),
    SHOWS(send_to_an_empty_srq, "STRICT_DELAYS=never"),
};

int main(void)
{
    setenv("STRICT_TRACE", "trace", true);
    play_scenarios(scenarios, LENGTH(scenarios));
    test_case("the trace of the last scenario");
    CHECK(traced("tclass") == 106 && traced("min_rnr_timer") == 12 && traced("length") == AREA);
    CHECK(traced("inline_send") == 24 && traced("inline_write") == 0);
    CHECK(traced("rnr_naks") == 1 && traced("srq_posted") == 2);
    CHECK_EQ(traced("pinned"), 2 * AREA + 5 * 4096);
    return 0;
}
