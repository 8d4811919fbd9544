#include "tcp/interfaces.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/setting.h"
#include "util/sysfs.h"
#include <arpa/inet.h>
#include <errno.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <string.h>

#define IPV4_PREFIX 96 // Where an address of IPv4 starts in its IPv6 form.
#define SEPARATORS ", \t"

static const char *wanted = "";
VB_SETTING(wanted, "TCP_INTERFACES", VB_TEXT,
           .help = "The interfaces at which peers reach a rank by TCP, in order: names, patterns "
                   "or subnets, as in eth0,ib*,10.1.0.0/16. One after ^ is left out. If none is "
                   "named, all that are up, the fastest first.");

struct vb_tcp_interfaces vb_tcp_interfaces;

struct in6_addr vb_tcp_ip_of(const union vb_tcp_socket_address *address)
{
    return address->any.sa_family == AF_INET ? vb_tcp_mapped(address->v4.sin_addr.s_addr)
                                             : address->v6.sin6_addr;
}

union vb_tcp_socket_address vb_tcp_socket_address(struct in6_addr ip, uint16_t port)
{
    union vb_tcp_socket_address address = {.v6 = {AF_INET6, htons(port), .sin6_addr = ip}};
    if (IN6_IS_ADDR_V4MAPPED(&ip))
        address.v4 = (struct sockaddr_in){AF_INET, htons(port), .sin_addr = {ip.s6_addr32[3]}};
    return address;
}

struct vb_tcp_ip_text vb_tcp_ip_text(struct in6_addr ip)
{
    struct vb_tcp_ip_text result;
    bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&ip);
    inet_ntop(is_ipv4 ? AF_INET : AF_INET6, ip.s6_addr32 + (is_ipv4 ? 3 : 0), result.text,
              sizeof result.text);
    return result;
}

static bool share_prefix(struct in6_addr a, struct in6_addr b, int bits)
{
    return IN6_IS_ADDR_V4MAPPED(&a) == IN6_IS_ADDR_V4MAPPED(&b) && memcmp(&a, &b, bits / 8) == 0 &&
           (bits % 8 == 0 || (a.s6_addr[bits / 8] ^ b.s6_addr[bits / 8]) >> (8 - bits % 8) == 0);
}

// An address alone stands for itself.
static bool read_subnet(const char *text, struct in6_addr *ip, int *bits)
{
    char address[INET6_ADDRSTRLEN], junk;
    int length = (int)strcspn(text, "/");
    snprintf(address, sizeof address, "%.*s", length, text);
    *ip = vb_tcp_mapped(0);
    bool is_ipv4 = inet_pton(AF_INET, address, &ip->s6_addr32[3]) == 1;
    unsigned skipped = is_ipv4 ? IPV4_PREFIX : 0, given = 128 - skipped;
    if ((!is_ipv4 && inet_pton(AF_INET6, address, ip) != 1) ||
        (text[length] && sscanf(text + length, "/%3u%c", &given, &junk) != 1))
        return false;
    *bits = (int)(skipped + given);
    return given <= 128 - skipped;
}

// Bridges to a host's own containers and guests, and addresses made up for want of a server.
static bool seems_host_only(const struct vb_tcp_interface *interface)
{
    static const char *const bridges[] = {"docker*",   "br-????????????", "virbr*",
                                          "lx[cd]br*", "podman*",         "cni*",
                                          "vboxnet*",  "vmnet*"};
    for (size_t at = 0; at < VB_LENGTH(bridges); at++)
        if (fnmatch(bridges[at], interface->name, 0) == 0)
            return true;
    return share_prefix(interface->ip, vb_tcp_mapped(htonl(0xa9fe0000)), IPV4_PREFIX + 16);
}

static void add(const struct ifaddrs *found)
{
    struct vb_tcp_interface interface = {.ip = vb_tcp_ip_of((const void *)found->ifa_addr),
                                         .is_loopback = found->ifa_flags & IFF_LOOPBACK,
                                         .is_chosen = true};
    if (IN6_IS_ADDR_LINKLOCAL(&interface.ip)) // It means nothing without the caller's interface.
        return;
    snprintf(interface.name, sizeof interface.name, "%s", found->ifa_name);
    struct in6_addr mask = vb_tcp_ip_of((const void *)found->ifa_netmask);
    bool is_ipv4 = found->ifa_addr->sa_family == AF_INET;
    interface.prefix = is_ipv4 ? IPV4_PREFIX : 0;
    for (int word = is_ipv4 ? 3 : 0; word < 4; word++)
        interface.prefix += __builtin_popcount(mask.s6_addr32[word]);
    interface.is_doubtful = !(found->ifa_flags & IFF_RUNNING) || seems_host_only(&interface);
    struct vb_tcp_interfaces *list = &vb_tcp_interfaces;
    list->all = vb_realloc(list->all, list->count + 1, sizeof interface);
    list->all[list->count++] = interface;
}

