// The network interfaces of the RoCE ports, as getifaddrs lists them after the host's own. Only a
// process that has opened a device sees them, so that mpirun offers nobody such an address.
#include "strict.h"
#include <dlfcn.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

struct interface {
    struct ifaddrs entry;
    struct sockaddr_in address, netmask;
    char name[IF_NAMESIZE];
};

static struct ifaddrs *describe(int device, struct ifaddrs *next)
{
    static struct interface interfaces[MAX_DEVICES];
    struct interface *interface = &interfaces[device];
    snprintf(interface->name, sizeof interface->name, "stricteth%d", device);
    interface->address.sin_family = interface->netmask.sin_family = AF_INET;
    union ibv_gid gid = gid_of((struct port){own_node, device}, true);
    memcpy(&interface->address.sin_addr, gid.raw + 12, 4);
    interface->netmask.sin_addr.s_addr =
        htonl(UINT32_MAX << (32 - variable_number("STRICT_NETMASK", subnet_bits(), 32)));
    interface->entry =
        (struct ifaddrs){.ifa_next = next,
                         .ifa_name = interface->name,
                         .ifa_flags = IFF_UP | (adapters[device].is_down ? 0 : IFF_RUNNING),
                         .ifa_addr = (struct sockaddr *)&interface->address,
                         .ifa_netmask = (struct sockaddr *)&interface->netmask};
    return &interface->entry;
}

static struct ifaddrs *own_interfaces(void)
{
    static struct ifaddrs *first;
    ENTER();
    if (first || !own_node || profile.is_infiniband)
        return first;
    for (int device = MAX_DEVICES - 1; device >= 0; device--)
        if (adapters[device].verbs.name[0])
            first = describe(device, first);
    return first;
}

// The C library's list is one block, so freeifaddrs leaves alone what is linked to its end.
int getifaddrs(struct ifaddrs **ifap)
{
    int (*of_the_host)(struct ifaddrs **) = dlsym(RTLD_NEXT, "getifaddrs");
    if (of_the_host(ifap) != 0)
        return -1;
    struct ifaddrs *last = *ifap;
    while (last && last->ifa_next)
        last = last->ifa_next;
    if (last && !is_forked_child)
        last->ifa_next = own_interfaces();
    return 0;
}

// The ports' addresses are all in 198.18.0.0/15, and the loopback's 127.18.0.0/15 stands in.
static void swap_first_byte(struct sockaddr_storage *address, uint8_t from, uint8_t to)
{
    struct sockaddr_in6 *v6 = (struct sockaddr_in6 *)address;
    uint8_t *ip = NULL;
    if (address->ss_family == AF_INET)
        ip = (uint8_t *)&((struct sockaddr_in *)address)->sin_addr;
    else if (address->ss_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&v6->sin6_addr))
        ip = v6->sin6_addr.s6_addr + 12;
    if (ip && ip[0] == from && ip[1] / 2 == 18 / 2)
        ip[0] = to;
}

// Every port is on this machine, and no packet may leave it for one's address.
int connect(int fd, __CONST_SOCKADDR_ARG addr, socklen_t len)
{
    struct sockaddr_storage to = {0};
    if (len > sizeof to)
        return minus_one_with(EINVAL);
    memcpy(&to, addr.__sockaddr__, len);
    swap_first_byte(&to, 198, 127);
    return (int)syscall(SYS_connect, fd, &to, len);
}

// A callee sees the address that its caller asked for.
int getsockname(int fd, __SOCKADDR_ARG addr, socklen_t *len)
{
    struct sockaddr_storage own = {0};
    socklen_t size = sizeof own;
    if (syscall(SYS_getsockname, fd, &own, &size) != 0)
        return -1;
    swap_first_byte(&own, 127, 198);
    memcpy(addr.__sockaddr__, &own, size < *len ? size : *len);
    *len = size;
    return 0;
}
