// Which adapters a process sees, and what each says of itself and its port.
#include "strict.h"
#include <endian.h>
#include <stdio.h>

struct adapter adapters[MAX_DEVICES];
static struct ibv_device *listed[MAX_DEVICES + 1];

static void describe(struct adapter *adapter, int number)
{
    static const struct {
        const char *prefix;
        enum ibv_node_type node;
        enum ibv_transport_type transport;
    } poses[] = {{"strict", IBV_NODE_CA, IBV_TRANSPORT_IB},
                 {"efa_", IBV_NODE_UNSPECIFIED, IBV_TRANSPORT_UNSPECIFIED},
                 {"cxgb4_", IBV_NODE_RNIC, IBV_TRANSPORT_IWARP}};
    static const uint8_t speeds[] = {32, 1, 2, 4, 8, 16, 64, 128}, widths[] = {2, 1, 16, 4, 8};
    struct ibv_device *device = &adapter->verbs;
    int pose = variable_choice("STRICT_POSE", number, WORDS("none", "efa", "iwarp"));
    device->node_type = poses[pose].node;
    device->transport_type = poses[pose].transport;
    snprintf(device->name, sizeof device->name, "%s%d", poses[pose].prefix, number);
    snprintf(device->ibdev_path, sizeof device->ibdev_path, "%s/%s", getenv("STRICT_FABRIC"),
             device->name);
    adapter->speed = speeds[variable_choice(
        "STRICT_SPEED", number, WORDS("EDR", "SDR", "DDR", "QDR", "FDR10", "FDR", "HDR", "NDR"))];
    adapter->width =
        widths[variable_choice("STRICT_WIDTH", number, WORDS("4", "1", "2", "8", "12"))];
    adapter->is_down = variable_lists("STRICT_PORTS_DOWN", number);
}

void adapters_describe(void)
{
    int count = (int)variable_number("STRICT_DEVICES", profile.has_subnets ? 4 : 1, MAX_DEVICES);
    size_t first = 0;
    if (profile.has_subnets)
        first = variable_number("STRICT_FIRST_SUBNET", own_rank() % 2 * 2, MAX_DEVICES - 1);
    struct ibv_device **next = listed;
    for (int number = 0; number < count; number++) {
        if (variable_lists("STRICT_ABSENT", number))
            continue;
        struct adapter *adapter = &adapters[(first + number) % MAX_DEVICES];
        describe(adapter, number);
        *next++ = &adapter->verbs;
    }
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    ENTER();
    profile_load();
    if (injected(__func__))
        return null_with(ENOSYS);
    int count = 0;
    while (listed[count])
        count++;
    if (num_devices)
        *num_devices = count;
    return memcpy(allocate(sizeof listed), listed, sizeof listed);
}

void ibv_free_device_list(struct ibv_device **list)
{
    free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

int ibv_get_device_index(struct ibv_device *device)
{
    return (int)((struct adapter *)device - adapters);
}

__be64 ibv_get_device_guid(struct ibv_device *device)
{
    return htobe64(0x0200000000000001 + ibv_get_device_index(device));
}

static bool is_efa(const struct ibv_context *context)
{
    return context->device->node_type == IBV_NODE_UNSPECIFIED;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    ENTER();
    if (injected(__func__))
        return errno = EIO;
    *device_attr = (struct ibv_device_attr){.fw_ver = "strict",
                                            .node_guid = ibv_get_device_guid(context->device),
                                            .sys_image_guid = ibv_get_device_guid(context->device),
                                            .max_mr_size = UINT64_MAX,
                                            .page_size_cap = ~(uint64_t)4095,
                                            .vendor_id = is_efa(context) ? 0x1d0f : profile.vendor,
                                            .max_qp = profile.max_qp,
                                            .max_qp_wr = profile.max_wr,
                                            .device_cap_flags = IBV_DEVICE_RC_RNR_NAK_GEN,
                                            .max_sge = profile.max_sge,
                                            .max_sge_rd = profile.max_read_sge,
                                            .max_cq = 1 << 15,
                                            .max_cqe = profile.max_cqe,
                                            .max_mr = profile.max_mr,
                                            .max_pd = 1 << 15,
                                            .max_qp_rd_atom = profile.max_rd_atomic,
                                            .max_res_rd_atom = profile.max_rd_atomic << 15,
                                            .max_qp_init_rd_atom = profile.max_rd_atomic,
                                            .atomic_cap = profile.has_atomics ? IBV_ATOMIC_HCA
                                                                              : IBV_ATOMIC_NONE,
                                            .max_ah = 1 << 20,
                                            .max_srq = profile.max_srq_wr ? 1 << 15 : 0,
                                            .max_srq_wr = profile.max_srq_wr,
                                            .max_srq_sge = profile.max_srq_wr ? profile.max_sge : 0,
                                            .max_pkeys = pkey_table_length(),
                                            .local_ca_ack_delay = 16,
                                            .phys_port_cnt = 1};
    return 0;
}

// The header's macro of this name has zeroed the whole of a current ibv_port_attr.
int(ibv_query_port)(struct ibv_context *context, uint8_t port_num,
                    struct _compat_ibv_port_attr *port_attr)
{
    ENTER();
    if (port_num != 1 || injected(__func__))
        return errno = EINVAL;
    struct port port = {own_node, context_of(context)->device};
    const struct adapter *adapter = &adapters[port.device];
    struct ibv_port_attr attr = {.state = adapter->is_down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
                                 .max_mtu = IBV_MTU_4096,
                                 .active_mtu = profile.mtu,
                                 .gid_tbl_len = gid_table_length(),
                                 .max_msg_sz = profile.max_message,
                                 .pkey_tbl_len = pkey_table_length(),
                                 .lid = lid_of(port),
                                 .active_width = adapter->width,
                                 .active_speed = adapter->speed,
                                 .phys_state = adapter->is_down ? 3 : 5,
                                 .link_layer = profile.is_infiniband ? IBV_LINK_LAYER_INFINIBAND
                                                                     : IBV_LINK_LAYER_ETHERNET,
                                 .flags = profile.is_infiniband ? 0 : IBV_QPF_GRH_REQUIRED};
    if (is_efa(context))
        attr.link_layer = IBV_LINK_LAYER_UNSPECIFIED;
    memcpy(port_attr, &attr, offsetof(struct ibv_port_attr, port_cap_flags2));
    return 0;
}
