#include "boot/host_sockets.h"
#include "boot/common.h"
#include "boot/descriptors.h"
#include "util/diagnostic.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/netlink.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

struct loan {
    uint64_t host;
    int64_t error;
};

_Static_assert((int)VB_HOST_SOCKETS <= VB_MOST_DESCRIPTORS, "a loan is one message");

static int borrowed[VB_HOST_SOCKETS];
static unsigned unused; // A bit for each of them.

static int make_socket(enum vb_host_socket which)
{
    int type = SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
    return which == VB_SOCKET_DIAGNOSTICS ? socket(AF_NETLINK, type, NETLINK_SOCK_DIAG)
                                          : socket(AF_UNIX, type, 0);
}

int vb_host_socket(enum vb_host_socket which)
{
    if (!(unused & 1U << which))
        return make_socket(which);
    unused &= ~(1U << which);
    return borrowed[which];
}

// One running kernel, seen from one network namespace. A launcher may treat that as several hosts,
// and the addresses must agree with its map.
uint64_t vb_host_identity(const char *name)
{
    char boot_id[64] = "";
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    bool known = fd >= 0 && read(fd, boot_id, sizeof boot_id - 1) > 0;
    if (fd >= 0)
        close(fd);
    struct stat network = {0};
    stat("/proc/self/ns/net", &network);
    return vb_hash_text(known ? boot_id : vb_host_name()) + (network.st_ino << 20) +
           (name && !vb_is_this_host(name) ? vb_hash_text(name) : 0);
}

// Only there can it take a name that is taken here. SO_NETNS_COOKIE would need Linux 5.14.
bool vb_is_from_other_network(int stream)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "verbatim-network-%016" PRIx64,
             vb_random_word());
    int here = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (here < 0)
        return false;
    bool differs = bind(here, (struct sockaddr *)&name, sizeof name) == 0 &&
                   bind(stream, (struct sockaddr *)&name, sizeof name) == 0;
    close(here);
    return differs;
}

// The last, for diagnostics, may be missing: src/shm says so if it needs them.
void vb_host_sockets_lend(int stream, uint64_t host)
{
    int sockets[VB_HOST_SOCKETS];
    size_t count = 0;
    while (count < VB_HOST_SOCKETS && (sockets[count] = make_socket(count)) >= 0)
        count++;
    bool has_enough =
        count == VB_HOST_SOCKETS || (count == VB_SOCKET_DIAGNOSTICS && errno != EMFILE);
    if (!has_enough || !vb_descriptors_send(stream, &(struct loan){.host = host},
                                            sizeof(struct loan), sockets, count))
        send(stream, &(struct loan){.error = errno}, sizeof(struct loan), MSG_NOSIGNAL);
    vb_descriptors_close(sockets, count);
}

// All users that a user namespace does not map have one number there, which may be ours too. But
// only the real owner may change a mode.
static bool is_own(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_uid == geteuid() && fchmod(fd, status.st_mode) == 0;
}

bool vb_host_sockets_borrow(int stream, bool needs_own_user, uint64_t *host)
{
    struct loan loan = {0};
    size_t count = VB_HOST_SOCKETS;
    int64_t size = vb_descriptors_receive(stream, &loan, sizeof loan, borrowed, &count);
    if (size < 0)
        return false;
    int error = size != sizeof loan             ? ECONNRESET
                : loan.error                    ? (int)loan.error
                : count < VB_SOCKET_DIAGNOSTICS ? EMFILE
                                                : 0;
    for (size_t index = 0; index < count && needs_own_user; index++)
        error = is_own(borrowed[index]) ? error : EPERM;
    if (error) {
        vb_descriptors_close(borrowed, count);
        errno = error;
        return false;
    }
    unused = (1U << count) - 1;
    *host = loan.host;
    return true;
}
