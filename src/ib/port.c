// One port: whether it can be used, its address, and the way from it to another.
#include "ib/port.h"
#include "ib/subnet.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/setting.h"
#include "util/sysfs.h"
#include <endian.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>

#define PKEY_FULL_MEMBER 0x8000
#define SUBNET_PREFIX_BYTES 8
#define AMAZON_VENDOR 0x1d0f
#define NEIGHBOUR_LOOK_UPS 3 // On RoCE each blocks for up to a second.
#define SPEED_NDR 128        // As in `active_speed`.
// DSCP 26 with ECN, which RoCE fabrics commonly make lossless. Class 0 is commonly lossy.
#define LOSSLESS_CLASS 106
// On soft-RoCE this means for ever, and the watchdog ends it. It uses up any other number while a
// paused peer has no buffer.
#define RETRIES 7
#define RETRY_FOR_EVER 7 // While the receiver has no buffer.

static int64_t wanted_gid_index = -1;
VB_SETTING(wanted_gid_index, "IB_GID_INDEX", VB_INTEGER, .min = -1, .max = 255,
           .help = "The entry of the port's GID table to use. With -1: RoCE v2 over IPv4, else "
                   "over IPv6, else the first.");

static int64_t wanted_pkey;
VB_SETTING(wanted_pkey, "IB_PKEY", VB_INTEGER, .max = 0xffff,
           .help = "The InfiniBand partition key. With 0: the port's first with full membership.");

static int64_t mtu_choice;
static const char *const mtu_names[] = {"auto", "256", "512", "1024", "2048", "4096", NULL};
VB_SETTING(mtu_choice, "IB_MTU", VB_CHOICE, .choices = mtu_names,
           .help = "The most bytes in a packet on the wire, if the ports allow as many.");

static int64_t service_level;
VB_SETTING(service_level, "IB_SERVICE_LEVEL", VB_INTEGER, .max = 15,
           .help = "The InfiniBand service level.");

static int64_t traffic_class = -1;
VB_SETTING(traffic_class, "IB_TRAFFIC_CLASS", VB_INTEGER, .min = -1, .max = 255,
           .help = "The RoCE traffic class: DSCP times 4, plus the ECN bits. With -1: on RoCE v2 "
                   "the port's global class, else 106; elsewhere 0.");

static int64_t wanted_paths;
VB_SETTING(wanted_paths, "IB_PATHS", VB_INTEGER, .max = VB_IB_PATHS_MAX,
           .help = "Queue pairs on each port that large messages to a peer are striped over. With "
                   "0: one for each link of a bond, else 2 from NDR's speed on, else 1.");

VB_PRINTF(2, 3) static bool reject(struct vb_ib_port *port, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(port->problem, sizeof port->problem, format, arguments);
    va_end(arguments);
    return false;
}

static bool reject_unanswered(struct vb_ib_port *port, const char *what, int error)
{
    return reject(port, "cannot query %s: %s. Look for the driver's messages in \"dmesg\".", what,
                  error ? strerror(abs(error)) : "no reason given");
}

enum gid_merit { NO_GID, ANY_GID, LINK_LOCAL_GID, IPV6_GID, IPV4_GID, WANTED_GID };

static const char *const gid_reasons[] = {
    [ANY_GID] = "the first in the table",
    [LINK_LOCAL_GID] = "link-local, as the interface has no routable address",
    [IPV6_GID] = "routable, and the interface has no IPv4 address",
    [IPV4_GID] = "the first that is RoCE v2 with an IPv4 address",
    [WANTED_GID] = "set by VERBATIM_IB_GID_INDEX",
};

