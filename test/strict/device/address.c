// LIDs, GIDs and P_Keys. An address spells out its node and device, and no packet is ever sent to
// it. The tables have holes, differ between neighbours, and hold a wrong choice at index 0.
#include "strict.h"
#include <endian.h>

#define NETWORK 0xc6120000 // 198.18.0.0/15 is set aside for tests.
#define FIRST_INTERFACE 0x7fff0000

struct gid_kind {
    bool is_used, is_ipv4;
    enum ibv_gid_type type;
};

static struct gid_kind gid_kind_at(unsigned index)
{
    if (profile.is_infiniband)
        return (struct gid_kind){index == 0, false, IBV_GID_TYPE_IB};
    if (index == (unsigned)best_gid_index())
        return (struct gid_kind){true, true, IBV_GID_TYPE_ROCE_V2};
    return (struct gid_kind){index <= 1 || index == 3, index == 3,
                             index == 1 ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1};
}

int gid_table_length(void)
{
    return 8;
}

int best_gid_index(void)
{
    return 5 + own_node % 2;
}

int pkey_table_length(void)
{
    return profile.is_infiniband ? 4 : 1;
}

uint16_t pkey_at(unsigned index)
{
    if (index == (profile.is_infiniband ? 2 + (unsigned)own_node % 2 : 0))
        return 0xffff;
    return index == 0 ? 0x7fff : 0;
}

uint16_t lid_of(struct port port)
{
    return profile.is_infiniband ? port.node * MAX_DEVICES + port.device : 0;
}

int subnet_bits(void)
{
    return profile.has_subnets ? 24 : 15;
}

static int node_bits(void)
{
    return profile.has_subnets ? 8 : 15;
}

union ibv_gid gid_of(struct port port, bool is_ipv4)
{
    uint32_t ip = NETWORK + (port.device << node_bits()) + port.node;
    union ibv_gid gid = {.raw = {[12] = ip >> 24, ip >> 16, ip >> 8, ip}};
    if (is_ipv4)
        gid.raw[10] = gid.raw[11] = 0xff;
    else
        gid.global.subnet_prefix =
            htobe64(0xfe80000000000000 + variable_number("STRICT_PREFIX", 0, 255));
    return gid;
}

bool port_of_gid(const union ibv_gid *gid, struct port *port)
{
    uint32_t offset = (uint32_t)be64toh(gid->global.interface_id) - NETWORK;
    if (offset >> node_bits() >= MAX_DEVICES)
        return false;
    *port = (struct port){(int)offset % (1 << node_bits()), (int)offset >> node_bits()};
    union ibv_gid expected = gid_of(*port, gid->raw[0] == 0);
    return memcmp(gid->raw, expected.raw, sizeof gid->raw) == 0;
}

// With no route from its interface the kernel takes a peer for a neighbour, which never answers.
bool is_routed(struct route route)
{
    return !profile.has_subnets || route.from.device == route.to.device;
}

struct route route_for(struct ibv_context *context, const struct ibv_ah_attr *attr)
{
    struct gid_kind source = gid_kind_at(attr->is_global ? attr->grh.sgid_index : 0);
    struct route route = {.from = {own_node, context_of(context)->device},
                          .gid_type = source.type,
                          .is_ipv4 = source.is_ipv4,
                          .has_grh = attr->is_global};
    REQUIRE(attr->port_num == 1 && attr->sl < 16, "address", "port %d, SL %d", attr->port_num,
            attr->sl);
    REQUIRE(source.is_used, "address", "GID index %d is a hole", attr->grh.sgid_index);
    if (profile.is_infiniband) {
        REQUIRE(attr->dlid >= MAX_DEVICES, "address", "no port has LID %d", attr->dlid);
        route.to = (struct port){attr->dlid / MAX_DEVICES, attr->dlid % MAX_DEVICES};
        return route;
    }
    REQUIRE(attr->is_global, "address", "RoCE needs is_global");
    REQUIRE(attr->grh.hop_limit > 1, "address", "a hop limit of %d crosses no router",
            attr->grh.hop_limit);
    REQUIRE(port_of_gid(&attr->grh.dgid, &route.to), "address", "no port has this GID");
    REQUIRE((attr->grh.dgid.raw[0] == 0) == source.is_ipv4, "address",
            "one GID is IPv4 and the other IPv6");
    return route;
}

static bool describe_gid(struct ibv_context *context, unsigned index, struct ibv_gid_entry *entry)
{
    struct gid_kind kind = gid_kind_at(index);
    *entry = (struct ibv_gid_entry){.gid_index = index, .port_num = 1, .gid_type = kind.type};
    int device = context_of(context)->device;
    if (kind.is_used)
        entry->gid = gid_of((struct port){own_node, device}, kind.is_ipv4);
    if (kind.is_used && !profile.is_infiniband)
        entry->ndev_ifindex = FIRST_INTERFACE + device;
    return kind.is_used;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index, union ibv_gid *gid)
{
    ENTER();
    if (port_num != 1 || index >= gid_table_length() || injected(__func__))
        return minus_one_with(EINVAL);
    struct ibv_gid_entry entry;
    describe_gid(context, index, &entry);
    *gid = entry.gid;
    return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    ENTER();
    if (port_num != 1 || gid_index >= (uint32_t)gid_table_length() || flags ||
        entry_size != sizeof *entry || injected("ibv_query_gid_ex"))
        return EINVAL;
    return describe_gid(context, gid_index, entry) ? 0 : ENODATA;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
                             size_t max_entries, uint32_t flags, size_t entry_size)
{
    ENTER();
    if (flags || entry_size != sizeof *entries || injected("ibv_query_gid_table"))
        return -EINVAL;
    size_t count = 0;
    for (int index = 0; index < gid_table_length(); index++) {
        if (!gid_kind_at(index).is_used)
            continue;
        if (count == max_entries)
            return -EINVAL;
        describe_gid(context, index, &entries[count++]);
    }
    return (ssize_t)count;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
    ENTER();
    (void)context;
    if (port_num != 1 || index >= pkey_table_length() || injected(__func__))
        return minus_one_with(EINVAL);
    *pkey = htobe16(pkey_at(index));
    return 0;
}

int ibv_get_pkey_index(struct ibv_context *context, uint8_t port_num, __be16 pkey)
{
    __be16 found;
    for (int index = 0; ibv_query_pkey(context, port_num, index, &found) == 0; index++)
        if (found == pkey)
            return index;
    return -1;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    ENTER();
    struct route route = route_for(pd->context, attr);
    if (injected(__func__) || !is_routed(route))
        return null_with(ETIMEDOUT);
    trace_ah(pd->context, attr);
    struct ah *ah = allocate(sizeof *ah);
    ah->verbs = (struct ibv_ah){.context = pd->context, .pd = pd};
    ah->route = route;
    pd_of(pd)->children++;
    return &ah->verbs;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
    ENTER();
    REQUIRE(((struct ah *)ah)->users == 0, "ah-in-use",
            "an address handle is destroyed before its send has completed");
    pd_of(ah->pd)->children--;
    free(ah);
    return injected(__func__) ? errno = EIO : 0;
}
