#include "util/tcp_port.h"
#include "util/diagnostic.h"
#include "util/setting.h"
#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char *range = "";
VB_SETTING(range, "TCP_PORTS", VB_TEXT,
           .help =
               "The TCP ports to listen on, as in 50000-50999: one for each rank on a host, and "
               "one for mpirun under Slurm, Flux, PBS or LSF. If empty, the kernel chooses.");

static bool read_range(unsigned *first, unsigned *last)
{
    int end = 0, count = sscanf(range, "%5u %n%*1[-:]%5u %n", first, &end, last, &end);
    if (count == 1)
        *last = *first;
    return !*range ||
           (count >= 1 && !range[end] && *first >= 1 && *first <= *last && *last <= UINT16_MAX) ||
           vb_fail(false,
                   "VERBATIM_TCP_PORTS is \"%.40s\", which is no range of ports. Write one as in "
                   "50000-50999, up to 65535.",
                   range);
}

// -1 with errno. Two sockets may bind one port, of which only the first can listen.
static int listen_at(uint16_t *port)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {.v6 = {AF_INET6, .sin6_port = htons(*port)}};
    int type = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, fd = socket(AF_INET6, type, 0);
    if (fd < 0 && errno == EAFNOSUPPORT)
        fd = socket(address.v4.sin_family = AF_INET, type, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){false}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){*port != 0}, sizeof(int));
    if (bind(fd, &address.any, sizeof address) == 0 && listen(fd, INT32_MAX) == 0 &&
        getsockname(fd, &address.any, &(socklen_t){sizeof address}) == 0) {
        *port = ntohs(address.v4.sin_port);
        return fd;
    }
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

int vb_tcp_port_open(uint16_t *port)
{
    unsigned first = 0, last = 0;
    if (!read_range(&first, &last))
        return -1;
    // The ranks of a host start at different places.
    for (unsigned count = last - first + 1, tried = 0; tried < count; tried++) {
        *port = first + (getpid() + tried) % count;
        int fd = listen_at(port);
        if (fd >= 0)
            return fd;
        if (errno != EADDRINUSE && errno != EACCES)
            break;
    }
    if (first && (errno == EADDRINUSE || errno == EACCES))
        return vb_fail(-1,
                       "cannot listen on any TCP port from %u to %u: %s. Widen VERBATIM_TCP_PORTS: "
                       "each rank on a host takes one.",
                       first, last, strerror(errno));
    return vb_fail(-1, "cannot listen on a TCP port: %s.%s", strerror(errno),
                   errno == EMFILE ? " Raise the limit \"ulimit -n\"." : "");
}