// Sets `preference` by one entry of the setting, or clears `is_chosen`.
static bool apply_entry(const char *entry, int number)
{
    bool excludes = *entry == '^';
    entry += excludes;
    struct in6_addr ip;
    int bits = 0;
    bool is_subnet = read_subnet(entry, &ip, &bits);
    if (!is_subnet && strchr(entry, '/'))
        return vb_fail(false,
                       "VERBATIM_TCP_INTERFACES has \"%.60s\", which is no subnet. Write one as in "
                       "10.1.0.0/16 or fd00::/64.",
                       entry);
    VB_EACH_TCP_INTERFACE(each)
    {
        if (!(is_subnet ? share_prefix(each->ip, ip, bits) : fnmatch(entry, each->name, 0) == 0))
            continue;
        each->is_chosen &= !excludes;
        each->preference = each->preference || excludes ? each->preference : number;
    }
    return true;
}

static bool apply_setting(void)
{
    char *copy = vb_format("%s", wanted), *rest = NULL;
    int named = 0;
    bool is_good = true, has_match = !copy[strspn(copy, SEPARATORS)];
    for (char *entry = strtok_r(copy, SEPARATORS, &rest); entry && is_good;
         entry = strtok_r(NULL, SEPARATORS, &rest))
        is_good = apply_entry(entry, named += *entry != '^');
    free(copy);
    VB_EACH_TCP_INTERFACE(each)
    {
        each->is_chosen &= !named || each->preference;
        each->is_doubtful &= !each->preference;
        has_match |= each->is_chosen;
        each->is_chosen &= !each->is_loopback;
    }
    if (!is_good || has_match)
        return is_good;
    vb_failure_set("VERBATIM_TCP_INTERFACES is \"%.200s\", which leaves none of this host's "
                   "interfaces. Name one of those that are up:",
                   wanted);
    VB_EACH_TCP_INTERFACE(each)
    vb_failure_set("%s %s (%s)", vb_failure(), each->name, vb_tcp_ip_text(each->ip).text);
    return false;
}

int vb_tcp_interface_megabits(const struct vb_tcp_interface *interface)
{
    int length = (int)strcspn(interface->name, ":");
    return (int)vb_max(
        atoi(vb_sysfs_read("/sys/class/net/%.*s/speed", length, interface->name).text), 0);
}

// Only where there is a choice.
static void read_speeds(void)
{
    VB_EACH_TCP_INTERFACE(each)
    {
        bool has_rival = false;
        VB_EACH_TCP_INTERFACE(other)
        has_rival |=
            other->is_chosen && !other->is_doubtful && strcmp(other->name, each->name) != 0;
        if (has_rival && each->is_chosen && !each->is_doubtful)
            each->megabits = vb_tcp_interface_megabits(each);
    }
}

static int compare_merit(const void *first, const void *second)
{
    const struct vb_tcp_interface *a = first, *b = second;
    int differences[] = {b->is_chosen - a->is_chosen,
                         a->preference - b->preference,
                         a->is_doubtful - b->is_doubtful,
                         b->megabits - a->megabits,
                         IN6_IS_ADDR_V4MAPPED(&b->ip) - IN6_IS_ADDR_V4MAPPED(&a->ip),
                         strverscmp(a->name, b->name)};
    for (size_t at = 0; at < VB_LENGTH(differences); at++)
        if (differences[at])
            return differences[at];
    return memcmp(&a->ip, &b->ip, sizeof a->ip);
}

bool vb_tcp_interfaces_list(void)
{
    struct ifaddrs *found;
    if (getifaddrs(&found) != 0)
        return vb_fail(false, "cannot list this host's network interfaces: %s.", strerror(errno));
    vb_tcp_interfaces.count = 0;
    for (const struct ifaddrs *each = found; each; each = each->ifa_next)
        if (each->ifa_addr && each->ifa_netmask && (each->ifa_flags & IFF_UP) &&
            (each->ifa_addr->sa_family == AF_INET || each->ifa_addr->sa_family == AF_INET6))
            add(each);
    freeifaddrs(found);
    if (!apply_setting())
        return false;
    read_speeds();
    if (vb_tcp_interfaces.count)
        qsort(vb_tcp_interfaces.all, vb_tcp_interfaces.count, sizeof *vb_tcp_interfaces.all,
              compare_merit);
    return true;
}

struct vb_tcp_interface *vb_tcp_interface_with(struct in6_addr ip)
{
    VB_EACH_TCP_INTERFACE(each)
    if (IN6_ARE_ADDR_EQUAL(&each->ip, &ip))
        return each;
    return NULL;
}

struct vb_tcp_interface *vb_tcp_interface_near(struct in6_addr ip)
{
    VB_EACH_TCP_INTERFACE(each)
    if (share_prefix(each->ip, ip, each->prefix))
        return each;
    return NULL;
}
