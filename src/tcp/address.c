#include "tcp/address.h"
#include "boot/directory.h"
#include "transport/transport.h"
#include <string.h>

// What an MPI port's name has room for: beside no other network's address, and beside one.
#define WORDS_IN_PORT_NAME 14
#define WORDS_BESIDE_RDMA 4

struct vb_tcp_address {
    uint16_t port, count;
    uint32_t is_ipv6; // A bit for each. Such a one takes four words.
    uint32_t words[VB_TCP_ROUTES_MAX];
};
_Static_assert(sizeof(struct vb_tcp_address) == sizeof vb_own_address.tcp, "it fills its part");

static void encode(const struct vb_tcp_routes *listed, int room, struct vb_peer_address *whole)
{
    struct vb_tcp_address address = {.port = listed->port};
    for (int at = 0, used = 0; at < listed->count; at++) {
        int length = IN6_IS_ADDR_V4MAPPED(&listed->ips[at]) ? 1 : 4;
        if (used + length > room)
            continue;
        memcpy(address.words + used, listed->ips[at].s6_addr32 + 4 - length, 4 * (size_t)length);
        address.is_ipv6 |= (uint32_t)(length == 4) << address.count++;
        used += length;
    }
    memcpy(whole->tcp, &address, sizeof address);
}

static struct vb_tcp_routes decode(const struct vb_peer_address *whole)
{
    struct vb_tcp_address address;
    memcpy(&address, whole->tcp, sizeof address);
    struct vb_tcp_routes listed = {.port = address.port};
    for (int used = 0; listed.count < address.count; listed.count++) {
        int length = address.is_ipv6 >> listed.count & 1 ? 4 : 1;
        if (used + length > VB_TCP_ROUTES_MAX)
            break;
        struct in6_addr *ip = &listed.ips[listed.count];
        *ip = vb_tcp_mapped(0);
        memcpy(ip->s6_addr32 + 4 - length, address.words + used, 4 * (size_t)length);
        used += length;
    }
    return listed;
}

void vb_tcp_address_publish(uint16_t port)
{
    struct vb_tcp_routes listed = {.port = port};
    VB_EACH_TCP_INTERFACE(each)
    if (each->is_chosen && listed.count < VB_TCP_ROUTES_MAX)
        listed.ips[listed.count++] = each->ip;
    encode(&listed, VB_TCP_ROUTES_MAX, &vb_own_address);
}

void vb_tcp_shorten_address(struct vb_peer_address *address)
{
    struct vb_tcp_routes listed = decode(address);
    encode(&listed, vb_transports.rdma ? WORDS_BESIDE_RDMA : WORDS_IN_PORT_NAME, address);
}

enum promise { ON_OUR_SUBNET, THROUGH_ROUTER, DOUBTFUL, OUR_OWN };

// An address that both hosts have belongs to a bridge of each, and leads to neither from the other.
static enum promise promise_of(struct in6_addr ip)
{
    if (vb_tcp_interface_with(ip))
        return OUR_OWN;
    const struct vb_tcp_interface *near = vb_tcp_interface_near(ip);
    return !near                                   ? THROUGH_ROUTER
           : near->is_chosen && !near->is_doubtful ? ON_OUR_SUBNET
                                                   : DOUBTFUL;
}

struct vb_tcp_routes vb_tcp_routes(const struct vb_peer_address *address)
{
    struct vb_tcp_routes listed = decode(address), routes = {.port = listed.port};
    for (enum promise promise = ON_OUR_SUBNET; promise < OUR_OWN; promise++)
        for (int at = 0; at < listed.count; at++)
            if (promise_of(listed.ips[at]) == promise)
                routes.ips[routes.count++] = listed.ips[at];
    if ((routes.is_loopback = routes.count == 0))
        routes.ips[routes.count++] = vb_tcp_mapped(htonl(INADDR_LOOPBACK));
    return routes;
}
