// This host's IP addresses. One of IPv4 is kept in its IPv6 form, ::ffff:A.B.C.D.
#pragma once

#include "util/compiler.h"
#include <net/if.h>
#include <netinet/in.h>

union vb_tcp_socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct in6_addr vb_tcp_ip_of(const union vb_tcp_socket_address *address);
union vb_tcp_socket_address vb_tcp_socket_address(struct in6_addr ip, uint16_t port);

static inline struct in6_addr vb_tcp_mapped(uint32_t ipv4)
{
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), ipv4}};
}

struct vb_tcp_ip_text {
    char text[INET6_ADDRSTRLEN];
} vb_tcp_ip_text(struct in6_addr ip);

struct vb_tcp_interface {
    char name[IF_NAMESIZE];
    struct in6_addr ip;
    int prefix;     // Of its subnet, in bits of the IPv6 form.
    int preference; // The first entry of VERBATIM_TCP_INTERFACES that names it, or 0.
    int megabits;   // 0 if the speed is unknown, or decides nothing.
    bool is_loopback;
    bool is_chosen;   // Peers are told of it.
    bool is_doubtful; // It probably leads to no other host.
};

// The chosen ones come first, in order of merit.
VB_EXTERN struct vb_tcp_interfaces {
    struct vb_tcp_interface *all;
    int count;
} vb_tcp_interfaces;

#define VB_EACH_TCP_INTERFACE(each)                                                                \
    for (struct vb_tcp_interface * (each) = vb_tcp_interfaces.all;                                 \
         (each) && (each) < vb_tcp_interfaces.all + vb_tcp_interfaces.count; (each)++)

// Fills those. False with vb_failure().
bool vb_tcp_interfaces_list(void);

// As its driver states it, which can take milliseconds; or 0.
int vb_tcp_interface_megabits(const struct vb_tcp_interface *interface);

// The best that has this address; or has it in its subnet. NULL if there is none.
struct vb_tcp_interface *vb_tcp_interface_with(struct in6_addr ip);
struct vb_tcp_interface *vb_tcp_interface_near(struct in6_addr ip);