static enum gid_merit merit_of(const struct ibv_gid_entry *entry)
{
    const uint8_t *gid = entry->gid.raw;
    if (wanted_gid_index >= 0)
        return entry->gid_index == wanted_gid_index ? WANTED_GID : NO_GID;
    if (entry->gid_type != IBV_GID_TYPE_ROCE_V2)
        return ANY_GID;
    if (vb_ib_gid_is_ipv4(gid))
        return gid[12] == 169 && gid[13] == 254 ? LINK_LOCAL_GID : IPV4_GID;
    return gid[0] == 0xfe && (gid[1] & 0xc0) == 0x80 ? LINK_LOCAL_GID : IPV6_GID;
}

static bool choose_gid(struct vb_ib_port *port)
{
    size_t capacity = (size_t)port->attributes.gid_tbl_len * port->device.phys_port_cnt + 256;
    struct ibv_gid_entry *table = vb_alloc_zeroed(capacity, sizeof *table);
    ssize_t count = ibv_query_gid_table(port->context, table, capacity, 0);
    enum gid_merit best = NO_GID;
    for (ssize_t at = 0; at < count; at++) {
        const struct ibv_gid_entry *entry = &table[at];
        if (entry->port_num != port->number || merit_of(entry) <= best)
            continue;
        best = merit_of(entry);
        memcpy(port->address.gid, entry->gid.raw, sizeof port->address.gid);
        port->address.gid_type = entry->gid_type;
        port->gid_index = (int)entry->gid_index;
        port->interface_index = entry->ndev_ifindex;
    }
    free(table);
    port->gid_reason = gid_reasons[best];
    if (count < 0)
        return reject_unanswered(port, "its GID table", (int)count);
    if (best == NO_GID && wanted_gid_index >= 0)
        return reject(port,
                      "its GID table has no entry %d. Correct or unset VERBATIM_IB_GID_INDEX.",
                      (int)wanted_gid_index);
    return best != NO_GID || reject(port, "it has no GID. Give its interface an IP address.");
}

static bool choose_pkey(struct vb_ib_port *port)
{
    port->pkey_index = -1;
    for (int index = 0; index < port->attributes.pkey_tbl_len; index++) {
        __be16 wire;
        if (VB_IB_MAKE(ibv_query_pkey(port->context, port->number, index, &wire)))
            return reject_unanswered(port, "its partition keys", errno);
        uint16_t pkey = be16toh(wire), partition = pkey & VB_IB_PARTITION;
        if (!partition || (wanted_pkey && partition != (wanted_pkey & VB_IB_PARTITION)))
            continue;
        if (port->pkey_index < 0 || (pkey & PKEY_FULL_MEMBER)) {
            port->pkey_index = index;
            port->address.pkey = pkey;
        }
        if (pkey & PKEY_FULL_MEMBER)
            break;
    }
    return port->pkey_index >= 0 ||
           reject(port, "it is in no partition%s. Ask the fabric's administrator for the key.",
                  wanted_pkey ? " that VERBATIM_IB_PKEY names" : "");
}

static bool check_state(struct vb_ib_port *port)
{
    enum ibv_port_state state = port->attributes.state;
    enum ibv_transport_type transport = port->context->device->transport_type;
    if (transport == IBV_TRANSPORT_IWARP)
        return reject(port, "it is iWARP, which is not supported. If the adapter can do RoCE too, "
                            "switch it to that.");
    if (transport != IBV_TRANSPORT_IB)
        return reject(port, "it is %s, which has no reliable connections and is not supported.",
                      port->device.vendor_id == AMAZON_VENDOR ? "Amazon's EFA"
                                                              : "a kind of adapter");
    if (state == IBV_PORT_INIT || state == IBV_PORT_ARMED)
        return reject(port, "its link is up but not configured. Start a subnet manager (opensm).");
    if (state != IBV_PORT_ACTIVE)
        return reject(port, "its link is down. Check the cable and the switch%s.",
                      vb_ib_port_is_roce(port) ? ", and that \"ip link\" shows the interface up"
                                               : "");
    return true;
}

