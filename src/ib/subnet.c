#include "ib/subnet.h"
#include "boot/common.h"
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define GID_BYTES 16
#define FABRIC_PREFIX_BITS 64
#define IPV4_OFFSET 12 // Within a GID.

bool vb_ib_gid_is_ipv4(const uint8_t *gid)
{
    struct in6_addr address;
    memcpy(&address, gid, sizeof address);
    return IN6_IS_ADDR_V4MAPPED(&address);
}

static int count_bits(const void *bytes, size_t size)
{
    int count = 0;
    for (size_t at = 0; at < size; at++)
        count += __builtin_popcount(((const uint8_t *)bytes)[at]);
    return count;
}

static void find_netmask(struct vb_ib_address *address)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return;
    int family = vb_ib_gid_is_ipv4(address->gid) ? AF_INET : AF_INET6;
    size_t skip = family == AF_INET ? IPV4_OFFSET : 0;
    size_t offset = family == AF_INET ? offsetof(struct sockaddr_in, sin_addr)
                                      : offsetof(struct sockaddr_in6, sin6_addr);
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next)
        if (each->ifa_addr && each->ifa_netmask && each->ifa_addr->sa_family == family &&
            memcmp((char *)each->ifa_addr + offset, address->gid + skip, GID_BYTES - skip) == 0)
            address->prefix_bits =
                8 * skip + count_bits((char *)each->ifa_netmask + offset, GID_BYTES - skip);
    freeifaddrs(interfaces);
}

static bool has_next_hop(const struct rtattr *hops, unsigned interface)
{
    int left = RTA_PAYLOAD(hops);
    for (const struct rtnexthop *hop = RTA_DATA(hops); RTNH_OK(hop, left); hop = RTNH_NEXT(hop)) {
        if ((unsigned)hop->rtnh_ifindex == interface)
            return true;
        left -= RTNH_ALIGN(hop->rtnh_len);
    }
    return false;
}

static bool leads_to_gateway(const struct nlmsghdr *route, unsigned interface)
{
    bool is_ours = false, has_gateway = false;
    int left = RTM_PAYLOAD(route);
    for (const struct rtattr *field = RTM_RTA(NLMSG_DATA(route)); RTA_OK(field, left);
         field = RTA_NEXT(field, left)) {
        if (field->rta_type == RTA_MULTIPATH)
            return has_next_hop(field, interface);
        is_ours |= field->rta_type == RTA_OIF && *(const unsigned *)RTA_DATA(field) == interface;
        has_gateway |= field->rta_type == RTA_GATEWAY || field->rta_type == RTA_VIA;
    }
    return is_ours && has_gateway;
}

// In any routing table: hosts with several rails often have one for each.
static bool has_gateway(unsigned interface, int family)
{
    struct {
        struct nlmsghdr header;
        struct rtmsg route;
    } request = {{sizeof request, RTM_GETROUTE, NLM_F_REQUEST | NLM_F_DUMP, 0, 0},
                 {.rtm_family = family}};
    int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (kernel < 0)
        return false;
    bool is_found = false, goes_on = send(kernel, &request, sizeof request, 0) > 0;
    while (goes_on && !is_found) {
        _Alignas(struct nlmsghdr) char answer[16384];
        ssize_t left = TEMP_FAILURE_RETRY(recv(kernel, answer, sizeof answer, 0));
        goes_on = left > 0;
        for (struct nlmsghdr *each = (void *)answer; goes_on && NLMSG_OK(each, left);
             each = NLMSG_NEXT(each, left)) {
            goes_on = each->nlmsg_type == RTM_NEWROUTE;
            is_found |= goes_on && leads_to_gateway(each, interface);
        }
    }
    close(kernel);
    return is_found;
}

void vb_ib_subnet_find(struct vb_ib_port *port)
{
    struct vb_ib_address *address = &port->address;
    address->prefix_bits = FABRIC_PREFIX_BITS;
    if (address->gid_type != IBV_GID_TYPE_ROCE_V2 || vb_ib_subnet_is_default(address))
        return;
    find_netmask(address);
    address->is_routed =
        has_gateway(port->interface_index, vb_ib_gid_is_ipv4(address->gid) ? AF_INET : AF_INET6);
}

static struct in6_addr prefix_of(const struct vb_ib_address *address, int bits)
{
    struct in6_addr prefix = {0};
    for (int at = 0; at < GID_BYTES && bits > 0; at++, bits -= 8)
        prefix.s6_addr[at] = address->gid[at] & (bits >= 8 ? 0xff : 0xff << (8 - bits));
    return prefix;
}

int vb_ib_subnet_compare(const struct vb_ib_address *a, const struct vb_ib_address *b)
{
    struct in6_addr of_a = prefix_of(a, a->prefix_bits), of_b = prefix_of(b, b->prefix_bits);
    return memcmp(&of_a, &of_b, sizeof of_a);
}

uint64_t vb_ib_network_hash(const struct vb_ib_address *rails, int count)
{
    // Gateways stand for the subnet, unless a further rail may share one with the peer.
    bool is_by_gateway = rails->is_routed;
    for (int at = 1; at < count; at++)
        is_by_gateway &= vb_ib_subnet_compare(rails, &rails[at]) == 0;
    struct in6_addr prefix = prefix_of(rails, is_by_gateway ? 0 : rails->prefix_bits);
    char subnet[INET6_ADDRSTRLEN], text[sizeof subnet + 32];
    snprintf(text, sizeof text, "%d %d %d %d %s", rails->gid_type, vb_ib_gid_is_ipv4(rails->gid),
             rails->pkey & VB_IB_PARTITION, is_by_gateway,
             inet_ntop(AF_INET6, &prefix, subnet, sizeof subnet));
    return vb_hash_text(text);
}

bool vb_ib_subnet_is_default(const struct vb_ib_address *address)
{
    return memcmp(address->gid, "\xfe\x80\0\0\0\0\0", FABRIC_PREFIX_BITS / 8) == 0;
}

struct vb_ib_address_text vb_ib_address_text(const struct vb_ib_address *address)
{
    struct vb_ib_address_text result;
    int skip = vb_ib_gid_is_ipv4(address->gid) ? IPV4_OFFSET : 0;
    char gid[INET6_ADDRSTRLEN];
    inet_ntop(skip ? AF_INET : AF_INET6, address->gid + skip, gid, sizeof gid);
    if (address->gid_type == IBV_GID_TYPE_IB)
        snprintf(result.text, sizeof result.text, "%s (LID %d)", gid, address->lid);
    else
        snprintf(result.text, sizeof result.text, "%s/%d", gid,
                 (int)vb_max(address->prefix_bits - 8 * skip, 0));
    return result;
}
