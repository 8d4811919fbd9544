// Which transports a job on this host would take, and what they have to work with.
#include "ib/describe.h"
#include "p2p/p2p.h"
#include "tcp/interfaces.h"
#include "tools/info/info.h"
#include "transport/choice.h"
#include "util/tcp_port.h"
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char *name_of(const struct vb_transport *transport)
{
    return transport->is_local ? "shared memory" : transport->has_rdma ? "verbs" : "TCP";
}

// Only opening it shows all that could stop a job.
static void print_choice(void)
{
    struct vb_transport *far = vb_transport_for(false);
    printf("Transports\n  within a host: %s\n  between hosts: ", name_of(vb_transport_for(true)));
    if (!vb_transport_is_allowed(far))
        printf("none, since VERBATIM_TRANSPORT is %s\n", vb_transport_setting());
    else if (!far->open(NULL))
        printf("problem: %s\n", vb_failure());
    else if (strcmp(vb_transport_setting(), "auto") != 0)
        printf("%s, since VERBATIM_TRANSPORT is %s\n", name_of(far), vb_transport_setting());
    else if (vb_transport_lack())
        printf("%s, since %s\n", name_of(far), vb_transport_lack());
    else
        printf("%s, and TCP to hosts that have no RDMA device\n", name_of(far));
    if (vb_transport_is_allowed(far))
        far->close();
}

static void print_tcp(void)
{
    puts("\nTCP, at these addresses in order");
    int fd = vb_tcp_interfaces_list() ? vb_tcp_port_open(&(uint16_t){0}) : -1;
    if (fd < 0) {
        printf("  problem: %s\n", vb_failure());
        return;
    }
    close(fd);
    VB_EACH_TCP_INTERFACE(each)
    {
        printf("  %s: %s/%d", each->name, vb_tcp_ip_text(each->ip).text,
               each->prefix - (IN6_IS_ADDR_V4MAPPED(&each->ip) ? 96 : 0));
        if (each->megabits)
            printf(", %g Gb/s", each->megabits / 1e3);
        puts(each->is_loopback   ? ", only within this host"
             : !each->is_chosen  ? ", left out by VERBATIM_TCP_INTERFACES"
             : each->is_doubtful ? ", which probably leads to no other host"
                                 : "");
    }
}

void print_transports(void)
{
    vb_p2p_list_transports();
    vb_lock();
    print_choice();
    vb_unlock();
    puts("\nVerbs");
    vb_ib_describe(stdout);
    print_tcp();
}