static uint8_t traffic_class_of(const struct vb_ib_port *port)
{
    if (traffic_class >= 0 || port->address.gid_type != IBV_GID_TYPE_ROCE_V2)
        return vb_max(traffic_class, 0);
    uint8_t global = LOSSLESS_CLASS;
    sscanf(vb_sysfs_read("%s/tc/%d/traffic_class", port->context->device->ibdev_path, port->number)
               .text,
           "Global tclass=%hhu", &global);
    return global;
}

// The bond may lie under a VLAN.
static int count_bonded_links(const struct vb_ib_port *port)
{
    const char *device = port->context->device->ibdev_path;
    char *pattern = vb_format(
        "%s/subsystem/../net/%s/{,lower_*/}bonding/ad_num_ports", device,
        vb_sysfs_read("%s/ports/%d/gid_attrs/ndevs/%d", device, port->number, port->gid_index)
            .text);
    glob_t found;
    int count = 1;
    if (glob(pattern, GLOB_BRACE, NULL, &found) == 0)
        count = atoi(vb_sysfs_read("%s", found.gl_pathv[0]).text);
    globfree(&found);
    free(pattern);
    return count;
}

// A queue pair keeps to one link of a bond, and does not fill an NDR port alone.
static uint8_t path_count_of(const struct vb_ib_port *port)
{
    if (wanted_paths)
        return wanted_paths;
    int bonded = vb_ib_port_is_roce(port) ? count_bonded_links(port) : 1;
    return vb_min(vb_max(bonded, port->attributes.active_speed >= SPEED_NDR ? 2 : 1),
                  VB_IB_PATHS_MAX);
}

void vb_ib_port_examine(struct vb_ib_port *port)
{
    int error = ibv_query_port(port->context, port->number, &port->attributes);
    if (error) {
        reject_unanswered(port, "the port", error);
        return;
    }
    port->mtu = port->attributes.active_mtu;
    if (mtu_choice && mtu_choice < port->mtu)
        port->mtu = (enum ibv_mtu)mtu_choice;
    port->address.lid = port->attributes.lid;
    port->address.needs_global_route =
        vb_ib_port_is_roce(port) || (port->attributes.flags & IBV_QPF_GRH_REQUIRED);
    if (!check_state(port) || !choose_gid(port) || !choose_pkey(port))
        return;
    vb_ib_subnet_find(port);
    port->traffic_class = traffic_class_of(port);
    port->address.path_count = path_count_of(port);
}

const char *vb_ib_gid_type_text(unsigned gid_type)
{
    if (gid_type == IBV_GID_TYPE_IB)
        return "InfiniBand";
    return gid_type == IBV_GID_TYPE_ROCE_V1 ? "RoCE v1" : "RoCE v2";
}

static const char *family_text(const struct vb_ib_address *address)
{
    if (address->gid_type != IBV_GID_TYPE_ROCE_V2)
        return "";
    return vb_ib_gid_is_ipv4(address->gid) ? " over IPv4" : " over IPv6";
}

static bool is_of_one_kind(const struct vb_ib_address *a, const struct vb_ib_address *b)
{
    return a->gid_type == b->gid_type && strcmp(family_text(a), family_text(b)) == 0;
}

bool vb_ib_address_is_alike(const struct vb_ib_address *a, const struct vb_ib_address *b)
{
    return is_of_one_kind(a, b) && !((a->pkey ^ b->pkey) & VB_IB_PARTITION);
}

bool vb_ib_port_can_reach(const struct vb_ib_port *port, const struct vb_ib_address *address)
{
    const struct vb_ib_address *own = &port->address;
    if (!is_of_one_kind(own, address))
        return vb_fail(false,
                       "%s uses %s%s, but the peer's port uses %s%s. Choose ports of one kind with "
                       "VERBATIM_IB_DEVICES or VERBATIM_IB_GID_INDEX.",
                       port->name, vb_ib_gid_type_text(own->gid_type), family_text(own),
                       vb_ib_gid_type_text(address->gid_type), family_text(address));
    return vb_ib_address_is_alike(own, address) ||
           vb_fail(false,
                   "%s has the partition key 0x%04x, but the peer's port has 0x%04x. Set "
                   "VERBATIM_IB_PKEY to one that both have.",
                   port->name, own->pkey, address->pkey);
}

static void classify(const struct vb_ib_port *port, struct ibv_ah_attr *route)
{
    if (service_level)
        route->sl = service_level;
    route->grh.traffic_class = port->traffic_class;
}

struct ibv_ah_attr vb_ib_port_route(const struct vb_ib_port *port,
                                    const struct vb_ib_address *address)
{
    struct ibv_ah_attr route = {.dlid = address->lid, .port_num = port->number};
    route.is_global = port->address.needs_global_route || address->needs_global_route ||
                      memcmp(port->address.gid, address->gid, SUBNET_PREFIX_BYTES) != 0;
    if (route.is_global) {
        memcpy(route.grh.dgid.raw, address->gid, sizeof address->gid);
        route.grh.sgid_index = port->gid_index;
        route.grh.hop_limit = 255;
    }
    classify(port, &route);
    return route;
}

int vb_ib_port_init_qp(const struct vb_ib_port *port, struct ibv_qp *qp, struct ibv_qp_attr init)
{
    init.qp_state = IBV_QPS_INIT;
    init.pkey_index = port->pkey_index;
    init.port_num = port->number;
    int rights = qp->qp_type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
    return ibv_modify_qp(qp, &init, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | rights);
}

int vb_ib_port_connect_qp(const struct vb_ib_port *port, struct ibv_qp *qp, struct ibv_qp_attr path)
{
    classify(port, &path.ah_attr);
    path.qp_state = IBV_QPS_RTR;
    int error = ETIMEDOUT;
    for (int tries = 0; tries < NEIGHBOUR_LOOK_UPS && error == ETIMEDOUT; tries++)
        error = ibv_modify_qp(qp, &path,
                              IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    path.qp_state = IBV_QPS_RTS;
    path.retry_cnt = RETRIES;
    path.rnr_retry = RETRY_FOR_EVER;
    int mask = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
               IBV_QP_MAX_QP_RD_ATOMIC;
    return error ? error : ibv_modify_qp(qp, &path, mask);
}

union vb_ib_socket_address vb_ib_port_ip(const struct vb_ib_port *port, const uint8_t *ip,
                                         uint16_t tcp_port)
{
    union vb_ib_socket_address address = {.v6 = {.sin6_family = AF_INET6, .sin6_port = tcp_port}};
    memcpy(&address.v6.sin6_addr, ip, sizeof address.v6.sin6_addr);
    if (IN6_IS_ADDR_LINKLOCAL(&address.v6.sin6_addr))
        address.v6.sin6_scope_id = port->interface_index;
    if (vb_ib_gid_is_ipv4(ip)) {
        address.v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = tcp_port};
        memcpy(&address.v4.sin_addr, ip + 12, sizeof address.v4.sin_addr);
    }
    return address;
}

bool vb_ib_port_is_down(const struct vb_ib_port *port)
{
    struct ibv_port_attr now;
    return ibv_query_port(port->context, port->number, &now) == 0 && now.state != IBV_PORT_ACTIVE;
}

double vb_ib_port_gigabits(const struct vb_ib_port *port)
{
    // Both attributes are single bits, in the order of these tables.
    static const double per_wire[] = {2.5, 5, 10, 10, 14, 25, 50, 100};
    static const int wires[] = {1, 4, 8, 12, 2};
    unsigned speed = __builtin_ffs(port->attributes.active_speed);
    unsigned width = __builtin_ffs(port->attributes.active_width);
    if (speed == 0 || width == 0 || width > VB_LENGTH(wires))
        return 0;
    return per_wire[speed - 1] * wires[width - 1];
}
